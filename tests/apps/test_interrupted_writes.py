"""Every file that the command writes, with a kill or a full disk at each step of the writing."""

import json
import os
import resource
import shutil
import subprocess

import pytest
from faults import contents, each_fault
from harness import BUILD, oracle, trivet

np = oracle("numpy")
save_file = oracle("safetensors.numpy").save_file

GRAPH = """func.func @main(%x: tensor<300xf32>) -> tensor<300xf32> {
  %c = stablehlo.constant dense<VALUES> : tensor<300xf32>
  %y = stablehlo.add %x, %c : tensor<300xf32>
  return %y : tensor<300xf32>
}"""
MATRIX = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 VALUE\n2 1 3\n"
COMMANDS = {
    "npy": "run f.mlir -i x.npy -o out/results",
    "mtx": "einsum ij,jk->ik a.mtx a.mtx -o out/c.mtx",
    "tns": "einsum ij,jk->ik a.mtx a.mtx -o out/c.tns",
    "stablehlo": "compile f.mlir --to stablehlo -o out/f.mlir",
    "json": "compile f.mlir --to json -o out/f.json",
    "coreml": "compile f.mlir --to coreml -o out/f",
}

each_kind = pytest.mark.parametrize("kind", ["kill", "full"])


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones(300, "f4"))
    write_inputs(tmp_path, 1)
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def write_inputs(folder, value):
    values = [float(value + index) for index in range(300)]
    (folder / "f.mlir").write_text(GRAPH.replace("VALUES", str(values)))
    (folder / "a.mtx").write_text(MATRIX.replace("VALUE", str(value)))


def published(folder):
    return {name: data for name, data in contents(folder).items() if ".trivet-partial" not in name}


def restore(folder, files):
    shutil.rmtree(folder)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@each_kind
@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_is_the_old_one_until_it_is_the_new_one(out, name, kind):
    command = COMMANDS[name].split()
    trivet(*command)
    old = contents(out)
    write_inputs(out.parent, 2)
    trivet(*command)
    new = contents(out)
    assert old != new

    torn = 0
    for result in each_fault(kind, *command, before=lambda: restore(out, old)):
        if kind == "full":
            assert result.returncode == 1 and "No space left" in result.stderr
            assert contents(out) == published(out)
        if published(out) != old:
            torn += 1
            assert "saved with another module" in trivet("inspect", "out/f.json", status=1).stderr

        trivet(*command)
        assert contents(out) == new and not list(out.rglob("*partial"))

    # A module and its weights are two files, and so there is one moment between two renames.
    assert torn == (name == "json")


@each_kind
def test_a_trace_is_whole_or_absent(out, kind):
    command = ["run", "f.mlir", "-i", "x.npy", "--trace", "out/trace"]
    for result in each_fault(kind, *command, before=lambda: restore(out, {})):
        assert result.returncode != 0 and published(out) == {}
    assert json.loads((out / "trace").read_text())["traceEvents"]


@pytest.fixture
def model(tmp_path):
    """A Llama of one layer, with the letters for its vocabulary."""
    random = np.random.default_rng(0)
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    matrices = [f"layers.0.self_attn.{name}_proj" for name in "qkvo"]
    matrices += [f"layers.0.mlp.{name}_proj" for name in ["gate", "up", "down"]]
    weights = dict.fromkeys(norms, np.ones(32, "f4"))
    weights |= {name: random.normal(size=(32, 32)).astype("f4") for name in matrices}
    weights["embed_tokens"] = random.normal(size=(26, 32)).astype("f4")

    config = {"model_type": "llama", "vocab_size": 26, "hidden_size": 32, "intermediate_size": 32}
    config |= {"num_attention_heads": 1, "num_hidden_layers": 1, "tie_word_embeddings": True}
    letters = {chr(ord("a") + index): index for index in range(26)}
    tokenizer = {"model": {"type": "BPE", "vocab": letters, "merges": []}}
    tokenizer["decoder"] = {"type": "Fuse"}

    folder = tmp_path / "model"
    folder.mkdir()
    named = {f"model.{name}.weight": weight for name, weight in weights.items()}
    save_file(named, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text("{{ messages | map(attribute='content') | join }}")
    return folder


@each_kind
def test_a_cache_that_cannot_be_written_costs_only_time(out, model, kind, monkeypatch):
    monkeypatch.setenv("TRIVET_CACHE", str(out))
    command = ["generate", model, "-p", "abc", "-n", 12, "--temp", 0, "-t", 1]
    answer = trivet(*command).stdout
    entries = contents(out)
    assert {name.split("-")[0] for name in entries} == {"weights", "tokenizer"}

    for result in each_fault(kind, *command, before=lambda: restore(out, {})):
        assert published(out).items() <= entries.items()
        if kind == "full":
            assert (result.returncode, result.stdout) == (0, answer)
            assert contents(out) == published(out)
        assert trivet(*command).stdout == answer and contents(out) == entries


@each_kind
def test_each_file_of_a_saved_chat_is_the_old_one_or_the_new_one(out, model, kind):
    command = ["chat", model, "-n", 4, "--temp", 0, "-t", 1]
    trivet(*command, stdin="old\n/save out/chat\n")
    old = contents(out)
    script = "newer\n/save out/chat\n"
    trivet(*command, stdin=script)
    new = contents(out)
    assert len(old) == 2 and not old.items() & new.items()

    for result in each_fault(kind, *command, before=lambda: restore(out, old), stdin=script):
        assert published(out).keys() == old.keys()
        assert published(out).items() <= old.items() | new.items()
        assert kind == "kill" or "No space left" in result.stderr


def test_a_limit_on_the_size_of_files_is_an_error_and_no_signal(out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    for command in [COMMANDS["npy"], "--help"]:
        with open("stdout", "w") as file:
            arguments = [BUILD / "trivet", *command.split()]
            result = subprocess.run(arguments, stdout=file, stderr=-1, preexec_fn=limit)
        assert result.returncode == 1 and b"cannot write" in result.stderr
    assert contents(out) == {}


@pytest.mark.parametrize("stdout", ["full", "unread", "closed"])
def test_output_that_goes_nowhere_is_a_failure(out, model, stdout):
    reader, writer = os.pipe()
    os.close(reader)
    for command in [["devices"], COMMANDS["npy"].split(), ["generate", model, "-p", "a", "-n9"]]:
        with open("/dev/full", "w") as full:
            result = subprocess.run(
                [BUILD / "trivet", *command],
                stdout=writer if stdout == "unread" else full,
                stderr=subprocess.PIPE,
                preexec_fn=(lambda: os.close(1)) if stdout == "closed" else None,
            )
        assert result.returncode == 1 and b"cannot write" in result.stderr
    os.close(writer)
