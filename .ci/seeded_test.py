"""seeded_test.py LLVM_BIN [CLASS]: tidy.py and includes.py find what is seeded in a small repository."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
LLVM = sys.argv[1]
FINDING = "inline bool is_set(bool flag) { return flag == true; }\n"


class Repository(unittest.TestCase):
    def check(self, script: str, unity: dict[str, str], others: dict[str, str]) -> tuple[int, str]:
        """Runs the script on a build that has one unity file, of the sources in `unity`."""
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            source = "build/Unity/unity.cxx"
            entry = {"directory": str(root), "file": source, "command": f"c++ -std=c++20 -c {source}"}
            build = {source: "".join(f'#include "{root / name}"\n' for name in unity),
                     "build/compile_commands.json": json.dumps([entry]),
                     "build/CMakeCache.txt": "CUDAToolkit_NVCC_EXECUTABLE:FILEPATH=/unused/bin/nvcc\n",
                     ".gitignore": "/build\n"}
            for name, text in (unity | others | build).items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(text)
            shutil.copy(HERE.parent / ".clang-tidy", root)
            subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
            done = subprocess.run([sys.executable, "-B", HERE / script, "build", LLVM], cwd=root,
                                  capture_output=True, text=True, check=False)
        if "Skipped" in done.stdout:
            self.skipTest(done.stdout)
        return done.returncode, done.stdout + done.stderr


class Tidy(Repository):
    def test_it_reads_files_that_the_build_does_not(self) -> None:
        status, output = self.check("tidy.py", {"built.cpp": '#include "included.hpp"\n'}, {
            "included.hpp": FINDING, "unbuilt.cpp": FINDING, "orphan.hpp": FINDING, "clean.c": "int clean;\n"})
        self.assertEqual(status, 1)
        self.assertIn("3 of 4 runs", output)
        for name in ("included.hpp", "unbuilt.cpp", "orphan.hpp"):
            self.assertRegex(output, rf"{name}:1:.*readability-simplify-boolean-expr")


class Includes(Repository):
    def test_it_finds_what_a_unity_build_hides(self) -> None:
        # The first four share a precompiled <vector>, which must not reach the fifth.
        unity = {f"{at}.cpp": f'#include <vector>\n#include "lacks.hpp"\nstd::vector<int> v{at};\n' for at in range(4)}
        status, output = self.check("includes.py", unity | {"lacks.cpp": "std::vector<int> last;\n"},
                                    {"lacks.hpp": "#pragma once\nstd::vector<int> make();\n"})
        self.assertEqual(status, 1)
        self.assertIn("2 of 6 compilations", output)
        self.assertIn("lacks.cpp does not compile", output)
        self.assertIn("lacks.hpp does not compile", output)

    def test_a_header_is_checked_through_the_source_that_begins_with_it(self) -> None:
        status, output = self.check("includes.py", {"own.cpp": '#include "own.hpp"\n'}, {"own.hpp": "Unknown u;\n"})
        self.assertEqual(status, 1)
        self.assertRegex(output, r"(?s)own.hpp:1:1: error.*1 of 1 compilations")


unittest.main(argv=sys.argv[:1] + sys.argv[2:])
