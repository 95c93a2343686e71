"""The back end's own declaration of PJRT's interface agrees with XLA's header."""

import os
import re
import subprocess

from harness import ROOT, pjrt_plugin

OURS = (ROOT / "src/backends/pjrt/abi.h").read_text()


def assertions():
    for name, body in re.findall(r"^TRV_PJRT_STRUCT\((\w+),(.*?)\);\n", OURS, re.S | re.M):
        ours, theirs = f"trv_pjrt_{name}", f"PJRT_{name}"
        yield f"offsetof({ours}, header.extension_start) == offsetof({theirs}, extension_start)"
        if name != "Api":
            yield f"sizeof({ours}) == sizeof({theirs})"
        for field in re.findall(r"(\w+);", body):
            yield f"offsetof({ours}, {field}) == offsetof({theirs}, {field})"
            yield f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})"

    for name in re.findall(r"X\((\w+), \d+\)", OURS):
        slot = f"offsetof(trv_pjrt_Api, functions[TRV_PJRT_{name}])"
        yield f"{slot} == offsetof(PJRT_Api, PJRT_{name})"
    for name in re.findall(r"TRV_(PJRT_\w+) = \d+", OURS):
        yield f"(int)TRV_{name} == (int){name}"
    yield "TRV_PJRT_MAJOR_VERSION == PJRT_API_MAJOR"


def compile_assertions(conditions):
    source = '#include "pjrt_c_api.h"\n#include "backends/pjrt/abi.h"\n'
    source += "".join(f'_Static_assert({c}, "{c}");\n' for c in conditions)
    folders = [f"-I{pjrt_plugin().parent / 'include'}", f"-I{ROOT / 'src'}"]
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", *folders, "-x", "c", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def test_every_struct_slot_and_constant_has_the_layout_of_the_real_header():
    conditions = list(assertions())
    for name in re.findall(r"TRV_PJRT_STRUCT\(([A-Z]\w+)", OURS):
        assert any(f"(PJRT_{name}," in condition for condition in conditions)
    result = compile_assertions(conditions)
    assert result.returncode == 0, result.stderr


def test_a_wrong_layout_would_be_noticed():
    result = compile_assertions(["sizeof(trv_pjrt_Program) == sizeof(PJRT_Event_Await_Args)"])
    assert "static" in result.stderr and result.returncode != 0
