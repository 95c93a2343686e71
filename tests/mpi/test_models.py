"""Language models and the command under mpirun."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from checkpoints import np, random_assistant, random_model, save_folder, save_gguf, torch
from harness import BUILD, hub_model, trivet, trivet_json
from mock_hub import REPOSITORY, MockHub
from mpirun import SETTINGS, command_of, failure_of, json_on_ranks, on_ranks

PROMPT = "The lighthouse keeper counted the ships each evening, and wrote their names in a book"
EXACT = ["--quant", "f32", "--kv", "f32"]
TEMPLATE = "{% for message in messages %}{{ message.content }};{% endfor %}"


def answer_of(count, path, folder, *options):
    """The greedy answer with its logits, from so many ranks."""
    arguments = ["generate", path, "--raw", "-p", PROMPT, "-n", 24, "--temp", 0, *options]
    arguments += ["--logits", folder / "logits.npy"]
    answer = json_on_ranks(count, *arguments) if count > 1 else trivet_json(*arguments)
    return answer, np.load(folder / "logits.npy")


@torch.no_grad()
def assert_matches(model, answer, logits, tolerance=1e-4):
    prompt = answer["prompt_tokens"]
    expected = model(input_ids=torch.tensor([prompt + answer["tokens"][:-1]])).logits
    expected = expected[0, len(prompt) - 1 :].numpy()
    assert logits.shape == expected.shape == (24, model.config.vocab_size)
    assert np.abs(logits - expected).max() <= tolerance * np.abs(expected).max()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = save_folder(random_model("llama"), tmp_path_factory.mktemp("tiny"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def test_the_demo_model_gives_the_tokens_of_one_process():
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = ["generate", model, "-n", 32, "--temp", 0, "--no-cache", *EXACT]
    question = "Why is the sky blue?"
    expected = trivet_json(*arguments, stdin=question)
    assert len(expected["tokens"]) == 32
    assert json_on_ranks(2, *arguments, stdin=question)["tokens"] == expected["tokens"]
    assert on_ranks(3, *arguments, stdin=question).stdout == expected["text"] + "\n"


# These have four heads, and one or two KV heads but for GPT-2.
@pytest.mark.parametrize(
    ("name", "count", "form"),
    [
        ("llama-biases", 3, "folder"),
        ("llama3", 4, "gguf"),
        ("qwen2", 2, "gguf"),
        ("qwen3", 3, "folder"),
        ("gpt2-options", 3, "folder"),
        ("gpt2", 2, "gguf"),
        ("gemma3", 2, "folder"),
        ("gemma4", 3, "gguf"),
        ("gemma4-keys-as-values", 2, "folder"),
    ],
)
def test_every_family_matches_transformers(tmp_path, name, count, form):
    model = random_model(name)
    path = save_gguf(model, tmp_path / "m.gguf") if form == "gguf" else save_folder(model, tmp_path)
    static = ["--static"] if name == "qwen3" else []
    assert_matches(model, *answer_of(count, path, tmp_path, *EXACT, *static))


def test_quantized_weights_are_cut_between_blocks_and_cached_by_share(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIVET_CACHE", str(tmp_path / "cache"))
    path = save_gguf(random_model("llama3", intermediate_size=1024), tmp_path / "m.gguf", "Q4_0")

    def cached_sizes():
        return sorted(file.stat().st_size for file in (tmp_path / "cache").rglob("weights*"))

    _, alone = answer_of(1, path, tmp_path)
    (whole,) = cached_sizes()
    _, first = answer_of(2, path, tmp_path)
    _, again = answer_of(2, path, tmp_path, "--chunk", 7, "-t", 2)
    assert first.tobytes() == again.tobytes()
    assert np.abs(first[0] - alone[0]).max() < 0.05 * np.abs(alone[0]).max()
    assert [size < 0.55 * whole for size in cached_sizes()] == [True, True, False]

    # With four ranks, two share each block of the attention's output matrix.
    _, alone = answer_of(1, path, tmp_path, *EXACT)
    np.testing.assert_allclose(answer_of(4, path, tmp_path, *EXACT)[1], alone, atol=1e-4)


def test_a_random_seed_and_a_draft_model_are_shared(tiny):
    arguments = ["generate", tiny, "-p", "Hello", "-n", 60, "--temp", 1, "--candidates", 2, *EXACT]
    split = json_on_ranks(3, *arguments, "--draft", tiny, "--always-draft")
    alone = trivet_json(*arguments, "--seed", split["seed"])
    assert split["candidates"] == alone["candidates"]
    assert split["accepted_tokens"] > 0


def test_a_drafter_head_reads_each_ranks_own_cache(tmp_path):
    # Both choose among the first four tokens, so that a random head is often right.
    for name, model in [("main", random_model("gemma4")), ("head", random_assistant(False))]:
        model.lm_head.weight.data[4:] *= 0.01
        save_folder(model, tmp_path / name)

    drafting = ["--draft", tmp_path / "head", "--always-draft", *EXACT]
    alone, split = (answer_of(n, tmp_path / "main", tmp_path, *drafting)[0] for n in (1, 3))
    assert split["tokens"] == alone["tokens"]
    assert split["accepted_tokens"] == alone["accepted_tokens"] > 0


def test_chat_perplexity_and_bench_work(tiny, tmp_path):
    arguments = ["chat", tiny, "-n", 8, "--temp", 0, *EXACT]
    script = f"Hello\n/save {tmp_path}/talk\n/reset\n/load {tmp_path}/talk\nAgain\n"
    split, alone = on_ranks(2, *arguments, stdin=script), trivet(*arguments, stdin=script)
    assert (split.stdout, split.stderr) == (alone.stdout, alone.stderr)

    arguments = ["perplexity", tiny, "-p", PROMPT, *EXACT]
    expected = trivet_json(*arguments)["perplexity"]
    assert json_on_ranks(2, *arguments)["perplexity"] == pytest.approx(expected, 1e-5)

    arguments = ["bench", tiny, "-p", 8, "-n", 4, "-r", 1]
    split, threads = json_on_ranks(2, *arguments), trivet_json(*arguments)["threads"]
    assert (split["ranks"], split["threads"]) == (2, max(threads // 2, 1))


def test_a_model_is_downloaded_once(tiny, tmp_path):
    hub = MockHub({path.name: path.read_bytes() for path in tiny.iterdir()})
    environment = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    environment |= {"HF_ENDPOINT": hub.address, "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
    try:
        on_ranks(3, "generate", REPOSITORY, "-p", "Hello", "-n", 1, env=environment)
    finally:
        hub.close()
    assert hub.downloads().count("model.safetensors") == 1


def test_ranks_that_differ_or_fail_end_the_job_with_one_message(tiny, tmp_path):
    def beside(model, *options, **settings):
        first = [1, "trivet", "generate", tiny, "-p", "Hello", "-n", 4]
        return failure_of(first, [*first[:3], model, *first[4:], *options], **settings)

    other = save_folder(random_model("qwen3"), tmp_path / "other")
    assert f"rank 1: {other} is not the model of rank 0: expected llama" in beside(other)
    assert "rank 1: expected the options of rank 0" in beside(tiny, "--temp", 2)

    cut = shutil.copytree(tiny, tmp_path / "cut")
    os.truncate(cut / "model.safetensors", 100_000)
    assert "rank 1: " in (message := beside(cut))
    assert "cut off" in message

    usage = failure_of([2, "trivet", "tokenize", tiny, "-p", "a"], status=2)
    assert "tokenize does not run on several ranks" in usage


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_one_rank_ends_the_job(kind):
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = ["generate", model, "-p", "Hello", "--ignore-eos", "--no-cache"]
    with subprocess.Popen(
        command_of([2, "trivet", *arguments]),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | SETTINGS,
    ) as job:
        job.stdout.read(1)
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(children[-1]), kind)
        errors = job.communicate(timeout=300)[1].decode()
    assert job.returncode != 0
    assert errors.count("trivet: interrupted") == (kind == signal.SIGINT)


def test_without_the_module_the_command_runs_alone_and_refuses_to_be_a_rank(tiny, tmp_path):
    command = shutil.copy(BUILD / "trivet", tmp_path)
    launched = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}

    def start(**environment):
        words = [command, "tokenize", tiny, "-p", "a", "--json"]
        return subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)

    assert len(json.loads(start().stdout)["tokens"]) == 1
    assert start(**launched, TRIVET_MPI="0").returncode == 0
    assert "MPI module cannot be loaded" in start(**launched).stderr
