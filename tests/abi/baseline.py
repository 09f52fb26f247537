#!/usr/bin/env python3
"""baseline.py refresh BUILD: stores BUILD's ABI as the baseline that later builds must match."""

import lzma
import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

sys.dont_write_bytecode = True
from describe import INCLUDES, INTERFACES, Headers

BASELINES = Path(__file__).resolve().parent / "baselines"
DEVICE_HEADERS = "launch report request ring schedule state traffic".split()


def read(name: str) -> ET.Element:
    return ET.fromstring(lzma.decompress((BASELINES / f"{name}.abi.xz").read_bytes()))


def structs(abi: ET.Element) -> dict[str, ET.Element]:
    return {each.attrib["name"]: each for each in abi.iter("class-decl") if len(each) > 0}


def name_of(member: ET.Element) -> str:
    return member[0].attrib["name"]


def offset_of(member: ET.Element) -> int:
    return int(member.attrib["layout-offset-in-bits"])


def is_reserved(member: ET.Element) -> bool:
    return name_of(member).startswith("reserved")


def is_size_led(struct: ET.Element) -> bool:
    """Whether it begins with its own size. That is a size_t, unlike the 32-bit `size` of a team."""
    return name_of(struct[0]) == "size" and (len(struct) == 1 or offset_of(struct[1]) == 64)


def hide_extensions(old: ET.Element, new: ET.Element) -> None:
    """Takes out of a struct what a minor version may add: fields in space that was reserved, and
    fields at the end if it begins with its size. abidiff then judges all that is left."""
    size_led = is_size_led(old)
    known = {name_of(member) for member in old if not is_reserved(member)}
    for member in list(new):
        before = [each for each in old if offset_of(each) <= offset_of(member)][-1]
        appended = size_led and offset_of(member) > offset_of(old[-1])
        if name_of(member) not in known and (appended or is_reserved(before)):
            new.remove(member)
            if appended:
                new.set("size-in-bits", old.attrib["size-in-bits"])
    for member in list(filter(is_reserved, old)):
        old.remove(member)


def variables(abi: ET.Element) -> set[str]:
    return {symbol.attrib["name"] for symbol in abi.iter("elf-symbol")}


def faults(name: str, new: ET.Element, scratch: Path) -> str:
    """How `new` breaks the baseline of that name; empty if it does not."""
    old = read(name)
    old_structs, new_structs = structs(old), structs(new)
    for struct in old_structs.keys() & new_structs.keys():
        hide_extensions(old_structs[struct], new_structs[struct])
    (scratch / "old.abi").write_bytes(ET.tostring(old))
    (scratch / "new.abi").write_bytes(ET.tostring(new))
    command = ["abidiff", "--no-added-syms", "--harmless", "old.abi", "new.abi"]
    result = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
    report = f"{result.stdout}{result.stderr}abidiff failed\n" if result.returncode != 0 else ""

    released = {each.partition("__")[2] for each in variables(old)} - {""}
    for added in sorted(variables(new) - variables(old)):
        function, _, version = added.partition("__")
        if version in released:
            report += f"{function} is new in {version}; list it in isomem_export_since\n"
    return report


def layout_asserts(abi: ET.Element) -> str:
    lines = ["// Made by tests/abi/baseline.py: the layouts that users' kernels have compiled in."]
    for header in DEVICE_HEADERS:
        lines += ["", f"#include <isomem/abi/{header}.h>"]
        text = (INCLUDES[0] / f"isomem/abi/{header}.h").read_text()
        for name in re.findall(r"\bstruct (\w+) \{", text):
            struct = structs(abi)[name]
            if not is_size_led(struct):
                lines.append(f"SIZE({name}, {int(struct.attrib['size-in-bits']) // 8})")
            fields = [member for member in struct if not is_reserved(member)]
            lines += [f"FIELD({name}, {name_of(f)}, {offset_of(f) // 8})" for f in fields]
    return "\n".join(lines) + "\n"


def refresh(build: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        described = Headers(INCLUDES, Path(scratch)).describe_all(build)
    for name, abi in described.items():
        (BASELINES / f"{name}.abi.xz").write_bytes(lzma.compress(ET.tostring(abi)))
    (BASELINES / "layouts.inc").write_text(layout_asserts(described[INTERFACES]))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] != "refresh":
        sys.exit(f"usage: {__doc__}")
    refresh(Path(sys.argv[2]))
