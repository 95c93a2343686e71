"""Checks that docs/limits.md has a row for every limit in the headers, with the same number."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The constants that must have a row.
HEADERS = {"src/base/limits.h": "TRV_LIMIT_", "apps/server/settings.h": "MOST_"}

# Where else a row may point.
OTHERS = [
    "include/trivet/type.h",
    "src/sparse/layout.h",
    "src/import/onnx/terms.h",
    "src/export/coreml/mil.h",
    "apps/hub/http.c",
]

DEFINITION = re.compile(r"^(?:#define ([A-Z_]+) (.+?)| +([A-Z_]+) = (.+?),?) *(?://.*)?$", re.M)
ROW = re.compile(r"^\| [^|]+ \| ([^|]+) \| `(\w+)` \|$", re.M)
NUMBER = re.compile(r"2\^(\d+)( - 1)?|(\d[\d,]*)(?: ([KMG])iB)?")


def definitions(path: Path) -> dict[str, str]:
    found = DEFINITION.findall(path.read_text(encoding="utf-8"))
    return {macro or member: text or value for macro, text, member, value in found}


def evaluate(expression: str, known: dict[str, str]) -> int:
    """The value of integers and constants that are joined by one of C's operators."""
    plain = re.sub(r"\(size_t\)|INT64_C|[() ]", "", expression)
    left, operator, right = re.split(r"(<<|\*|\+|$)", plain, maxsplit=1)
    first = int(left) if left.isdigit() else evaluate(known[left], known)
    if not operator:
        return first
    second = evaluate(right, known)
    return {"<<": first << second % 64, "*": first * second, "+": first + second}[operator]


def stated(cell: str) -> int | None:
    """The number that a cell starts with, as in "2^32 - 1", "1,024" or "512 MiB"."""
    match = NUMBER.match(cell)
    if not match:
        return None
    if match[1]:
        return (1 << int(match[1])) - bool(match[2])
    return int(match[3].replace(",", "")) << 10 * " KMG".index(match[4] or " ")


def faults(root: Path) -> Iterator[str]:
    known = {"UINT32_MAX": str(2**32 - 1)}
    for path in [*OTHERS, *HEADERS]:
        known |= definitions(root / path)

    rows = ROW.findall((root / "docs/limits.md").read_text(encoding="utf-8"))
    for cell, name in rows:
        if name not in known:
            yield f"docs/limits.md names {name}, which is not defined"
        elif stated(cell) != (value := evaluate(known[name], known)):
            yield f"docs/limits.md says '{cell}' for {name}, which is {value:,}"

    listed = {name for _, name in rows}
    for path, prefix in HEADERS.items():
        for name in definitions(root / path):
            if name.startswith(prefix) and name not in listed:
                yield f"{path}: {name} has no row in docs/limits.md"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "."))) or 0)
