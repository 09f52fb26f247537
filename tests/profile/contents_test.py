"""Checks the trace and the report of programs whose calls are known."""

import os
import subprocess
from collections import Counter
from itertools import pairwise

from launching import SHMEM_RUN, main
from profiles import ProfileTest

FAMILIES = """nvshmem_putmem nvshmem_getmem_nbi nvshmem_long_p nvshmem_long_g nvshmem_long_iput
nvshmem_long_atomic_fetch_add nvshmem_long_atomic_inc nvshmem_fence nvshmem_putmem_signal
nvshmemx_signal_op_on_stream nvshmem_quiet nvshmemx_quiet_on_stream nvshmem_signal_wait_until
nvshmem_signal_fetch nvshmem_long_test nvshmem_long_wait_until_any
nvshmemx_long_wait_until_on_stream nvshmem_barrier_all nvshmem_broadcastmem""".split()
BEFORE = ["nvshmem_init", "nvshmem_calloc", "nvshmem_sync_all"]
AFTER = ["nvshmem_barrier_all", "nvshmem_finalize"]


def nanoseconds(text: str) -> float:
    number, unit = text.split()
    return float(number) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit]


class Contents(ProfileTest):
    def test_each_call_is_one_event_and_its_traffic_counts_once(self) -> None:
        profile = self.profile("-n 4 --nodes 2", "families")
        for pe in range(4):
            self.assertEqual(profile.names(pe), BEFORE + FAMILIES + AFTER)
            events = profile.events(pe)
            for first, second in pairwise(events):
                self.assertLessEqual(first["ts"] + first["dur"], second["ts"] + 1e-6)
        self.assertEqual(profile.events(3, "nvshmem_putmem")[0]["args"], {"bytes": 4096, "peer": 0})
        self.assertEqual(profile.events(0, "nvshmemx_quiet_on_stream")[0]["cat"], "stream")
        labels = [event["args"]["name"] for event in profile.events(None, "process_name", "M")]
        self.assertEqual(labels, [f"PE {pe} on node{pe // 2}" for pe in range(4)])
        self.expect_overlap(profile, "nvshmem_sync_all")

        ring = [f"PE {pe} to PE {(pe + 1) % 4}" for pe in range(4)]
        self.assertEqual(profile.chart("Messages"), dict.fromkeys(ring, "9"))
        sent = dict(zip(ring, ["1.13 KiB", "2.13 KiB", "3.13 KiB", "4.13 KiB"]))
        got = {f"PE {(pe + 1) % 4} to PE {pe}": "520 B" for pe in range(4)}
        self.assertEqual(profile.chart("Bytes"), sent | got)
        from_root = {f"PE 1 to PE {pe}": "100 B" for pe in (0, 2, 3)}
        self.assertEqual(profile.chart("Bytes in collectives"), from_root)
        routes = [profile.chart("Routes")[f"PE 1 to PE {pe}"] for pe in range(3)]
        self.assertEqual(routes, ["shared memory", "itself", "network, by tcp"])
        sizes = profile.chart("Over the network")
        small = [sizes[f"Up to 8 B, {kind}"] for kind in ("puts", "gets", "signals", "atomics")]
        self.assertEqual(small, ["2", "2", "2", "4"])
        self.assertEqual(profile.chart("All messages")["Up to 4 KiB, puts"], "2")
        self.assertEqual(profile.notes("gap"), {})

    def test_it_names_who_was_last_in_each_team(self) -> None:
        profile = self.profile("-n 4", "late")
        self.assertRegex(profile.notes("hint")["PE 2 holds the others up"], "of its 5 collectives")
        waited = profile.chart("Waiting for the last member")
        self.assertRegex(waited["PE 0, waited"], r"^([5-9]\d\d ms|[\d.]+ s)$")
        self.assertRegex(waited["PE 1, waited"], r"^([2-9]\d\d ms|[\d.]+ s)$")

    def test_a_ring_of_signals_leads_to_its_late_pe(self) -> None:
        profile = self.profile("-n 4 --nodes 2", "ring")
        call = "nvshmem_signal_wait_until"
        self.assertIn(f"above all in {call}.", profile.notes("hint")["PE 2 holds the others up"])
        self.assertLessEqual({(call, "host", f"PE {pe}") for pe in (2, 3, 0)}, set(profile.waits()))
        blamed = {f"PE {pe}, for PE 2" for pe in (3, 0, 1)}
        self.assertLessEqual(blamed, set(profile.chart("Who kept the hosts waiting")))
        causes = [wait["args"] for wait in profile.events(1, "host waits for PE 2", "b")]
        self.assertIn({"call": call, "form": "host", "peer": 0, "culprit": 2}, causes)

    def test_a_put_of_one_word_ends_a_wait_too(self) -> None:
        self.assertIn(("nvshmem_uint64_wait_until", "host", "PE 1"), self.profile("-n 2", "put_as_flag").waits())

    def test_averages_are_not_totals(self) -> None:
        profile = self.profile("-n 2", "often_late")
        waited = profile.chart("Waiting for the last member")
        total = nanoseconds(waited["PE 0, waited"])
        collectives = len(profile.events(0, "nvshmem_sync_all")) + 3  # Calloc, barrier, finalize.
        all_waits = total + nanoseconds(waited.get("PE 1, waited", "0 ns"))
        mean = nanoseconds(profile.tiles()["mean wait for late PEs"])
        self.assertAlmostEqual(mean * 2 * collectives / all_waits, 1, delta=0.1)
        times_last = int(profile.chart("Last into collectives")["PE 1, times last"])
        caused = nanoseconds(profile.chart("Delay caused")["PE 1, caused"])
        self.assertGreater(times_last, 2)
        self.assertAlmostEqual(caused * times_last / total, 1, delta=0.03)

    def test_it_sees_lateness_at_allocations_and_other_collectives(self) -> None:
        profile = self.profile("-n 2", "late_elsewhere")
        self.assertRegex(profile.notes("hint")["PE 1 holds the others up"], "[45] of its 5 coll")
        waited = profile.chart("Waiting for the last member")
        self.assertRegex(waited["PE 0, waited"], r"^([5-9]\d\d ms|[\d.]+ s)$")

    def test_hints_and_totals_survive_dropped_events(self) -> None:
        self.settings["NVSHMEM_PROFILE_EVENTS"] = "200"
        profile = self.profile("-n 2 --nodes 2", "wasteful")
        self.assertEqual(len(profile.events()), 200)
        self.assertEqual(profile.trace["otherData"]["dropped_events"], 2 * 2006 - 200)
        self.assertEqual(list(profile.notes("gap")), ["3,812 events dropped"])
        self.assertIn("mean wait for late PEs, in the traced part only", profile.tiles())
        self.assertEqual(profile.row("nvshmem_long_p")[:3], ["nvshmem_long_p", "host", "4,000"])
        hints = profile.notes("hint")
        self.assertRegex(hints["Many tiny puts over the network"], "^4,000 puts")
        self.assertRegex(hints["Misaligned bulk copies"], "^2 host calls moved 16 KiB")

    def test_tiny_puts_to_mapped_peers_draw_no_hint(self) -> None:
        hints = self.profile("-n 2", "wasteful").notes("hint")
        self.assertNotIn("Many tiny puts over the network", hints)

    def test_a_call_that_fails_has_no_traffic(self) -> None:
        profile = self.profile("-n 2", "refused")
        self.assertEqual(profile.row("nvshmem_malloc")[2:4], ["2", "–"])
        self.assertTrue(profile.events(0, "nvshmem_malloc")[0]["args"]["failed"])
        self.assertEqual(profile.row("nvshmem_putmem")[2:4], ["4", "200 B"])
        self.assertEqual(profile.tiles()["moved point to point"], "200 B")
        self.assertNotIn("Bytes in collectives", profile.page.itertext())

    def test_each_thread_has_a_track(self) -> None:
        calls = self.profile("-n 2", "threads").events(name="nvshmem_long_atomic_add")
        self.assertEqual(list(Counter(call["tid"] for call in calls).values()), [500] * 6)

    def test_names_stay_text(self) -> None:
        name = b"\"'<script>alert(1)<!--&amp;\\\x1b\n\xff\xc3\xa9"
        closing = b"</script></title></style></svg>"
        program = self.folder / os.fsdecode(name)
        program.symlink_to(self.program)
        self.settings["NVSHMEM_NODE_NAME"] = os.fsdecode(closing + name)
        command = [str(program), "families", os.fsdecode(closing)]
        profile = self.read(
            self.run_to_end([SHMEM_RUN, "-n", "2", "--profile", str(self.place), *command])
        )

        typed = os.fsencode(" ".join(command))
        self.assertEqual(profile.trace["otherData"]["command"], typed.decode(errors="replace"))
        label = profile.events(1, "process_name", "M")[0]["args"]["name"]
        self.assertEqual(label, "PE 1 on " + (closing + name).decode(errors="replace"))

        def shown(text: bytes) -> str:
            return text.decode(errors="backslashreplace").translate({27: r"\x1b", 10: r"\x0a"})

        self.assertEqual(profile.page.findtext(".//h1"), shown(typed))
        self.assertEqual(profile.row(shown(closing + name))[1], "PEs 0–1")
        for element in profile.page.iter():
            self.assertNotIn(element.tag, ("script", "link", "img", "iframe"))
            self.assertFalse({"src", "href"} & set(element.attrib))

    def test_clocks_that_differ_are_aligned(self) -> None:
        skewed = "unshare --time --fork --monotonic"
        if subprocess.run(f"{skewed} 1 true", shell=True, check=False).returncode != 0:
            self.skipTest("there are no time namespaces")
        wrapper = f'exec {skewed} $((SHMEM_RUN_PE / 2 * 5000)) "$0" "$@"'
        profile = self.profile("-n 4 --nodes 2", "sh", "-c", wrapper, "families")
        error = profile.trace["otherData"]["clock_error_ns"]
        self.assertTrue(0 < error < 50e6, error)
        self.expect_overlap(profile, "nvshmem_sync_all", error / 1000)

    def test_hosts_need_no_shared_folder(self) -> None:
        self.settings["NVSHMEM_PROFILE"] = "profile"
        for pe in range(3):
            (self.folder / str(pe)).mkdir()
        wrapper = f'cd {self.folder}/$SHMEM_RUN_PE && exec "$0" wasteful'
        result = self.run_to_end(
            [SHMEM_RUN, "-n", "3", "--nodes", "3", "sh", "-c", wrapper, self.program]
        )
        self.place = self.folder / "0/profile"
        profile = self.read(result)
        self.assertEqual([len(profile.events(pe)) for pe in range(3)], [2006] * 3)
        self.assertEqual(profile.chart("Messages")["PE 2 to PE 0"], "2k")
        self.assertEqual(os.listdir(self.folder / "1"), [])


if __name__ == "__main__":
    main()
