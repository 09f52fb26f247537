"""includes.py BUILD LLVM_BIN [PATH...]: checks that every source and header compiles by itself.

A unity build hides a missing #include, which an editor or -DISOMEM_UNITY=OFF then shows. With PATHs,
only those files or folders are checked.
"""

import itertools
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from commands import HEADERS, ROOT, Build, Command, in_parallel, nearest, passes, report_skipped

# Parsing these takes most of the time, so sets of them are precompiled. A file is given only a set
# that it includes anyway, so no missing include is hidden.
SLOW_HEADERS = """algorithm array atomic barrier charconv chrono cmath condition_variable deque filesystem fstream
    functional future iomanip iostream list map memory mutex numeric optional random ranges regex set shared_mutex span
    sstream stdexcept string string_view thread tuple unordered_map unordered_set utility variant vector fmt/core.h
    fmt/format.h fmt/ranges.h gtest/gtest.h""".split()
MIN_USERS_OF_A_SET = 3

# A function that is defined only in another source of the unity file would not link.
ERRORS = ["-Wno-everything", "-Werror=undefined-inline", "-Werror=undefined-internal",
          "-Werror=implicit-function-declaration", "-ferror-limit=5"]


def header_commands(build: Build, includes: dict[Command, list[Path]]) -> list[Command]:
    includers = defaultdict(list)
    for command, files in includes.items():
        for file in files:
            includers[file].append(command)
    commands = []
    for header in (file for file in build.files if file.suffix in HEADERS):
        # A header is read as CUDA only if nothing else includes it.
        on_host = [command for command in includers[header] if command.language != "cuda"]
        if neighbours := nearest(header, on_host or includers[header]):
            # A forced include could bring in the header itself, which would then be read twice.
            options = tuple(option for option in neighbours[0].options if not option.startswith("-include"))
            commands.append(replace(neighbours[0], file=header, options=options))
        elif build.toolkit:
            commands.append(build.borrowed(header))
    return commands


def first_include(command: Command, files: list[Path]) -> Path | None:
    """The header that a source includes before all else. If the source compiles, so does that header."""
    lines = [line for line in command.file.read_text().splitlines() if line and not line.startswith("//")]
    found = re.match(r'#include ["<](.*?)[">]', lines[0]) if lines and command.file.suffix not in HEADERS else None
    return next((file for file in files if found and str(file).endswith(f"/{found[1]}")), None)


def slow_headers_of(command: Command, files: list[Path]) -> frozenset[str]:
    if command.language != "c++" or "-std=c++20" not in command.options:
        return frozenset()
    names = {re.sub(r"^/usr/include/(c\+\+/\d+/)?", "", str(file)) for file in files}
    return frozenset(names.intersection(SLOW_HEADERS))


@dataclass(frozen=True)
class Precompiled:
    """A set of slow headers. It is built on a smaller set, so it costs only the headers that it adds."""

    headers: frozenset[str]
    base: "Precompiled | None"
    file: Path


def choose_sets(needs: dict[Command, frozenset[str]], base: Precompiled | None,
                names: Iterator[Path]) -> dict[Command, Precompiled | None]:
    """Splits the commands by the header that most of them still lack, until too few would share a set."""
    chosen: dict[Command, Precompiled | None] = {}
    while True:
        lacking = Counter(name for headers in needs.values() for name in sorted(headers)
                          if not base or name not in base.headers)
        if not lacking or lacking.most_common(1)[0][1] < MIN_USERS_OF_A_SET:
            return chosen | dict.fromkeys(needs, base)
        commonest = lacking.most_common(1)[0][0]
        users = {command: headers for command, headers in needs.items() if commonest in headers}
        chosen |= choose_sets(users, Precompiled(frozenset.intersection(*users.values()), base, next(names)), names)
        needs = {command: headers for command, headers in needs.items() if command not in users}


def precompile(build: Build, wanted: Precompiled | None) -> list[object]:
    """Builds the set if that has not been done, and returns the options that use it."""
    if wanted is None:
        return []
    if not wanted.file.exists():
        source = wanted.file.with_suffix(".hpp")
        source.write_text("".join(f"#include <{name}>\n" for name in sorted(wanted.headers)))
        if not passes([build.llvm / "clang", "-std=c++20", "-fpch-instantiate-templates",
                       *precompile(build, wanted.base), "-x", "c++-header", source, "-o", wanted.file],
                      "The system's headers cannot be precompiled"):
            sys.exit(1)
    return ["-include-pch", wanted.file]


def compile_each(build: Build, includes: dict[Command, list[Path]], scratch: Path) -> list[bool]:
    needs = {command: slow_headers_of(command, files) for command, files in includes.items()}
    sets = choose_sets(needs, None, (scratch / f"{number}.pch" for number in itertools.count()))
    precompiled = {command: precompile(build, wanted) for command, wanted in sets.items()}

    def compiles(command: Command) -> bool:
        return passes([build.llvm / "clang", "-fsyntax-only", *ERRORS, *precompiled[command],
                       *build.arguments(command), command.file],
                      f"{command.file.relative_to(ROOT)} does not compile by itself")

    return in_parallel(compiles, includes)


def main() -> None:
    build = Build(Path(sys.argv[1]), Path(sys.argv[2]))
    ours = set(build.files)
    sources = {command.file: command for command in build.unlisted_sources() + build.members if command.file in ours}
    includes = build.includes(list(sources.values()))
    includes |= build.includes(header_commands(build, includes))
    report_skipped(list(ours - {command.file for command in includes}))

    chosen = [ROOT / path for path in sys.argv[3:]] or [ROOT]
    includes = {command: files for command, files in includes.items()
                if any(command.file.is_relative_to(path) for path in chosen)}
    implied = {(first_include(command, files), command.language) for command, files in includes.items()}
    # No .cu file is part of a unity file, and clang-tidy reads each by itself too.
    includes = {command: files for command, files in includes.items()
                if (command.file, command.language) not in implied and command.file.suffix != ".cu"}
    with tempfile.TemporaryDirectory() as scratch:
        results = compile_each(build, includes, Path(scratch))
    print(f"{results.count(False)} of {len(results)} compilations failed.")
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
