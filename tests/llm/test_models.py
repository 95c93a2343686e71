"""Every family against transformers, from Hugging Face folders and from GGUF files."""

import json
import os
import shutil

import pytest
from checkpoints import (
    GEMMA3,
    GEMMA4,
    MODELS,
    edit_json,
    gguf,
    np,
    random_assistant,
    random_model,
    randomize,
    save_folder,
    save_gguf,
    torch,
    transformers,
)
from harness import hub_model, oracle, run, trivet_json

safetensors = oracle("safetensors.torch")

# With a token a byte, this crosses two KV pages and every window.
PROMPT = (
    "The lighthouse keeper counted the ships each evening, wrote their names in a green book, "
    "and wondered where they went. One night, when the fog"
)
EXACT = ["--quant", "f32", "--kv", "f32"]


@pytest.fixture
def generate(tmp_path):
    """Gives the prompt's tokens, the greedy answer and its logits."""

    def function(path, *options, count=64):
        logits = tmp_path / "logits.npy"
        arguments = ["--raw", "-p", PROMPT, "-n", count, "--temp", 0, "--logits", logits]
        answer = trivet_json("generate", path, *arguments, *options)
        return answer["prompt_tokens"], answer["tokens"], np.load(logits)

    return function


def assert_close(found, expected, tolerance=1e-4):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@torch.no_grad()
def expected_logits(model, prompt, tokens):
    logits = model(input_ids=torch.tensor([prompt + tokens[:-1]])).logits
    return logits[0, len(prompt) - 1 :].numpy()


def assert_matches(model, outcome):
    prompt, tokens, logits = outcome
    expected = expected_logits(model, prompt, tokens)
    assert_close(logits, expected)
    assert tokens == expected.argmax(axis=1).tolist()
    assert len(tokens) == 64


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_real_checkpoint_matches(generate, name):
    folder = hub_model(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert_matches(model, generate(folder, *EXACT))


def test_q16_is_closer_to_f32_than_activations_in_f16_are(generate):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt, tokens, logits = generate(folder, "--quant", "q16", "--kv", "f32")
    exact = expected_logits(model, prompt, tokens)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].half().float())
    rounded = expected_logits(model, prompt, tokens)
    assert np.std(logits - exact) < np.std(rounded - exact)


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_matches(generate, tmp_path, name):
    model = random_model(name)
    assert_matches(model, generate(save_folder(model, tmp_path), *EXACT))


@pytest.mark.parametrize(
    "name",
    [
        "llama",
        "llama-biases",
        "llama3",
        "qwen2",
        "qwen3",
        "gpt2",
        "gemma3",
        "gemma4",
        "gemma4-keys-as-values",
    ],
)
def test_a_gguf_file_matches(generate, tmp_path, name):
    model = random_model(name)
    assert_matches(model, generate(save_gguf(model, tmp_path / "model.gguf"), *EXACT))


