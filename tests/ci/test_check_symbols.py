"""CI's check of the library's symbols, on small libraries that break its rules."""

import subprocess
import sys

import pytest
from harness import ROOT

HEADERS = ["assert.h", "err.h", "error.h", "pthread.h", "signal.h", "stdio.h", "stdlib.h"]
HEADERS += ["syslog.h", "unistd.h", "wchar.h"]


def check(folder, body, declared="trv_f", flags=()):
    (folder / "api.h").write_text(f"TRV_API void {declared}(int n, char *text);")
    includes = "".join(f"#include <{name}>\n" for name in HEADERS)
    source = f"{includes}void trv_f(int n, char *text) {{ {body}; }}"
    compiler = ["cc", "-shared", "-fPIC", "-w", *flags, "-xc", "-", "-o", folder / "lib.so"]
    subprocess.run(compiler, input=source, text=True, check=True)

    command = [sys.executable, ROOT / ".ci" / "check_symbols.py", folder / "lib.so", folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr


def test_formatting_into_memory_passes(tmp_path):
    assert check(tmp_path, 'snprintf(text, n, "%d", n)') == ""


CALLS = {
    "abort": "abort()",
    "exit": "exit(1)",
    "_exit": "_exit(1)",
    "_Exit": "_Exit(1)",
    "quick_exit": "quick_exit(1)",
    "pthread_exit": "pthread_exit(0)",
    "raise": "raise(SIGABRT)",
    "kill": "kill(getpid(), SIGKILL)",
    "__assert_fail": "assert(!text)",
    "printf": 'printf("%d", n)',
    "dprintf": 'dprintf(2, "%d", n)',
    "wprintf": 'wprintf(L"%d", n)',
    "puts": "puts(text)",
    "stderr": "fwrite(text, 1, n, stderr)",
    "perror": "perror(text)",
    "psignal": "psignal(n, text)",
    "errx": "errx(1, text)",
    "error": "error(n, 0, text)",
    "syslog": "syslog(n, text)",
}


@pytest.mark.parametrize("flags", [[], ["-O1", "-D_FORTIFY_SOURCE=2"]], ids=["plain", "fortified"])
def test_every_way_to_end_or_to_print_is_named(tmp_path, flags):
    body = ";".join(f"if (n == {index}) {call}" for index, call in enumerate(CALLS.values()))
    named = {line.split(" imports ")[1] for line in check(tmp_path, body, flags=flags).splitlines()}
    assert {name for name in CALLS if not named & {name, f"__{name}_chk"}} == set()


def test_the_exports_must_be_those_of_the_headers(tmp_path):
    faults = check(tmp_path, "", declared="trv_g")
    assert "exports trv_f" in faults and "lacks trv_g" in faults
