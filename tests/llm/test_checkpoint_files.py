"""What a checkpoint's files say besides its weights, and what is said of files that are wrong."""

import json
import shutil

import pytest
from checkpoints import (
    VOCABULARY,
    edit_json,
    random_assistant,
    random_model,
    save_folder,
    save_gguf,
    torch,
)
from harness import oracle, trivet, trivet_json

safetensors = oracle("safetensors.torch")

UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture(scope="module")
def model():
    return random_model("llama")


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    return save_folder(model, tmp_path_factory.mktemp("llama"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def assert_refused(path, *phrases):
    result = trivet("generate", path, "--raw", "-p", "Hello", "-n", 1, status=1)
    (message,) = result.stderr.splitlines()
    assert result.stdout == ""
    for phrase in (str(path), *phrases):
        assert phrase in message


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"model_type": "mamba"}, '"mamba" is not supported: expected one of llama, '),
        ({"model_type": ...}, '"model_type" is missing'),
        (
            {"model_type": "mixtral", "num_local_experts": 8},
            "mixtral model is a mixture of experts",
        ),
        ({"model_type": "gemma4", "text_config": {"enable_moe_block": True}}, "mixture of experts"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantized with gptq"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, 'RoPE type "dynamic"'),
        ({"rope_parameters": {"rope_type": "llama3"}}, "rope_parameters.factor: this setting is"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "mish"}, 'hidden_act: the activation "mish"'),
        ({"is_causal": False}, "both directions"),
        ({"hidden_size": ...}, "hidden_size: this setting is missing"),
        ({"hidden_size": "64"}, 'hidden_size: expected an integer, found the string "64"'),
        ({"num_attention_heads": 0}, "num_attention_heads: expected a number from 1"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps: expected a finite number"),
        ({"num_key_value_heads": 3}, "4 query heads cannot share 3"),
        ({"head_dim": 15}, "RoPE cannot pair 15"),
        ({"num_hidden_layers": 10**6}, "the limit is 512"),
        ({"num_hidden_layers": 4}, "tensor model.layers.3.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 2}, "model.layers.2."),
        ({"mlp_bias": True}, "tensor model.layers.0.mlp.up_proj.bias is missing"),
        ({"vocab_size": 300}, "embed_tokens.weight: expected the shape [300,64]"),
        ({"intermediate_size": 2**30}, "found [96,64]"),
        ({"model_type": "mistral", "layer_types": ["full_attention"]}, "each of 3 layers"),
        ({"model_type": "mistral", "layer_types": ["chunked_attention"] * 3}, "chunked_attention"),
    ],
)
def test_a_wrong_or_unsupported_setting_is_named(folder, changes, phrase):
    edit_json(folder / "config.json", **changes)
    assert_refused(folder, phrase)


@pytest.mark.parametrize(
    ("name", "tensor", "phrase"),
    [
        (UP, None, f"tensor {UP} is missing"),
        ("lm_head.weight", None, "tensor lm_head.weight is missing"),
        (
            UP,
            torch.zeros(64, 96),
            "expected the shape [96,64], which the config implies, found [64",
        ),
        (UP, torch.zeros(96, 64, dtype=torch.int8), "expected floats, found i8"),
        ("model.layers.0.self_attn.q_norm.weight", torch.ones(16), "q_norm.weight has no place"),
    ],
)
def test_a_missing_misshapen_or_extra_tensor_is_named(folder, name, tensor, phrase):
    path = folder / "model.safetensors"
    tensors = safetensors.load_file(path) | {name: tensor}
    safetensors.save_file({k: v for k, v in tensors.items() if v is not None}, path)
    assert_refused(folder, phrase)


@pytest.mark.parametrize(
    ("name", "kept", "phrase"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", 0.5, "config.json: line "),
        ("generation_config.json", 0.5, "generation_config.json: line "),
        ("model.safetensors", None, "has no weights"),
        ("model.safetensors", 0.99, "cut off"),
        ("model.safetensors", 0, "cut off"),
    ],
)
def test_a_missing_or_cut_off_file_is_named(folder, name, kept, phrase):
    contents = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(contents[: int(len(contents) * kept)])
    assert_refused(folder, name, phrase)


def test_a_missing_shard_is_named(model, tmp_path):
    shard = sorted(save_folder(model, tmp_path, max_shard_size="200KB").glob("model-*"))[1]
    shard.unlink()
    assert_refused(tmp_path, f"cannot open {shard}")


@pytest.mark.parametrize(
    ("extra", "phrase"),
    [
        (lambda writer: writer.add_string("general.architecture", "rwkv7"), '"rwkv7" is not'),
        (lambda writer: writer.add_expert_count(8), "mixture of experts"),
        (lambda writer: writer.add_type("adapter"), "LoRA"),
        (lambda writer: writer.add_string("llama.rope.scaling.type", "longrope"), '"longrope"'),
        (lambda writer: writer.add_block_count(4), "tensor blk.3.attn_norm.weight is missing"),
        (lambda writer: writer.add_head_count(0), "llama.attention.head_count: expected a number"),
    ],
)
def test_a_wrong_or_unsupported_gguf_setting_is_named(model, tmp_path, extra, phrase):
    assert_refused(save_gguf(model, tmp_path / "model.gguf", extra=extra), phrase)


