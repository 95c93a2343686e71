"""Checks that a shared library exports exactly the public API, and cannot exit or print."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FORBIDDEN = re.compile(
    r"_*(abort|exit|Exit|(quick|pthread|thrd)_exit|raise|(pthread_|tg)?kill(pg)?|assert\w*"
    r"|v?[fd]?w?printf(_chk)?|(f?puts|f?putw?c|putw?char)(_unlocked)?|stdout|stderr"
    r"|perror|psignal|psiginfo|error(_at_line)?|v?(err|warn)x?|v?syslog(_chk)?)"
)


def symbols(library: str, which: str) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", which, library], text=True)
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


def public_functions(headers: Path) -> set[str]:
    text = "".join(path.read_text(encoding="utf-8") for path in headers.glob("*.h"))
    return set(re.findall(r"^TRV_API\b[^;(]*?\b(trv_\w+)\s*\(", text, re.MULTILINE))


def faults(library: str, headers: Path) -> Iterator[str]:
    exported = symbols(library, "--defined-only")
    public = public_functions(headers)
    for name in sorted(exported - public):
        yield f"{library} exports {name}, which no public header declares"
    for name in sorted(public - exported):
        yield f"{library} lacks {name}, which a public header declares"
    for name in sorted(filter(FORBIDDEN.fullmatch, symbols(library, "--undefined-only"))):
        yield f"{library} imports {name}"


if __name__ == "__main__":
    folder = Path(sys.argv[2] if len(sys.argv) > 2 else "include/trivet")
    sys.exit("\n".join(faults(sys.argv[1], folder)) or 0)
