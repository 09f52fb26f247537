"""test_baselines.py BUILD: the libraries match their ABI baselines, and a seeded change does not."""

import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from baseline import BASELINES, faults
from describe import CC, INCLUDES, INTERFACES, SOURCE, Headers, exports, libraries, output_of

BUILD = Path(sys.argv[1])
HEAP = "libisomem_heap"


class BaselineTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.scratch)

    def changed(self, header: str, old: str, new: str) -> Headers:
        copy = self.scratch / "include"
        shutil.copytree(INCLUDES[0], copy, dirs_exist_ok=True)
        (path,) = copy.glob(f"isomem/*/{header}")
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new, 1))
        return Headers([copy, *INCLUDES[1:]], self.scratch)

    def interface_faults(self, header: str, old: str, new: str) -> str:
        described = self.changed(header, old, new).describe_interfaces()
        return faults(INTERFACES, described, self.scratch)

    def heap_faults(self, headers: Headers, symbols: list[str]) -> str:
        """How a stand-in for the heap's library that exports these symbols breaks the baseline."""
        pairs = [symbol.split("@@") for symbol in symbols]
        nodes = {v: "".join(f"{name};" for name, its in pairs if its == v) for _, v in pairs}
        script = self.scratch / "heap.map"
        script.write_text("".join(f"{version} {{ {names} }};" for version, names in nodes.items()))
        library = self.scratch / "heap.so"
        soname = (BUILD / f"lib/{HEAP}.so").readlink()
        link = ["-shared", "-nostdlib", f"-Wl,--version-script={script},-soname,{soname}"]
        code = "".join(f"void {name}(void) {{}}" for name, _ in pairs)
        output_of(CC, "-xc", "-", *link, "-o", library, text=code)
        return faults(HEAP, headers.describe_library(library), self.scratch)

    def test_every_library_keeps_its_baseline(self) -> None:
        described = Headers(INCLUDES, self.scratch).describe_all(BUILD)
        self.assertEqual(set(described), {f.name.split(".")[0] for f in BASELINES.glob("*.xz")})
        for name, abi in described.items():
            if report := faults(name, abi, self.scratch):
                self.fail(f"{name} breaks its baseline; see docs/compatibility.md\n{report}")

    def test_a_plugin_exports_only_its_entry(self) -> None:
        plugins = list((BUILD / "lib/isomem").glob("isomem_*.so"))
        self.assertTrue(plugins)
        for plugin in plugins:
            kind = plugin.name.split("_")[1]
            self.assertRegex(" ".join(exports(plugin)), rf"^isomem_{kind}_entry@@[\w.]+$")

    def test_every_host_name_of_the_api_is_exported(self) -> None:
        catalogue = SOURCE / "tests/conformance/catalogue"
        listed = [line.split() for line in (catalogue / "api-names.txt").read_text().splitlines()]
        wanted = {name for name, where in listed if where != "device"}
        self.assertGreater(len(wanted), 1000)
        exported = {symbol.split("@")[0] for symbol in exports(libraries(BUILD)["libisomem"])}
        gaps = set((catalogue / "known-gaps.txt").read_text().split())
        self.assertEqual(wanted - exported - gaps, set())

    def test_a_change_to_a_layout_or_a_constant_fails(self) -> None:
        for header, old, new, named in [
            ("state.h", "my_pe;\n  int32_t n_pes;", "n_pes;\n  int32_t my_pe;", "my_pe"),
            ("state.h", "} isomem_state;", "int later; } isomem_state;", "size changed"),
            ("state.h", "int32_t window_first;", "float window_first;", "window_first"),
            ("bootstrap.h", "  void (*close)", "void* early; void (*close)", "early"),
            ("bootstrap.h", "self, int status);", "self, long status);", "end_job"),
            ("base.h", "TIMED_OUT = 9", "TIMED_OUT = 12", "ISOMEM_ERROR_TIMED_OUT"),
        ]:
            with self.subTest(new):
                self.assertIn(named, self.interface_faults(header, old, new))

    def test_an_extension_passes(self) -> None:
        table = "} isomem_transport_plugin;"
        for header, old, new in [
            ("transport.h", table, f"void* later; {table}"),
            ("state.h", "uint32_t reserved[10];", "uint32_t later, reserved[9];"),
        ]:
            with self.subTest(new):
                self.assertEqual(self.interface_faults(header, old, new), "")

    def test_a_function_may_only_be_added_and_only_in_a_new_version(self) -> None:
        symbols = exports(libraries(BUILD)[HEAP])
        first, version = symbols[0].split("@@")
        headers = self.changed("heap.h", "ISOMEM_END_C", "void isomem_heap_later(void);")
        self.assertEqual(self.heap_faults(headers, [*symbols, "isomem_heap_later@@NEXT_1.1"]), "")
        late = self.heap_faults(headers, [*symbols, f"isomem_heap_later@@{version}"])
        self.assertIn("isomem_heap_later is new", late)
        self.assertIn(first, self.heap_faults(headers, symbols[1:]))
        headers = self.changed("heap.h", "isomem_heap_destroy(", "isomem_heap_destroy(int flags, ")
        self.assertIn("isomem_heap_destroy", self.heap_faults(headers, symbols))


if __name__ == "__main__":
    if shutil.which("abidiff") is None:
        print("Skipped: no abidiff (abigail-tools)")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
