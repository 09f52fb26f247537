"""The pmi bootstrap, under Hydra and under launchers that misbehave."""

import socket

import launching
from launching import scripted_pe

INIT_REPLIES = [
    "cmd=response_to_init rc=0",
    "cmd=maxes vallen_max=64",
    "cmd=my_kvsname kvsname=job",
    "cmd=publish_result rc=1",
    "cmd=barrier_out",
]


class Hydra(launching.LauncherContract):
    plugin = "pmi"
    launcher = launching.HYDRA

    def test_a_late_pe_is_named_once(self) -> None:
        self.expect_late_pe_named()

    def test_timeout_names_the_missing_pes(self) -> None:
        self.expect_timeout("PE 1, which never came")

    def test_records_of_different_sizes_are_refused(self) -> None:
        result = self.launch(2, "detect open 0=gather:319 1=gather:320")
        self.assertIn("detected 20", result.stdout)
        self.assertIn("error 4: the PEs are in different calls", result.stdout)

    def test_a_failing_pe_is_heard_before_the_job_is_killed(self) -> None:
        """The other PEs are in an exchange, where Hydra is most apt to drop output."""
        for _ in range(20):
            result = self.launch(4, "open 1=say:last 1=exit:3 gather:5000")
            self.assertNotEqual(result.returncode, 0)
            self.assertIn("PE 1: last of 4", result.stdout)
            self.assertIn("PE 1 has exited with status 3 without finalize", result.stderr)


class BadLauncher(launching.LaunchTest):
    def error_after(self, replies: list[str], then_close: bool = True) -> str:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall("".join(reply + "\n" for reply in replies).encode())
            if then_close:
                ours.shutdown(socket.SHUT_WR)
            self.settings |= {"PMI_FD": str(theirs.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
            result = self.run_to_end(scripted_pe("pmi", "open gather:2"), pass_fds=[theirs.fileno()])
        self.assertEqual(result.returncode, 1, result.stderr)
        return result.stdout

    def test_each_fault_is_named(self) -> None:
        fetching = [*INIT_REPLIES, "cmd=put_result rc=0", "cmd=barrier_out"]
        cases: list[tuple[list[str], str]] = [
            ([], "lost the PMI connection"),
            (["hello"], "lacks cmd: hello"),
            (["x" * 70000], "is too long"),
            (["cmd=response_to_init rc=-1"], "request 'init' with: cmd=response_to_init rc=-1"),
            ([INIT_REPLIES[0], "cmd=maxes info=fail"], "request 'get_maxes' with: cmd=maxes info=fail"),
            ([INIT_REPLIES[0], "cmd=maxes vallen_max=-4"], "no number for vallen_max"),
            ([INIT_REPLIES[0], "cmd=maxes vallen_max=3"], "values are too short"),
            ([*INIT_REPLIES, "cmd=maxes"], "request 'put' with: cmd=maxes"),
            ([*fetching, "cmd=get_result rc=0 value=x00zz"], "different calls"),
            ([*fetching, "cmd=get_result rc=1 value=x5ec2e7"], "with: cmd=get_result rc=1 \n"),
        ]
        for replies, complaint in cases:
            self.assertIn(complaint, self.error_after(replies))

    def test_silence_times_out(self) -> None:
        self.settings["NVSHMEM_TIMEOUT"] = "0.1"
        self.assertIn("the launcher, which does not answer", self.error_after([], then_close=False))

    def test_without_a_launcher_or_its_socket(self) -> None:
        result = self.run_to_end(scripted_pe("pmi", "detect open"))
        self.assertRegex(result.stdout, "detected 0\n.*error 1: no PMI launcher started")
        self.settings |= {"PMI_FD": "1", "PMI_RANK": "0", "PMI_SIZE": "1"}
        self.assertIn("(PMI_FD=1) is not open", self.run_to_end(scripted_pe("pmi", "open")).stdout)


if __name__ == "__main__":
    launching.main()
