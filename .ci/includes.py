"""includes.py BUILD LLVM_BIN [PATH...]: checks that every source and header compiles by itself.

A unity build hides a missing #include, which an editor or -DISOMEM_UNITY=OFF then shows. With PATHs,
only those files or folders are checked.
"""

import re
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from commands import HEADERS, ROOT, Build, Command, in_parallel, nearest, passes, report_skipped

# Parsing these takes most of the time, so sets of them are precompiled. A file is given only a set
# that it includes anyway, so no missing include is hidden.
SLOW_HEADERS = """algorithm array atomic chrono condition_variable filesystem fstream functional map memory mutex
    optional random ranges span sstream string thread unordered_map vector fmt/core.h fmt/format.h
    gtest/gtest.h""".split()
MIN_USERS_OF_A_SET = 4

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


def precompile(build: Build, headers: frozenset[str], output: Path) -> Path:
    source = output.with_suffix(".hpp")
    source.write_text("".join(f"#include <{name}>\n" for name in sorted(headers)))
    if not passes([build.llvm / "clang", "-std=c++20", "-fpch-instantiate-templates", "-x", "c++-header", source,
                   "-o", output], "The system's headers cannot be precompiled"):
        sys.exit(1)
    return output


def compile_each(build: Build, includes: dict[Command, list[Path]], scratch: Path) -> list[bool]:
    needs = {command: slow_headers_of(command, files) for command, files in includes.items()}
    sets = [headers for headers, users in Counter(needs.values()).items() if headers and users >= MIN_USERS_OF_A_SET]
    outputs = in_parallel(lambda at: precompile(build, sets[at], scratch / f"{at}.pch"), range(len(sets)))

    def compiles(command: Command) -> bool:
        best = max((headers for headers in sets if headers <= needs[command]), key=len, default=None)
        precompiled = ["-include-pch", outputs[sets.index(best)]] if best else []
        return passes([build.llvm / "clang", "-fsyntax-only", *ERRORS, *precompiled, *build.arguments(command),
                       command.file], f"{command.file.relative_to(ROOT)} does not compile by itself")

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
