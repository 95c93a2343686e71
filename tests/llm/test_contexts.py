"""Drafters, static shapes and saved contexts on a built-in family, from one process to the next."""

import pytest
from checkpoints import np, random_assistant, random_model, save_folder, torch
from harness import trivet, trivet_json

# Longer than the model's window and than two pages.
PROMPT = ["--raw", "--tokens", ",".join(str(i * 7 % 50) for i in range(140))]
SAMPLING = ["-n", 40, "--temp", 0.9, "--top-p", 0.9, "--seed", 3, "--ignore-eos"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    model = random_model("gemma4")
    save_folder(model, folder / "main")
    save_folder(random_model("llama"), folder / "small")
    random_assistant(clustered=True).save_pretrained(folder / "head")

    with torch.no_grad():
        model.model.layers[1].mlp.down_proj.weight[3, 5] += 0.01
    save_folder(model, folder / "one-weight-differs")
    return folder


@pytest.fixture
def generate(models, tmp_path):
    def function(*options):
        logits = tmp_path / "logits.npy"
        arguments = [*PROMPT, *SAMPLING, "--logits", logits, *options]
        return trivet_json("generate", models / "main", *arguments), np.load(logits).tobytes()

    return function


@pytest.mark.parametrize("kv", ["f32", "f16", "q8_0"])
@pytest.mark.parametrize("shapes", [[], ["--static"]])
def test_no_drafter_or_shape_mode_changes_a_bit(models, generate, kv, shapes):
    expected, expected_logits = generate("--kv", kv)
    for drafter in ["ngram", models / "small", models / "head", models / "main"]:
        found, logits = generate("--kv", kv, *shapes, "--draft", drafter, "--always-draft")
        assert found["drafted_tokens"] > 0
        assert (found["tokens"], logits) == (expected["tokens"], expected_logits)

    # The last drafter was the model itself.
    assert found["acceptance_rate"] == 1


def test_a_saved_context_needs_the_same_weights_and_nothing_else(models, generate, tmp_path):
    saved = tmp_path / "context"
    _, expected = generate("--save-context", saved)
    found, logits = generate("--load-context", saved, "--no-cache", "-t", 1, "-c", 190)
    assert logits == expected
    assert found["reused_tokens"] == 139

    other = models / "one-weight-differs"
    refusal = trivet("generate", other, *PROMPT, "--load-context", saved, status=1)
    assert "another model" in refusal.stderr
