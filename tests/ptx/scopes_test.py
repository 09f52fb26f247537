"""scopes_test.py NVCC FOLDER...: device code orders memory at system scope, and its barriers are aligned.

Each FOLDER holds PTX that the build has kept. The other configurations are compiled here.
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

from scopes import MARKER, violations

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
NVCC, *FOLDERS = sys.argv[1:]
INCLUDES = [f"-I{ROOT / part}/include" for part in ("interfaces", "components/core", "sdk")]


def ptx_of(source: Path, *flags: str) -> str:
    command = [NVCC, "-std=c++17", "-DISOMEM_LEAN_HEADERS", *INCLUDES, *flags, "-ptx", str(source), "-o", "-"]
    return subprocess.check_output(command, text=True)


class Scopes(unittest.TestCase):
    def expect_system_scope(self, ptx: str) -> None:
        if found := violations(ptx):
            self.fail("\n".join([f"If only one GPU's threads use a word, put '{MARKER}' in the asm.", *found[:20]]))

    def test_the_kernels_of_the_build(self) -> None:
        self.assertTrue(FOLDERS)
        for folder in FOLDERS:
            with self.subTest(folder):
                files = list(Path(folder).glob("*.ptx"))
                self.assertTrue(files, "the build has kept no PTX here")
                for file in files:
                    self.expect_system_scope(file.read_text())

    def test_barriers_reconverge_their_warp(self) -> None:
        # The other form hangs only in some builds, so a run on a GPU would not always show it.
        ptx = "".join(file.read_text() for folder in FOLDERS for file in Path(folder).glob("*.ptx"))
        self.assertTrue("bar.sync %r" in ptx, "no warpgroup's barrier was read")
        self.assertEqual(set(re.findall(r"\bbarrier\.(?![\w.]*aligned)[\w.]+", ptx)), set())

    def test_every_kind_of_call_in_the_other_configurations(self) -> None:
        # The build has it with -rdc, which turns IBGDA on. Before sm_90 the fences are other ones.
        suite = ROOT / "tests/conformance"
        for flags in ("-arch=sm_80 -rdc=true", "-arch=sm_80", "-arch=sm_90"):
            with self.subTest(flags):
                ptx = ptx_of(suite / "gpu/mixed.cu", f"-I{suite}", "-DISOMEM_OUTLINE_CALLS", *flags.split())
                self.assertTrue("fence.sc.sys" in ptx and "atom.acquire.sys" in ptx)
                self.expect_system_scope(ptx)

    def test_each_seeded_violation_is_found_and_nothing_else(self) -> None:
        source = HERE / "seeded.cu"
        wrong = {word.partition("(")[0] for word in source.read_text().split() if word.startswith("wrong_")}
        self.assertGreater(len(wrong), 8)
        self.assertEqual({line.partition(":")[0] for line in violations(ptx_of(source, "-arch=sm_90"))}, wrong)


unittest.main(argv=sys.argv[:1])
