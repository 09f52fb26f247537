"""docs/api.md gives just the headers' functions, with their forms and numbers of arguments."""
import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
SUFFIXES = {"W": "_warp", "B": "_block", "S": "_on_stream"}

# The host's declarations, and then the catalogue again for what kernels may call.
PROBE = """
#include <nvshmem_host.h>
IN_KERNELS
#define ISOMEM_FOR_ANYWHERE(Result, name, parameters, body) name parameters;
#define ISOMEM_FOR_COSTLY ISOMEM_FOR_ANYWHERE
#define ISOMEM_FOR_GROUP(Group, Result, name, parameters, body) name parameters;
#define ISOMEM_FOR_STREAM(Result, name, parameters, body)
ISOMEM_CATALOGUE
ISOMEM_BLOCK_CALLS
"""
# For Isomem's own headers, not for programs.
INTERNAL = (ROOT / "sdk/include/isomem/api/extensions.h").read_text()

Function = tuple[str, str, int]  # The name, "host" or "kernel", and how many arguments it takes.


def calls_in(text: str, name: str) -> list[tuple[str, int]]:
    found = re.findall(rf"\b((?:nvshmemx?|isomem)_{name}) ?\(([^*()][^()]*|)\)", text)
    return [(call, 0 if arguments in ("", "void") else arguments.count(",") + 1)
            for call, arguments in found]


def declared() -> set[Function]:
    command = [os.environ.get("CC", "cc"), "-E", "-P", "-xc", "-DISOMEM_NO_CUDA_HEADERS",
               f"-I{ROOT}/sdk/include", f"-I{ROOT}/interfaces/include", "-"]
    sides = subprocess.check_output(command, input=PROBE, text=True).split("IN_KERNELS")
    return {(name, side, count) for side, text in zip(("host", "kernel"), sides)
            for name, count in calls_in(text, r"\w+") if f" {name}(" not in INTERNAL}


def type_list(name: str) -> list[str]:
    (row,) = re.findall(rf"^\| `{name}` \| (.*) \|$", REFERENCE, re.MULTILINE)
    return [each for word in row.split()
            for each in (type_list(word.strip("`")) if "`" in word else [word])]


def expand(pattern: str) -> set[str]:
    choice = re.search(r"<(\w+)>|\{([^{}<]*)\}", pattern)
    if choice is None:
        return {pattern}
    options = type_list(choice[1]) if choice[1] else choice[2].split(",")
    return {name for option in options
            for name in expand(pattern[:choice.start()] + option + pattern[choice.end():])}


def in_form(name: str, count: int, form: str) -> Function:
    if form in SUFFIXES:
        name = re.sub("^nvshmem_", "nvshmemx_", name) + SUFFIXES[form]
    return name, "host" if form in "HS" else "kernel", count + (form == "S")


def documented() -> set[Function]:
    return {in_form(name, count, form)
            for cell, forms in re.findall(r"^\| (`.*?) \| ([HTWBS ]+) \|", REFERENCE, re.MULTILINE)
            for pattern, count in calls_in(cell, r"[\w<>{},]+")
            for name in expand(pattern) for form in forms.split()}


class Reference(unittest.TestCase):
    def test_it_matches_the_headers(self) -> None:
        headers, reference = declared(), documented()
        self.assertIn(("nvshmemx_float_put_on_stream", "host", 5), headers)
        self.assertEqual(sorted(headers - reference)[:10], [], "docs/api.md lacks these")
        self.assertEqual(sorted(reference - headers)[:10], [], "the headers lack these")

    def test_other_pages_name_only_calls_that_exist(self) -> None:
        known = {"nvshmem_sync"}.union(*({name, name.removesuffix("_block")} for name, _, _ in declared()))
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
            named = re.findall(r"`(nvshmemx?_\w+)`|\b(nvshmemx?_\w+)\(", page.read_text(encoding="utf-8"))
            calls = {quoted or called for quoted, called in named}
            with self.subTest(page.name):
                self.assertEqual({name for name in calls - known if not name.endswith(("_", "_t"))}, set())


unittest.main()