def test_a_cut_off_gguf_download_is_named(model, tmp_path):
    path = save_gguf(model, tmp_path / "model.gguf")
    path.write_bytes(path.read_bytes()[:-100])
    assert_refused(path, "cut off")


def test_a_gguf_file_without_a_tokenizer_can_be_benchmarked(model, tmp_path):
    path = save_gguf(model, tmp_path / "model.gguf", tokenizer=False)
    assert trivet_json("bench", path, "-p", 4, "-n", 2)["decode_tokens_per_second"] > 0


def answer(path, *options):
    arguments = ["--raw", "-p", "The quick brown fox", "-n", 12]
    return trivet_json("generate", path, *arguments, *options)["tokens"]


def test_stop_tokens_come_from_the_generation_config_then_the_config_or_gguf(model, folder):
    tokens = answer(folder)
    first, second, third = list(dict.fromkeys(tokens))[1:4]

    def assert_stops_at(token, path):
        assert answer(path) == tokens[: tokens.index(token) + 1]

    edit_json(folder / "config.json", eos_token_id=first)
    assert_stops_at(first, folder)
    edit_json(folder / "generation_config.json", eos_token_id=[257, third])
    assert_stops_at(third, folder)
    path = save_gguf(model, folder / "model.gguf", extra=lambda w: w.add_eot_token_id(second))
    assert_stops_at(second, path)


def test_suppressed_tokens_are_never_sampled(model, folder):
    greedy = trivet_json("generate", folder, "--raw", "-p", "The quick brown fox", "-n", 12)
    suppressed = greedy["tokens"][::3]
    prompt = torch.tensor([greedy["prompt_tokens"]])
    expected = model.generate(prompt, max_new_tokens=12, suppress_tokens=suppressed)[0, -12:]

    edit_json(folder / "generation_config.json", suppress_tokens=[*suppressed, 10**6])
    assert answer(folder, "--kv", "f32") == expected.tolist()
    key = "tokenizer.ggml.suppress_tokens"
    path = save_gguf(model, folder / "model.gguf", extra=lambda w: w.add_array(key, suppressed))
    assert answer(path, "--kv", "f32") == expected.tolist()


def test_ids_need_no_tokenizer_that_is_supported(folder):
    arguments = ["generate", folder, "--tokens", "1,2,3", "-n", 4]
    ids = " ".join(map(str, trivet_json(*arguments)["tokens"])) + "\n"

    edit_json(folder / "tokenizer.json", normalizer={"type": "Novel"})
    assert_refused(folder, "'Novel'")
    result = trivet(*arguments)
    assert result.stdout == ids and "'Novel'" in result.stderr
    assert trivet_json("inspect", folder)["tokenizer"] is False

    (folder / "tokenizer.json").unlink()
    assert trivet(*arguments).stdout == ids
    assert "tokenizer.json" in trivet("generate", folder, "-p", "Hi", status=1).stderr


def test_inspect_plans_a_step_of_a_model_or_a_drafter_head(original, tmp_path):
    for path in (original, save_folder(random_assistant(clustered=True), tmp_path)):
        result = trivet_json("inspect", path, "--plan")
        assert result["vocabulary_size"] == len(VOCABULARY)
        assert result["plan"].count("paged_attention") == 3


def test_a_draft_model_with_another_vocabulary_is_refused(original, folder):
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    bpe["vocab"] = {name: 255 - i if i < 256 else i for name, i in bpe["vocab"].items()}
    edit_json(folder / "tokenizer.json", model=bpe)
    result = trivet("generate", original, "-p", "Hi", "--draft", folder, status=1)
    assert "another vocabulary" in result.stderr


def test_sampling_defaults_come_from_the_generation_config_or_gguf(model, folder):
    greedy = answer(folder)
    stated = answer(folder, "--seed", 1, "--temp", 2.5, "--top-k", 7, "--top-p", 0.875)
    assert stated != greedy

    edit_json(folder / "generation_config.json", temperature=2.5, top_k=7, top_p=0.875)
    assert answer(folder, "--seed", 1) == greedy
    edit_json(folder / "generation_config.json", do_sample=True)
    assert answer(folder, "--seed", 1) == stated

    def add_sampling(writer):
        writer.add_sampling_temp(2.5)
        writer.add_sampling_top_k(7)
        writer.add_sampling_top_p(0.875)

    assert (
        answer(save_gguf(model, folder / "model.gguf", extra=add_sampling), "--seed", 1) == stated
    )


def test_the_chat_template_is_found_in_each_of_its_places(model, folder):
    def prompt_length(path):
        return len(trivet_json("generate", path, "-p", "Hello", "-n", 1)["prompt_tokens"])

    edit_json(folder / "chat_template.json", chat_template="1")
    assert prompt_length(folder) == 1
    named = [{"name": "tools", "template": "x"}, {"name": "default", "template": "22"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    assert prompt_length(folder) == 2
    (folder / "chat_template.jinja").write_text("333")
    assert prompt_length(folder) == 3
    path = save_gguf(model, folder / "model.gguf", extra=lambda w: w.add_chat_template("4444"))
    assert prompt_length(path) == 4
