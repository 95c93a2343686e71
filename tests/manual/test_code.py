"""The manual's code compiles, its whole programs run, and the command takes its command lines."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, hub_model, oracle, trivet
from manual import PAGES, blocks, name_of
from served import SMOLLM, serving

np = oracle("numpy")

README = [ROOT / "README.md"]
DEFINITION = re.compile(r"^static .*?^}\n", re.MULTILINE | re.DOTALL)

# The guide to adding an op relies on a declaration and a row that its other steps add.
SOFT_CAP = """#include "ir/op.h"
#define TRV_OP_SOFT_CAP TRV_OP_COUNT
trv_value *trv_soft_cap(trv_builder *builder, trv_value *x, double cap);
"""


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def as_file(block):
    """A fragment's functions stay at the top, and the rest becomes the body of another."""
    if "#include" in block.text:
        return (SOFT_CAP if "soft_cap" in block.text else "") + block.text

    headers = ["manual/fragments.h"]
    headers += ["trivet/mpi.h"] if "MPI_" in block.text else []
    headers += (
        ["support/kernel_check.h", "kernels/vector.h"] if "kernel_trial" in block.text else []
    )
    lines = [f'#include "{header}"' for header in headers] + DEFINITION.findall(block.text)
    return "\n".join([*lines, "void fragment(void) {", DEFINITION.sub("", block.text), "}"])


@pytest.mark.parametrize("block", blocks("c"), ids=str)
def test_c_compiles(block):
    flags = ["-fsyntax-only", "-std=gnu11", "-fno-builtin", "-Wall", "-Werror", "-Wno-unused"]
    flags += [f"-I{ROOT / folder}" for folder in ["include", "src", "src/mpi/include", "tests"]]
    compiler = "mpicc" if "MPI_" in block.text else "cc"
    output_of(compiler, *flags, "-D_GNU_SOURCE", "-x", "c", "-", input=as_file(block))


def test_the_readmes_program_answers_when_built_as_it_says(tmp_path):
    (program,) = blocks("c", README)
    (commands,) = [block.text for block in blocks("sh", README) if "ask.c" in block.text]
    (tmp_path / "ask.c").write_text(program.text)
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/release").symlink_to(BUILD)

    hub_model(SMOLLM)
    env = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    assert "Paris" in output_of("bash", "-ec", commands, cwd=tmp_path, env=env)

    failure = subprocess.run([tmp_path / "ask", "absent.gguf"], capture_output=True, text=True)
    assert failure.returncode == 1 and "absent.gguf" in failure.stderr


@pytest.mark.parametrize("block", blocks("sh"), ids=str)
def test_the_shell_and_the_command_parse_each_line(block):
    output_of("bash", "-n", input=block.text)
    for line in re.findall(r"^(?:mpirun .*? )?trivet (.*)", block.text.replace("\\\n", ""), re.M):
        assert "Usage" in trivet(*shlex.split(line, comments=True), "--help").stdout


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_parses_and_a_module_loads(block, tmp_path):
    if json.loads(block.text).get("format") == "trivet.module":
        (tmp_path / "module.json").write_text(block.text)
        assert "transpose" in trivet("inspect", tmp_path / "module.json", "--graph").stdout


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The current folder, with the files that the manual takes the reader to have."""
    onnx, io, sparse = oracle("onnx"), oracle("scipy.io"), oracle("scipy.sparse")
    monkeypatch.chdir(tmp_path)
    header = '<ir_version: 8, opset_import: ["": 17]>'
    text = header + "negate (float[2] input) => (float[2] y) {y = Neg(input)}"
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    np.save("pixels.npy", np.float32([1, -2]))
    io.mmwrite("a.mtx", sparse.coo_array([[1.0, 2], [0, 3]]))
    io.mmwrite("b.mtx", sparse.coo_array([[0, 1.0], [4, 0]]))


def test_the_readmes_commands_for_files_run(files):
    text = "".join(block.text for block in blocks("sh", README))
    for line in re.findall(r"^trivet ((?:run|einsum) .*)", text, re.MULTILINE):
        trivet(*shlex.split(line, comments=True))
    assert np.load("results/0.npy").tolist() == [-1, 2]
    assert oracle("scipy.io").mmread("c.mtx").toarray().tolist() == [[8, 1], [12, 0]]


def run_python(page, names, replace=("", "")):
    found = blocks("python", [ROOT / page])
    assert found
    for block in found:
        source = "\n" * (block.line - 1) + block.text.replace(*replace)
        exec(compile(source, ROOT / page, "exec"), names)
    return names


@pytest.fixture
def package():
    from python_package import tv

    hub_model(SMOLLM)
    return tv


def test_every_page_with_python_has_a_test_below():
    pages = {name_of(page) for page in PAGES if blocks("python", [page])}
    assert pages == {"README.md", "docs/python.md", "docs/server.md", "docs/stablehlo.md"}


def test_the_readmes_python_runs(package, capsys):
    run_python("README.md", {})
    assert "Paris" in capsys.readouterr().out


def test_the_python_page_runs(package, files, capsys):
    dense = np.float32([[1, 2], [0, 3]])
    names = {"np": np, "pixels": np.load("pixels.npy"), "w": np.ones((64, 4), np.float32)}
    names |= dict.fromkeys(["u", "v", "features"], dense)
    names |= dict.fromkeys(
        ["a", "b", "roads", "edges", "adjacency"], oracle("scipy.sparse").csr_array(dense)
    )
    run_python("docs/python.md", names)

    assert "Paris" in capsys.readouterr().out
    assert names["y"].tolist() == [0.5] * 8
    assert names["product"].toarray().tolist() == names["hidden"].tolist() == [[1, 8], [0, 9]]


def test_the_servers_client_gets_an_answer(capsys):
    oracle("openai")
    hub_model(SMOLLM)
    with serving(SMOLLM, "--temp", 0) as server:
        run_python("docs/server.md", {}, replace=("http://127.0.0.1:8080", server.url))
    assert "blue" in capsys.readouterr().out


def test_a_function_from_jax_runs_as_its_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    observation = np.float32([1, 2])
    np.save("observation.npy", observation)
    names = {"jax": oracle("jax"), "Path": Path, "policy": lambda x: 3 * x}
    run_python("docs/stablehlo.md", names | {"observation": observation})

    command = blocks("sh", [ROOT / "docs/stablehlo.md"])[0].text
    trivet(*shlex.split(command, comments=True)[1:])
    assert np.load("results/0.npy").tolist() == [3, 6]