@pytest.mark.parametrize("name", ["llama", "gpt2", "gemma4"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_shards_of_16_bit_weights_match_as_stored(generate, tmp_path, name, dtype):
    save_folder(random_model(name).to(dtype), tmp_path, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert_matches(model, generate(tmp_path, "--kv", "f32"))


@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q4_0", "Q5_1"])
def test_a_split_quantized_gguf_file_matches_its_decoded_weights(generate, tmp_path, kind):
    model = random_model("llama3")
    path = save_gguf(model, tmp_path / "model.gguf", kind, split_max_tensors=12)

    stored = gguf.GGMLQuantizationType[kind]
    for matrix in (weight.data for weight in model.parameters() if weight.ndim == 2):
        matrix.copy_(torch.tensor(gguf.dequantize(gguf.quantize(matrix.numpy(), stored), stored)))
    assert_matches(model, generate(path, *EXACT))

    # As stored, quantized weights meet activations that are rounded to 8 bits.
    prompt, tokens, logits = generate(path)
    assert_close(logits, expected_logits(model, prompt, tokens), tolerance=0.1)


def older_rope(name):
    parameters = dict(MODELS[name][1]["rope_parameters"])
    parameters["type"] = parameters.pop("rope_type")
    theta = parameters.pop("rope_theta")
    return {"rope_parameters": ..., "rope_theta": theta, "rope_scaling": parameters}


OLDER_SPELLINGS = {
    "llama": older_rope("llama") | {"rope_scaling": None, "head_dim": ...},
    "llama3": older_rope("llama3"),
    "qwen2": older_rope("qwen2") | {"layer_types": ..., "sliding_window": 8},
    "qwen2-windows": {"layer_types": ...},
    "gemma3": {"rope_parameters": ..., "rope_theta": 5000, "rope_local_base_freq": 300}
    | {"rope_scaling": {"rope_type": "linear", "factor": 8}}
    | {"layer_types": ..., "sliding_window_pattern": 6, "tie_word_embeddings": ...},
    "gemma4-keys-as-values": {"per_layer_config": ..., "rope_parameters": ...}
    | {"global_head_dim": 32, "num_global_key_value_heads": 1},
}


@pytest.mark.parametrize("name", OLDER_SPELLINGS)
def test_an_older_config_means_the_same(generate, tmp_path, name):
    model = random_model(name)
    edit_json(save_folder(model, tmp_path) / "config.json", **OLDER_SPELLINGS[name])
    assert_matches(model, generate(tmp_path, *EXACT))


@pytest.mark.parametrize("kept", [["lm_head"], ["lm_head", "model.embed_tokens"]])
def test_a_tied_matrix_may_be_stored_under_either_name(generate, tmp_path, kept):
    model = random_model("qwen3")
    path = save_folder(model, tmp_path) / "model.safetensors"
    tensors = safetensors.load_file(path)
    table = tensors.pop("model.embed_tokens.weight")
    safetensors.save_file(tensors | {f"{name}.weight": table.clone() for name in kept}, path)
    assert_matches(model, generate(tmp_path, *EXACT))


VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8}
UNIFIED = {key: value for key, value in GEMMA4.items() if "per_layer" not in key}
MULTIMODAL = {
    "gemma3": {"text_config": GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4},
    "gemma4": {"text_config": GEMMA4 | {"pad_token_id": 0}, "vision_config": VISION},
    "gemma4_unified": {"text_config": UNIFIED | {"pad_token_id": 0}},
}


@pytest.mark.parametrize("model_type", MULTIMODAL)
def test_the_text_part_of_a_multimodal_checkpoint_matches(generate, tmp_path, model_type):
    arguments = json.loads(json.dumps(MULTIMODAL[model_type]))
    config = transformers.AutoConfig.for_model(model_type, **arguments)
    model = randomize(transformers.AutoModelForImageTextToText.from_config(config))
    assert_matches(model, generate(save_folder(model, tmp_path), *EXACT))


@torch.no_grad()
def expected_drafts(model, assistant, tokens, count):
    """The assistant's logits for the tokens that follow the last, which is pending."""
    outputs = model.model(torch.tensor([tokens[:-1]]), return_shared_kv_states=True)
    hidden = outputs.last_hidden_state[:, -1:]
    token = torch.tensor([tokens[-1:]])
    for _ in range(count):
        draft = assistant(
            inputs_embeds=torch.cat([model.get_input_embeddings()(token), hidden], dim=-1),
            position_ids=torch.tensor([[len(tokens) - 1]]),
            shared_kv_states=outputs.shared_kv_states,
        )
        hidden, token = draft.last_hidden_state, draft.logits.argmax(dim=-1)
        yield draft.logits[0, 0].numpy()


@pytest.mark.parametrize("clustered", [False, True])
def test_the_assistant_head_matches(tmp_path, clustered):
    model, assistant = random_model("gemma4"), random_assistant(clustered)
    model.save_pretrained(tmp_path / "main")
    assistant.save_pretrained(tmp_path / "head")

    for length in (9, 150):
        tokens = np.random.default_rng(length).integers(0, 256, length).tolist()
        paths = [tmp_path / name for name in ("main", "head", "drafts.npy")]
        run("tests/llm_head_driver", *paths, *tokens)
        expected = np.stack(list(expected_drafts(model, assistant, tokens, 4)))
        assert_close(np.load(tmp_path / "drafts.npy"), expected)


def test_the_executor_accepts_the_drafts_that_the_assistant_should_make(tmp_path):
    # Both choose among the first four tokens, so that a random head is often right.
    model, assistant = random_model("gemma4"), random_assistant(clustered=False)
    for name, each in [("main", model), ("head", assistant)]:
        each.lm_head.weight.data[4:] *= 0.01
        save_folder(each, tmp_path / name)

    drafting = ["--draft", tmp_path / "head", "--draft-length", 2, "--always-draft"]
    answer = trivet_json(
        "generate", tmp_path / "main", "--raw", "-p", "Hello", "-n", 80, *EXACT, *drafting
    )
    tokens = answer["prompt_tokens"] + answer["tokens"]

    known, accepted = len(answer["prompt_tokens"]) + 1, 0
    while known < len(tokens):
        count = min(2, len(tokens) - known - 1)
        for logits in expected_drafts(model, assistant, tokens[:known], count):
            if logits.argmax() != tokens[known]:
                break
            known, accepted = known + 1, accepted + 1
        known += 1
    assert answer["accepted_tokens"] == accepted > 10


@pytest.mark.parametrize("name", ["gpt2", "gemma4"])
def test_static_shapes_match(generate, tmp_path, name):
    model = random_model(name)
    assert_matches(model, generate(save_folder(model, tmp_path), *EXACT, "--static"))


def assert_same_bits(generate, path, *options, count):
    runs = [(1, 512), (2, 7), (3, 1), (3, 512)]
    outcomes = [generate(path, "-t", t, "--chunk", c, *options, count=count) for t, c in runs]
    assert np.isfinite(outcomes[0][2]).all()
    assert len({logits.tobytes() for _, _, logits in outcomes}) == 1


@pytest.mark.parametrize(
    ("name", "weights", "kv"),
    [
        ("llama-biases", "f32", "f32"),
        ("llama", "q4_0", "f16"),
        ("qwen3", "q4_k", "q8_0"),
        ("gpt2", "q8_0", "f16"),
        ("gemma3", "f16", "q8_0"),
        ("gemma4", "bf16", "f16"),
        ("qwen2", "q16", "f16"),
    ],
)
def test_threads_and_chunks_do_not_change_a_bit(generate, tmp_path, name, weights, kv):
    # Wide enough for K-quants, and for the work to be split between threads.
    wide = {"n_embd": 256} if name == "gpt2" else {"hidden_size": 256, "intermediate_size": 768}
    folder = save_folder(random_model(name, **wide), tmp_path)
    assert_same_bits(generate, folder, "--quant", weights, "--kv", kv, count=8)


@pytest.mark.full
@pytest.mark.parametrize("weights", ["f32", "bf16", "q16", "q8_0", "q4_0"])
def test_threads_and_chunks_do_not_change_a_bit_of_a_real_model(generate, weights):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert_same_bits(generate, folder, "--quant", weights, count=4)


def test_a_rewritten_checkpoint_is_not_served_from_the_weight_cache(generate, tmp_path):
    model = random_model("llama")
    folder = save_folder(model, tmp_path / "model")
    generate(folder, *EXACT)
    assert os.listdir(os.environ["TRIVET_CACHE"])

    model.model.layers[1].mlp.up_proj.weight.data.neg_()
    save_folder(model, tmp_path / "tuned")
    shutil.copyfile(tmp_path / "tuned" / "model.safetensors", folder / "model.safetensors")
    assert_matches(model, generate(folder, *EXACT))
