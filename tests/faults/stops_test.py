"""A stopped PE is late, not dead, and the time for which it is stopped is not timed."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jobs import FaultTest, Job, main
from launching import BUILD


@contextmanager
def stopped(job: Job, *pes: int) -> Iterator[None]:
    pids = [int(job.see(rf"PE {pe}: process (\d+)\n").group(1)) for pe in pes]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


class Stops(FaultTest):
    def expect_stall_only(self, transport: str, launcher: str = "-n 2 --nodes 2") -> None:
        """PE 1 stays stopped, with data under way, for well over the link's limit."""
        if not (BUILD / f"lib/isomem/isomem_transport_{transport}.so").exists():
            self.skipTest(f"{transport} was not built")
        self.settings |= {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
        self.settings |= {"NVSHMEM_LIBFABRIC_PROVIDER": "tcp", "NVSHMEM_LINK_TIMEOUT": "4"}
        job = self.job("floods", launcher, REMOTE_TRANSPORT=transport, STALL_SECONDS="4")
        with stopped(job, 1):
            job.gate.touch()
            job.see("PE 1: does not answer; it is stopped")
            with stopped(job, 0):
                time.sleep(2)
        self.assertNotIn("error", job.end(0))

    def test_tcp(self) -> None:
        self.expect_stall_only("tcp")

    def test_ucx(self) -> None:
        self.expect_stall_only("ucx")

    def test_libfabric_within_a_node(self) -> None:
        self.settings["NVSHMEM_DISABLE_P2P"] = "1"
        self.expect_stall_only("libfabric", "-n 2")

    def expect_no_timeout(self, where: str) -> None:
        job = self.job(f"awaits {where}", "-n 2", TIMEOUT="7")
        job.see("PE 0: process")
        time.sleep(0.3)
        with stopped(job, 1, 0):
            time.sleep(7)
        time.sleep(1.5)  # Long enough for a timeout to show.
        job.gate.touch()
        self.assertNotIn("TIMEOUT", job.end(0))

    def test_suspension_in_init_is_not_timed(self) -> None:
        self.expect_no_timeout("init")

    def test_suspension_in_a_barrier_is_not_timed(self) -> None:
        self.expect_no_timeout("barrier")


if __name__ == "__main__":
    main(at_once=5)
