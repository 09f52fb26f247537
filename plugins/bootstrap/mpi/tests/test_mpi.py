"""The mpi bootstrap, under Open MPI's mpirun."""

import ctypes.util

import launching


class Mpi(launching.LauncherContract):
    plugin = "mpi"
    launcher = launching.open_mpi_launcher()

    def test_a_wait_in_mpi_init_times_out(self) -> None:
        self.expect_timeout("other processes to call MPI_Init")

    def test_a_wait_in_allgather_times_out(self) -> None:
        result = self.launch(2, "open close set:NVSHMEM_TIMEOUT:1 open 1=sleep:1000 gather:1")
        self.assertIn("error 9: NVSHMEM_TIMEOUT: a bootstrap exchange has waited", result.stdout)

    def test_the_programs_own_communicator(self) -> None:
        program = [str(launching.BUILD / "tests/mpi-split-job"), launching.plugin_path("mpi")]
        result = self.run_to_end([*self.launcher, "-n", "4", *program])
        self.assertEqual(result.returncode, 0, result.stderr)
        for rank in range(4):
            line = f"rank {rank} is PE {1 - rank // 2} of {rank % 2 + 2} and {rank % 2}\n"
            self.assertIn(line, result.stdout)
        for complaint in ("call MPI_Init first", "MPI_COMM_NULL", "before MPI_Finalize"):
            self.assertEqual(result.stdout.count(complaint), 4)

    def test_a_program_with_another_mpi_is_refused(self) -> None:
        mpich = ctypes.util.find_library("mpich")
        if mpich is None:
            self.skipTest("MPICH is not installed")
        self.settings["LD_PRELOAD"] = mpich
        result = self.run_to_end(launching.scripted_pe("mpi", "open"))
        self.assertRegex(result.stdout, "error 10: the program uses .*mpich.* built for Open MPI")


if __name__ == "__main__":
    launching.main()
