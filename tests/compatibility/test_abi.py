"""The check of the binary interface, on headers with one change each."""

import re
import shutil
import subprocess
import sys

from harness import BUILD, ROOT, missing

BREAKS = {
    "function trv_abs is gone": ("elementwise.h", "TRV_API trv_value *trv_abs", "// "),
    "function trv_softmax was": ("layers.h", "x, int axis", "x, long axis"),
    "function trv_mpi_communicator_create was": ("mpi.h", "MPI_Comm comm,", "MPI_Comm *comm,"),
    "typedef trv_event_callback was": ("event.h", "trv_status outcome", "int outcome"),
    "TRV_NOT_FOUND was 4, and is 14": ("status.h", "NOT_FOUND = 4", "NOT_FOUND = 14"),
    "TRV_ADD_SPECIAL_TOKENS was 1": ("tokenizer.h", "SPECIAL_TOKENS = 1", "SPECIAL_TOKENS = 4"),
    "macro TRV_KV_BLOCK was 64, and is 32": ("attention.h", "KV_BLOCK 64", "KV_BLOCK 32"),
    "macro TRV_SPARSE_TYPE is gone": ("sparse_ops.h", "#define TRV_SPARSE_TYPE", "// "),
    "trv_chat_options.variables was": ("chat.h", "size_t size;", "size_t size, first;"),
    "trv_sampling.top_p was float": ("sampling.h", "float top_p", "int top_p"),
    "trv_port.more is new in a struct": ("graph.h", "} trv_port", "int more; } trv_port"),
    "more is new, and lies within": ("attention.h", "bool causal;", "bool causal, more;"),
}
ADDITIONS = [
    ("runtime.h", "} trv_runtime_options", "int more; } trv_runtime_options"),
    ("model.h", "} trv_model_info", "int more; } trv_model_info"),
    ("type.h", "} trv_dtype", "TRV_MORE = 26 } trv_dtype"),
    (
        "event.h",
        "TRV_END",
        "#define TRV_LIMIT 3\ntypedef struct trv_new {int a;} trv_new;\nTRV_END",
    ),
]


def check(folder, edits, *options):
    if not shutil.which("abidw"):
        missing("abidw")
    for part in ("include", "src/mpi/include", ".ci/abi"):
        if not (folder / part).exists():
            shutil.copytree(ROOT / part, folder / part)
    for name, old, new in edits:
        [header] = folder.rglob(name)
        assert old in header.read_text()
        header.write_text(header.read_text().replace(old, new, 1))

    command = [sys.executable, ROOT / ".ci/check_abi.py", BUILD, "--root", folder, *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_kind_of_break_is_named_and_not_recorded(tmp_path):
    result = check(tmp_path, BREAKS.values(), "--record")
    assert result.returncode == 1
    assert [fault for fault in BREAKS if fault not in result.stderr] == []
    for record in (ROOT / ".ci/abi").iterdir():
        assert (tmp_path / ".ci/abi" / record.name).read_text() == record.read_text()


def test_additions_pass_and_are_kept_once_recorded(tmp_path):
    result = check(tmp_path, ADDITIONS, "--record")
    assert (result.returncode, result.stderr) == (0, "")

    result = check(tmp_path, [(name, new, old) for name, old, new in ADDITIONS])
    assert result.returncode == 1
    assert len(re.findall(r"(\.more|TRV_MORE|TRV_LIMIT|trv_new) is gone", result.stderr)) == 5
