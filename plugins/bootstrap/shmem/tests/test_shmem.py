"""The shmem bootstrap, under Open MPI's oshrun."""

import launching


class Shmem(launching.LauncherContract):
    plugin = "shmem"
    program = "scripted-openshmem-pe"
    # With the memory patcher, Open MPI 4's OpenSHMEM crashes as it finalizes.
    launcher = ["oshrun", *launching.OPEN_MPI_OPTIONS, "--mca", "memory", "^patcher"]

    def setUp(self) -> None:
        super().setUp()
        self.settings |= {"UCX_TLS": "self,sm", "SHMEM_SYMMETRIC_SIZE": "16M"}

    def test_a_wait_in_init_times_out(self) -> None:
        self.expect_timeout("other PEs")

    def test_a_program_without_openshmem_is_refused(self) -> None:
        result = self.run_to_end(launching.scripted_pe("shmem", "open"))
        self.assertIn("error 1: the shmem bootstrap is for programs that link", result.stdout)


if __name__ == "__main__":
    launching.main()
