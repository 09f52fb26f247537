"""However a job starts and ends, it gets either its profile or a clear error."""

import os
import signal

from launching import SHMEM_RUN, Process, main, wait_until
from profiles import Profile, ProfileTest

CUT_SHORT = "The job was cut short"
LONG = r"^([1-9]\d\d ms|[\d.]+ s)$"  # PE 1 sleeps for 300 ms before it ends the job.


class Endings(ProfileTest):
    def test_a_return_without_finalize(self) -> None:
        # The launcher must not be the one to write it.
        command = ["env", f"NVSHMEM_PROFILE={self.place}", self.program, "no_finalize"]
        profile = self.read(self.run_to_end([SHMEM_RUN, "-n", "3", "--nodes", "2", *command]))
        self.assertEqual([profile.names(pe)[-1] for pe in range(3)], ["nvshmem_barrier_all"] * 3)
        self.assertEqual(profile.notes("gap"), {})

    def test_a_global_exit(self) -> None:
        command = ["env", f"NVSHMEM_PROFILE={self.place}", self.program, "global_exit"]
        profile = self.read(self.run_to_end([SHMEM_RUN, "-n", "3", *command]), 7)
        self.assertEqual(profile.names(1)[-1], "nvshmem_global_exit")
        self.assertIn("PEs 0, 2 were in nvshmem_signal_wait_until", profile.notes("gap")[CUT_SHORT])

    def test_a_call_that_ends_the_job(self) -> None:
        profile = self.profile("-n 2", "misuse", code=1)
        self.assertIn("PE 1 was in nvshmem_long_p", profile.notes("gap")[CUT_SHORT])
        self.assertEqual(profile.tiles()["moved point to point"], "0 B")

    def test_a_pe_that_is_killed(self) -> None:
        profile = self.profile("-n 2", "killed", code=128 + signal.SIGKILL)
        self.assertEqual(profile.names(1)[-1], "nvshmem_sync_all")
        self.assertEqual(profile.events(0)[-1]["args"], {"unfinished": True})
        self.assertGreater(profile.events(0)[-1]["dur"], 100e3)
        self.assertRegex(profile.tiles()["from first call to last"], LONG)
        self.assertRegex(profile.row("nvshmem_signal_wait_until")[4], LONG)

    def test_a_hang_survives_dropped_events(self) -> None:
        self.settings["NVSHMEM_PROFILE_EVENTS"] = "4"
        profile = self.profile("-n 2", "killed", code=128 + signal.SIGKILL)
        self.assertNotIn("nvshmem_signal_wait_until", profile.names(0))
        self.assertIn("PE 0 was in nvshmem_signal_wait_until", profile.notes("gap")[CUT_SHORT])
        self.assertRegex(profile.tiles()["from first call to last"], LONG)
        self.assertRegex(profile.row("nvshmem_signal_wait_until")[4], LONG)

    def test_an_init_that_is_never_completed(self) -> None:
        profile = self.profile("-n 2", "never_completes")
        self.assertEqual(profile.names(1), ["nvshmem_init", "nvshmem_finalize"])

    def test_earlier_profiles_and_cycles_are_kept(self) -> None:
        self.profile("-n 1", "families")
        self.expect(self.launch("-n 2", "cycles"), 0)
        counts = [len(Profile(self.place, number).events(0)) for number in (".1", ".2", "")]
        self.assertEqual(counts, [24, 2004, 5])

    def test_a_folder_that_cannot_be_written_stops_init(self) -> None:
        self.place.parent.touch()
        result = self.launch("-n 2", "holds")
        self.expect(result, 1)
        cause = f"nvshmem_init: NVSHMEM_PROFILE: on PE 0: cannot make the folder {self.place}/: Not a"
        self.assertIn(cause, result.stderr)

    def test_a_full_disk_stops_init(self) -> None:
        result = self.launch("-n 2", "sh", "-c", 'trap "" XFSZ; ulimit -f 1000; "$0" "$@"', "holds")
        self.expect(result, 1)
        self.assertRegex(result.stderr, r"cannot reserve \d+ bytes for .*: File too large")
        self.assertEqual(os.listdir(self.place), [])

    def hold_a_job(self) -> Process:
        job = self.start([self.program, "holds"], env=self.settings | self.profiling())
        assert job.stdout is not None
        self.assertEqual(job.stdout.readline(), "holding\n")
        return job

    def profiling(self) -> dict[str, str]:
        return {"NVSHMEM_PROFILE": str(self.place)}

    def test_a_folder_in_use_is_left_alone(self) -> None:
        first = self.hold_a_job()
        second = self.launch("-n 1", "families")
        self.expect(second, 1)
        self.assertIn("another job is recording in", second.stderr)
        self.assertEqual(len(self.read(self.finish(first, "\n")).events()), 5)

    def test_a_killed_job_can_be_finished_later(self) -> None:
        job = self.hold_a_job()
        job.kill()
        wait_until(lambda: job.poll() is not None)
        finish = [SHMEM_RUN, "--finish-profile", str(self.place)]
        self.assertEqual(self.read(self.run_to_end(finish)).names(0)[-1], "nvshmem_sync_all")
        again = self.run_to_end(finish)
        self.expect(again, 1)
        self.assertIn("holds no unfinished profile", again.stderr)

    def test_the_next_job_finishes_a_killed_one(self) -> None:
        job = self.hold_a_job()
        job.kill()
        job.wait()
        self.expect(self.launch("-n 1", "families"), 0)
        self.assertEqual([len(Profile(self.place, each).events()) for each in (".1", "")], [3, 24])

    def test_wrong_command_lines(self) -> None:
        for words in (["-n", "1", "--profile", "", "true"], ["--finish-profile", "x", "true"]):
            self.expect(self.run_to_end([SHMEM_RUN, *words]), 2)


if __name__ == "__main__":
    main()
