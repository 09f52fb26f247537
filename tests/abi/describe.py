"""Describes each library's ABI in abidw's XML.

abidw reads types from debug information, which the libraries are built without. So it is given a
probe: a C library with a variable of the declared type for each function that the real one exports.
An export that no header declares stops the probe from compiling.
"""

import os
import re
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
INCLUDES = [SOURCE / "interfaces/include", SOURCE / "sdk/include"]
CC = os.environ.get("CC", "cc")

# The interfaces that no library's function reaches: plugins' tables and the device's layouts.
INTERFACES = "interfaces"


def output_of(*command: object, text: str | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def exports(library: Path) -> list[str]:
    """As NAME@@VERSION."""
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    return [line.split()[2] for line in lines if line.split()[1] != "A"]


def libraries(build: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((build / "lib").glob("libisomem*.so"))}


@dataclass
class Headers:
    folders: list[Path]
    scratch: Path

    def compile(self, body: str, *options: object) -> str:
        names = {str(header.relative_to(folder)) for folder in self.folders
                 for kind in ("abi", "component") for header in folder.glob(f"isomem/{kind}/*.h")}
        names.remove("isomem/abi/ibgda.h")  # It is experimental, and has a revision number of its own.
        includes = "".join(f"#include <{name}>\n" for name in [*sorted(names), "nvshmem.h"])
        paths = [f"-I{folder}" for folder in self.folders]
        defines = ["-DISOMEM_NO_CUDA_HEADERS", "-DISOMEM_BUILDING_LIBRARY"]
        return output_of(CC, "-xc", "-", *paths, *defines, *options, text=includes + body)

    def describe(self, variables: list[str], soname: str) -> ET.Element:
        probe = self.scratch / "probe.so"
        link = ["-shared", "-nostdlib", f"-Wl,-soname,{soname}", "-o", probe]
        self.compile("\n".join(variables), "-g", "-fPIC", *link)
        plain = "--no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture".split()
        return ET.fromstring(output_of("abidw", *plain, probe))

    def describe_library(self, library: Path) -> ET.Element:
        variables = []
        for symbol in exports(library):
            name, version = symbol.split("@@")
            variables.append(f"__typeof__({name})* {name}__{version.replace('.', '_')};")
        soname = re.findall(r"soname: \[(.*)\]", output_of("readelf", "--dynamic", library))[0]
        return self.describe(variables, soname)

    def describe_interfaces(self) -> ET.Element:
        text = self.compile("", "-E", "-P")
        structs = re.findall(r"\bstruct ((?:isomem|nvshmem)\w+) \{", text)
        enums = " ".join(re.findall(r"\benum[\w ]*\{(.*?)\}", text, re.DOTALL))
        constants = dict.fromkeys(re.findall(r"\b(?:ISOMEM|NVSHMEM)\w+", enums))
        variables = [f"struct {name}* struct_{name};" for name in structs]
        variables += [f"enum of_{c} {{ is_{c} = {c} }} value_{c};" for c in constants]
        return self.describe(variables, INTERFACES)

    def describe_all(self, build: Path) -> dict[str, ET.Element]:
        described = {name: self.describe_library(path) for name, path in libraries(build).items()}
        return described | {INTERFACES: self.describe_interfaces()}
