"""tidy.py BUILD LLVM_BIN [PATH...]: runs clang-tidy so that it reads every C, C++ and CUDA file.

Each target of the build is one unity file, so a header is parsed once for each target. Whatever
those runs do not include gets a run of its own. With PATHs, only the runs for those files or folders
are made.
"""

import re
import sys
from pathlib import Path

from commands import HEADERS, ROOT, Build, Command, in_parallel, members_of, passes, report_skipped

# The compiler reports deprecated calls in our code. Clang 22 also finds some inside libstdc++ 12.
WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-deprecated-declarations"]


def plan(build: Build) -> tuple[list[Command], list[Path]]:
    """The runs to make, and the files that none of them reads."""
    runs = build.listed + build.unlisted_sources()

    def unread() -> list[Path]:
        read = {file for run, files in build.includes(runs).items() for file in (run.file, *files)}
        return [file for file in build.files if file not in read]

    if build.toolkit:
        runs += [build.borrowed(file) for file in unread() if file.suffix in HEADERS]
    return runs, unread()


def is_clean(build: Build, run: Command) -> bool:
    options = ["--quiet", f"--config-file={ROOT}/.clang-tidy", f"--header-filter=^{re.escape(str(ROOT))}/"]
    if run.language == "cuda":
        options.append("--checks=-bugprone-dynamic-static-initializers")
    # To Clang, a header that is the main file leaves its inline functions and constants unused.
    warnings = WARNINGS + (["-Wno-unused"] if run.file.suffix in HEADERS else [])
    return passes([build.llvm / "clang-tidy", run.file, *options, "--", *warnings, *build.arguments(run)],
                  f"clang-tidy fails on {run.file}")


def main() -> None:
    build = Build(Path(sys.argv[1]), Path(sys.argv[2]))
    runs, unread = plan(build)
    if chosen := [ROOT / path for path in sys.argv[3:]]:
        runs = [run for run in runs
                if any(member.file.is_relative_to(path) for member in members_of(run) for path in chosen)]
    results = in_parallel(lambda run: is_clean(build, run), runs)
    print(f"{results.count(False)} of {len(results)} runs of clang-tidy failed.")
    if not build.toolkit:
        report_skipped(unread)
    elif unread:
        sys.exit("\n".join(f"No run of clang-tidy reads {file}." for file in unread))
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
