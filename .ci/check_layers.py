"""Checks that a folder includes only from those above it, and that programs use the public API."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "tensor",
    "kernels",
    "sparse",
    "formats",
    "ir",
    "passes",
    "import",
    "export",
    "backends",
    "runtime",
    "text",
    "llm",
]
PUBLIC_ONLY = ["include", "apps", "examples", "python"]

# The command shares the library's JSON reader, and its way of writing files, through two files.
ALLOWED = {
    ("apps/json.c", "formats/json.h"),
    ("apps/files.c", "base/file.h"),
    ("apps/files.c", "base/file_output.h"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def fault_of(root: Path, source: Path, header: str) -> str | None:
    """Why `source`, which is relative to the root, may not include `header`."""
    if ".." in header.split("/") or header.startswith("/"):
        return "names a header by a path that leaves its folder"
    if not (root / "src" / header).is_file() or (source.as_posix(), header) in ALLOWED:
        return None
    if source.parts[0] in PUBLIC_ONLY:
        return "may use only the public API"

    own, other = source.parts[1], header.split("/")[0]
    if own not in LAYERS or other not in LAYERS:
        return "is in or includes from a folder that has no place among the layers"
    return f"is above {other}/" if LAYERS.index(other) > LAYERS.index(own) else None


def faults(root: Path) -> Iterator[str]:
    for folder in ["src", *PUBLIC_ONLY]:
        for path in sorted((root / folder).rglob("*.[ch]")):
            source = path.relative_to(root)
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                match = INCLUDE.match(line)
                fault = fault_of(root, source, match[1]) if match else None
                if fault:
                    yield f"{source}:{number}: {line.strip()}: this file {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "."))) or 0)
