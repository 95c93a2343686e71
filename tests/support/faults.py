"""Runs the command with one call to the system going wrong: see preload/faults.c."""

import itertools
import os
import signal
import subprocess

from harness import BUILD

LIBRARY = BUILD / "tests" / "libfaults.so"


def each_fault(kind, *arguments, before, stdin=""):
    """Runs the command once for each of its calls that change the disk, and yields the result."""
    for number in itertools.count(1):
        before()
        result = subprocess.run(
            [BUILD / "trivet", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "LD_PRELOAD": str(LIBRARY), "FAULT": f"{kind}:{number}"},
            timeout=600,
        )
        if "fault\n" not in result.stderr:
            assert result.returncode == 0 and number > 1, result.stderr
            return
        assert result.returncode in ([-signal.SIGKILL] if kind == "kill" else [0, 1]), result.stderr
        yield result


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
