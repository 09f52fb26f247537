"""layout_test.py BUILD: the tree keeps the rules of rules.py, and each rule can fail."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from rules import Tree

HERE = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1])
CMAKE = os.environ.get("CMAKE", "cmake")
TREE = Tree(HERE.parents[1])


class ThisTree(unittest.TestCase):
    def expect_none(self, violations: list[str]) -> None:
        if violations:
            self.fail("\n".join(["", *violations]))

    def test_includes_follow_the_layers(self) -> None:
        self.assertGreater(sum(map(len, TREE.includes.values())), 1000)
        self.expect_none(TREE.wrong_includes())

    def test_links_follow_the_layers(self) -> None:
        self.expect_none(TREE.wrong_links(BUILD))

    def test_no_includes_form_a_cycle(self) -> None:
        self.expect_none(TREE.include_cycles())

    def test_each_folder_has_under_30_files(self) -> None:
        self.expect_none(TREE.crowded_folders())

    def test_installed_headers_include_only_installed_ones(self) -> None:
        with tempfile.TemporaryDirectory() as prefix:
            subprocess.run([CMAKE, "--install", BUILD, "--component", "development", "--prefix", prefix],
                           stdout=subprocess.DEVNULL, check=True)
            self.assertTrue(Path(prefix, "include/nvshmem.h").exists())
            self.expect_none(TREE.missing_from(Path(prefix)))


class SeededViolations(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)

    def tree_with(self, files: dict[str, str]) -> Tree:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        return Tree(self.root)

    def test_wrong_includes(self) -> None:
        cases = [
            ("interfaces/include/a.h", "components/support/include/b.hpp", "<b.hpp>"),
            ("components/support/include/c.hpp", "components/core/include/d.hpp", "<d.hpp>"),
            ("components/team/src/e.cpp", "components/heap/src/f.hpp", '"../../heap/src/f.hpp"'),
            ("components/team/src/g.cpp", "components/heap/src/h.hpp", '"h.hpp"'),
            ("components/team/src/i.cpp", "sdk/include/j.h", "<j.h>"),
            ("components/team/src/k.cpp", "components/support/testing/l.hpp", "<l.hpp>"),
            ("plugins/nic/one/src/m.cpp", "plugins/nic/two/src/n.cpp", '"../../two/src/n.cpp"'),
            ("plugins/nic/one/src/o.cpp", "interfaces/include/isomem/component/p.h", "<isomem/component/p.h>"),
            ("sdk/src/q.cpp", "components/runtime/src/r.hpp", '"r.hpp"'),
            ("tools/one/src/s.cpp", "plugins/common/include/t.hpp", "<t.hpp>"),
        ]
        files = {used: "" for _, used, _ in cases} | {user: f"#include {name}\n" for user, _, name in cases}
        files |= {"tools/one/src/right.cpp": "#include <j.h>\n#include <b.hpp>\n#include <vector>\n",
                  "components/team/tests/right.cpp": '#include "h.hpp"\n'}
        self.assertCountEqual(self.tree_with(files).wrong_includes(),
                              [f"{user} includes {used}" for user, used, _ in cases])

    def test_a_cycle(self) -> None:
        tree = self.tree_with({"sdk/src/a.hpp": '#include "b.hpp"', "sdk/src/b.hpp": '#include "a.hpp"'})
        self.assertRegex(tree.include_cycles()[0], "a.hpp includes sdk/src/b.hpp")

    def test_a_crowded_folder(self) -> None:
        tree = self.tree_with({f"tools/{count}/{at}": "" for count in (29, 30) for at in range(count)})
        self.assertEqual(tree.crowded_folders(), ["tools/30 has 30 files"])

    def test_a_header_that_is_not_installed(self) -> None:
        tree = self.tree_with({"components/support/include/b.hpp": "",
                               "prefix/include/a.hpp": "#include <b.hpp>\n#include <vector>\n"})
        self.assertEqual(tree.missing_from(self.root / "prefix"),
                         ["include/a.hpp includes b.hpp, which is not installed"])

    def test_wrong_links(self) -> None:
        tree = self.tree_with({
            "CMakeLists.txt": f"""cmake_minimum_required(VERSION 3.24)
                project(seeded C)
                set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${{CMAKE_BINARY_DIR}}/lib)
                include("{HERE}/Targets.cmake")
                foreach(folder components/heap components/team plugins/nic/one)
                  add_subdirectory(${{folder}})
                endforeach()""",
            "components/heap/a.c": "",
            "components/heap/CMakeLists.txt": """add_library(heap_objects OBJECT a.c)
                add_library(heap SHARED a.c)
                add_library(isomem::heap ALIAS heap)""",
            "components/team/CMakeLists.txt": """add_library(team SHARED ../heap/a.c)
                target_include_directories(team PRIVATE ../heap)
                target_link_libraries(team PRIVATE isomem::heap heap_objects)""",
            "plugins/nic/one/b.c": "",
            "plugins/nic/one/CMakeLists.txt": """add_library(one MODULE b.c)
                target_link_libraries(one PRIVATE $<$<CONFIG:Debug>:isomem::heap>)""",
        })
        subprocess.run([CMAKE, "-S", self.root, "-B", self.root / "build"], stdout=subprocess.DEVNULL, check=True)
        self.assertCountEqual(tree.wrong_links(self.root / "build"), [
            "team links heap_objects", "team compiles components/heap/a.c", "team searches components/heap",
            "one links heap"])


unittest.main(argv=sys.argv[:1] + sys.argv[2:])
