"""The rules for which part of the tree may depend on which. Each check returns its violations.

A part is `interfaces`, `sdk`, one component, one plugin, `plugins/common` or one tool. Tests may use
anything, but the product may use nothing of the tests.
"""

import graphlib
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

TOP_FOLDERS = ("interfaces", "components", "plugins", "sdk", "tools", "tests")
CODE = (".c", ".h", ".cpp", ".hpp", ".cu", ".cuh")
PRODUCT_FOLDERS = ("bin", "lib", "lib/isomem", "examples")  # Of the build.
MAX_FILES_IN_A_FOLDER = 29

# For each layer, the paths outside its own part that it may include, and the parts that it may link.
BASE = "interfaces|components/support"
MAY_INCLUDE = {
    "interfaces": "$^",
    "components/support": "interfaces",
    "components": f"{BASE}|components/core",
    "plugins": "interfaces/include/isomem/abi|interfaces/include$|components/support|plugins/common",
    "sdk": f"{BASE}|components/core",
    "tools": f"{BASE}|components/core|sdk/include",
}
MAY_LINK = {
    "interfaces": "$^",
    "components/support": "interfaces",
    "components": "interfaces|components",
    "plugins": f"{BASE}|plugins/common",
    "sdk": "interfaces|components",
    "tools": "interfaces|components|sdk",
}


def part_of(path: str) -> str:
    return re.findall(r"plugins/common|plugins/[^/]+/[^/]+|(?:components|tools)/[^/]+|[^/]*", path)[0]


def is_test(path: str) -> bool:
    return bool({"tests", "testing"} & set(path.split("/")))


def allows(table: dict[str, str], user: str, used: str) -> bool:
    part = part_of(user)
    pattern = table.get(part) or table[part.split("/")[0]]
    return not is_test(used) and (part_of(used) == part or re.match(f"({pattern})(/|$)", used) is not None)


def includes_in(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.MULTILINE)


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = {str(path.relative_to(root)) for top in TOP_FOLDERS for path in (root / top).rglob("*")
                      if path.is_file() and "__pycache__" not in path.parts}
        # The headers that any target can be given, by the name in an #include.
        self.public = {found[1]: file for file in self.files
                       if (found := re.search(r"/(?:include|testing)/(.*)", file))}
        self.includes = {file: [found for name in includes_in(root / file) if (found := self.resolve(file, name))]
                         for file in sorted(self.files) if file.endswith(CODE)}

    def resolve(self, file: str, name: str) -> str | None:
        """The file of ours that an #include names. The likeliest places come first."""
        is_quoted = f'"{name}"' in (self.root / file).read_text()
        if not is_quoted:
            return self.public.get(name)
        for folder in (os.path.dirname(file), f"{part_of(file)}/src", *map(str, Path(file).parents)):
            if (path := os.path.normpath(f"{folder}/{name}")) in self.files:
                return path
        anywhere = sorted(other for other in self.files if other.endswith(f"/{name}"))
        return self.public.get(name) or (anywhere[0] if len(anywhere) == 1 else None)

    def wrong_includes(self) -> list[str]:
        return [f"{file} includes {used}" for file, includes in self.includes.items() if not is_test(file)
                for used in includes if not allows(MAY_INCLUDE, file, used)]

    def include_cycles(self) -> list[str]:
        try:
            graphlib.TopologicalSorter(self.includes).prepare()
        except graphlib.CycleError as error:
            return [" includes ".join(reversed(error.args[1]))]
        return []

    def crowded_folders(self) -> list[str]:
        counts = Counter(os.path.dirname(file) for file in self.files
                         if file.startswith(("components/", "plugins/", "sdk/src/", "tools/")))
        return [f"{folder} has {count} files" for folder, count in sorted(counts.items())
                if count > MAX_FILES_IN_A_FOLDER]

    def missing_from(self, prefix: Path) -> list[str]:
        """The headers of ours that an installed file includes, but that are not installed."""
        missing = []
        for file in sorted(path for path in prefix.rglob("*") if path.suffix in CODE):
            for name in includes_in(file):
                is_ours = name in self.public or f'"{name}"' in file.read_text()
                if is_ours and not (prefix / "include" / name).exists() and not (file.parent / name).exists():
                    missing.append(f"{file.relative_to(prefix)} includes {name}, which is not installed")
        return missing

    def wrong_links(self, build: Path) -> list[str]:
        """Judges the links, sources and include paths of the product's targets in BUILD/targets.txt."""
        targets: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for line in (build / "targets.txt").read_text().splitlines():
            name, key, value = line.split(" ", 2)
            targets[name][key].append(value)

        def path_in(target: str, path: str = ".") -> str:
            return os.path.relpath(Path(targets[target]["SOURCE_DIR"][0], path), self.root)

        outputs = {str(build / folder) for folder in PRODUCT_FOLDERS}
        product = [name for name, target in targets.items()
                   if outputs & {*target["LIBRARY_OUTPUT_DIRECTORY"], *target["RUNTIME_OUTPUT_DIRECTORY"]}]
        wrong = [] if product else [f"{build} has no target of the product"]
        for name in product:  # It grows by what its targets link.
            target, folder = targets[name], path_in(name)
            if is_test(folder):
                continue  # The link to it has been reported.
            for used in sorted({*target["LINK_LIBRARIES"], *target["INTERFACE_LINK_LIBRARIES"]} & targets.keys()):
                # An object library is a part's inside: linking it compiles those sources in.
                is_inside = targets[used]["TYPE"] == ["OBJECT_LIBRARY"] and part_of(path_in(used)) != part_of(folder)
                if is_inside or not allows(MAY_LINK, folder, path_in(used)):
                    wrong.append(f"{name} links {used}")
                if used not in product:
                    product.append(used)
            for source in (path_in(name, each) for each in target["SOURCES"]):
                if source in self.files and (part_of(source) != part_of(folder) or is_test(source)):
                    wrong.append(f"{name} compiles {source}")
            paths = {path_in(name, each)
                     for each in target["INCLUDE_DIRECTORIES"] + target["INTERFACE_INCLUDE_DIRECTORIES"]}
            wrong += [f"{name} searches {path}" for path in sorted(paths)
                      if path.split("/")[0] in TOP_FOLDERS and not allows(MAY_INCLUDE, folder, path)]
        return wrong
