"""Checks the libraries' binary interface against the record in .ci/abi, or writes that record.

The libraries have no debug information, and building them again with it would take minutes. So each
is stood in for by empty functions with the prototypes of those that it exports. libabigail's abidw
reads their types, which are flattened to one fact a line. The facts name no path, and hold for
both x86-64 and AArch64. docs/api.md says what may change.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from check_symbols import symbols

Facts = dict[str, str]

HEADERS = {"libtrivet": "include", "libtrivet_mpi": "src/mpi/include"}

# Besides the structs that start with their size, these may grow: the library makes them, and shows
# them one at a time through a pointer.
REPORTS = {
    "trv_context_counts",
    "trv_custom_call",
    "trv_device_info",
    "trv_encoder_info",
    "trv_generation_counts",
    "trv_kernel_report",
    "trv_mask_request",
    "trv_model_info",
    "trv_piece",
    "trv_prompt",
    "trv_segment_report",
}

# MPI_Comm is whatever the installed MPI says, so the record has only its name.
MPI_HEADER = "typedef struct mpi_communicator *MPI_Comm;\n"


class Corpus:
    """The types in abidw's XML."""

    def __init__(self, xml: str) -> None:
        self.root = ElementTree.fromstring(xml)
        self.by_id = {node.get("id"): node for node in self.root.iter() if node.get("id")}

    def type_of(self, node: Element) -> str:
        """As in C, but read from right to left: `char const *` and `int (size_t) *`."""
        target = self.by_id[node.get("type-id")]
        match target.tag:
            case "pointer-type-def":
                return f"{self.type_of(target)} *"
            case "qualified-type-def":
                # Some versions of abidw drop the qualifier of void.
                plain = self.type_of(target)
                return plain + " const" * (target.get("const") == "yes" and plain != "void")
            case "array-type-def":
                lengths = (f"[{axis.get('length')}]" for axis in target.findall("subrange"))
                return self.type_of(target) + "".join(lengths)
            case "function-type":
                return self.signature(target)
        return target.attrib["name"].replace("_Bool", "bool")

    def signature(self, function: Element) -> str:
        parameters = ", ".join(map(self.type_of, function.findall("parameter")))
        return f"{self.type_of(function.findall('return')[0])} ({parameters})"

    def named(self, tag: str) -> Iterator[tuple[str, Element]]:
        for node in self.root.iter(tag):
            if node.get("name", "").startswith("trv_"):
                yield node.attrib["name"], node

    def facts(self) -> Iterator[tuple[str, str]]:
        for name, node in self.named("function-decl"):
            if node.get("elf-symbol-id"):
                yield f"function {name}", self.signature(node)
        for name, node in self.named("typedef-decl"):
            if self.type_of(node) != name:
                yield f"typedef {name}", self.type_of(node)
        for name, node in self.named("enum-decl"):
            for item in node.findall("enumerator"):
                yield f"enum {name}.{item.get('name')}", item.attrib["value"]
        for name, node in self.named("class-decl"):
            if node.get("size-in-bits"):
                yield f"struct {name}", f"{int(node.attrib['size-in-bits']) // 8} bytes"
            for member in node.findall("data-member"):
                field, offset = member[0], int(member.attrib["layout-offset-in-bits"]) // 8
                yield f"struct {name}.{field.get('name')}", f"{self.type_of(field)} at {offset}"


def macros(listing: str) -> Iterator[tuple[str, str]]:
    """A constant must keep its value, and a macro with parameters their number."""
    for name, parameters, value in re.findall(r"(?mi)^#define (trv_\w+)(\(.*?\))? (.*)", listing):
        if parameters:
            yield f"macro {name}", re.sub(r"\w+", "_", parameters)
        elif not name.startswith("TRV_VERSION"):
            yield f"macro {name}", value.strip() or "nothing"


def read_interface(root: Path, folder: str, exported: set[str]) -> Facts:
    headers = sorted((root / folder).glob("trivet/*.h"))
    lines = [f"#include <trivet/{header.name}>" for header in headers]
    for header in headers:
        prototypes = re.findall(r"(?m)^(TRV_API[^;(]*?(trv_\w+)\s*\([^;]*);", header.read_text())
        lines += [
            f"{text} {{ __builtin_trap(); }}" for text, name in prototypes if name in exported
        ]

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "mpi.h").write_text(MPI_HEADER)
        Path(scratch, "stand_in.c").write_text("\n".join(lines) + "\n")

        def run(*command: str) -> str:
            return subprocess.check_output(command, cwd=scratch, text=True)

        includes = [f"-I{root / include}" for include in HEADERS.values()]
        compiler = [*os.environ.get("CC", "cc").split(), "-std=c11", "-I.", *includes, "stand_in.c"]
        flags = ["-gdwarf-4", "-fno-eliminate-unused-debug-types", "-fPIC", "-shared", "-nostdlib"]
        run(*compiler, *flags, "-o", "stand_in.so")
        corpus = Corpus(run("abidw", "--load-all-types", "stand_in.so"))
        return dict([*corpus.facts(), *macros(run(*compiler, "-E", "-dM"))])


def read_interfaces(root: Path, build: Path) -> dict[str, Facts]:
    """Each library's facts, without those of the one that it stands on."""
    known: Facts = {}
    found = {}
    for library, folder in HEADERS.items():
        facts = read_interface(root, folder, symbols(f"{build}/{library}.so", "--defined-only"))
        found[library] = {key: value for key, value in facts.items() if key not in known}
        known |= facts
    return found


def number_in(fact: str) -> int:
    """A struct's size, or a field's offset."""
    return int(fact.removesuffix(" bytes").split()[-1])


def may_grow(struct: str, record: Facts) -> bool:
    has_size = record.get(f"{struct}.size") == "size_t at 0"
    return has_size or struct.removeprefix("struct ") in REPORTS


def breaks(record: Facts, found: Facts) -> Iterator[str]:
    for key, old in record.items():
        new = found.get(key)
        if new is None:
            yield f"{key} is gone"
        elif new != old and not (may_grow(key, record) and number_in(new) > number_in(old)):
            yield f"{key} was {old}, and is {new}"

    # An older caller's padding holds anything, so no field may move into it.
    for key in sorted(found.keys() - record.keys()):
        struct = key.partition(".")[0]
        if struct.startswith("struct ") and struct in record:
            if not may_grow(struct, record):
                yield f"{key} is new in a struct that cannot grow"
            elif number_in(found[key]) < number_in(record[struct]):
                yield f"{key} is new, and lies within the struct's former {record[struct]}"


def write_record(path: Path, facts: Facts) -> None:
    def place(key: str) -> tuple[str, int, str]:
        owner, _, member = key.partition(".")
        return owner, number_in(facts[key]) if member else -(2**63), member

    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{key}: {facts[key]}\n" for key in sorted(facts, key=place)))


def read_record(path: Path) -> Facts:
    return dict(line.split(": ", 1) for line in path.read_text().splitlines())


def main() -> str | int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that has both shared libraries")
    parser.add_argument("--root", type=Path, default=Path(), help="the project's folder")
    parser.add_argument("--record", action="store_true", help="record what is compatible")
    arguments = parser.parse_args()

    faults = []
    for library, found in read_interfaces(arguments.root.resolve(), arguments.build).items():
        path = arguments.root / ".ci/abi" / f"{library}.txt"
        record = {} if arguments.record and not path.exists() else read_record(path)
        faults += [f"{library}: {fault}" for fault in breaks(record, found)]
        if arguments.record and not faults:
            write_record(path, found)
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
