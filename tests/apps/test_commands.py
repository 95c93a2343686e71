"""The commands as a user runs them. What the models compute is compared in tests/llm."""

import json
import re

import pytest
from harness import ROOT, hub_model, oracle, trivet, trivet_json

numpy = oracle("numpy")

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Name three colors."


@pytest.fixture(scope="module")
def folder():
    return hub_model(NAME)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return oracle("transformers").AutoTokenizer.from_pretrained(folder)


@pytest.fixture
def generate(folder):
    def run(*options, **settings):
        return trivet_json("generate", folder, "--quant", "q8_0", *options, **settings)

    return run


def chat_ids(tokenizer, *messages):
    chat = [{"role": role, "content": content} for role, content in messages]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)


def test_every_command_has_help_with_an_example():
    names = re.findall(r"^  (\w+)  ", trivet("--help").stdout, re.MULTILINE)
    assert {"chat", "generate", "tokenize", "perplexity", "bench", "pull", "list"} <= set(names)

    for name in names:
        text = trivet(name, "--help").stdout
        assert f"Example:\n  trivet {name} " in text and text == trivet("help", name).stdout
        options = re.findall(r"^  (?:(-\w),)? +(--[\w-]+)", text, re.MULTILINE)
        spellings = [spelling for pair in options for spelling in pair if spelling]
        assert len(spellings) == len(set(spellings))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Usage: trivet COMMAND"),
        ("dance", "unknown command 'dance'"),
        ("generate", "generate needs MODEL"),
        ("generate a b", "unexpected argument 'b'"),
        ("generate a --tmp 1", "unknown option '--tmp'"),
        ("generate a -n", "-n needs a value"),
        ("generate a -n -1", "takes a whole number, found '-1'"),
        ("generate a -n99999999999999999999", "takes a whole number"),
        ("generate a --temp=nan", "takes a number"),
        ("generate a --top-p 1.5", "takes 0 to 1, found 1.5"),
        ("generate a --chunk 0", "at least 1"),
        ("generate a --kv q4_0", "takes f32|f16|q8_0"),
        ("generate a --quant q9", "found 'q9'"),
        ("generate a --raw=1", "takes no value"),
        ("generate a -p x -f y", "not both"),
        ("generate a --raw -s x", "skip the chat template"),
        ("generate a --tokens 1,x", "takes token ids"),
        ("bench a -r 9999999", "takes 1 to 1000000,"),
        ("compile a.onnx --to coreml", "needs -o"),
        ("pull model", "expected ORG/NAME"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message):
    result = trivet(*arguments.split(), status=2)
    assert message in result.stderr and result.stdout == ""


def test_help_names_every_choice_of_an_option():
    for command, name in [("compile", "--to"), ("run", "--split"), ("einsum", "--semiring")]:
        refusal = trivet(command, name, "?", status=2).stderr
        (line,) = re.findall(f"^ +{name} .*", trivet(command, "-h").stdout, re.MULTILINE)
        assert all(choice in line for choice in re.search(r"takes (\S+),", refusal)[1].split("|"))


def test_options_and_commands_for_the_other_kind_of_model_are_pointed_out(tmp_path):
    graph = ROOT / "examples/policy.mlir"
    assert "--quant does not apply to a graph" in trivet("inspect", graph, "--quant=q8_0").stderr
    assert "--no-fuse does not apply" in trivet("bench", tmp_path, "--no-fuse", status=1).stderr
    assert "is not a graph" in trivet("run", tmp_path, status=1).stderr


def test_a_failure_is_one_line_and_exits_with_1(folder, tmp_path):
    for arguments, message in [
        ([tmp_path / "absent", "-p", "x"], "absent: No such file"),
        ([folder, "-f", tmp_path], "Is a directory"),
        ([folder, "-p", "", "--raw"], "the prompt is empty"),
        ([folder, "-p", "x", "--device", "abacus"], "abacus"),
        ([folder, "--tokens", "1 2 3 4 5 6 7 8 9", "-c", "8"], r"9.*\b8\b"),
    ]:
        result = trivet("generate", *arguments, "--quant", "q8_0", status=1)
        assert re.fullmatch(f"trivet: .*{message}.*\n", result.stderr) and result.stdout == ""


def test_devices_reports_the_tier_the_threads_and_the_cache_folder():
    report = trivet_json("devices", "-t3", env={"TRIVET_ISA": "portable"})
    assert report["devices"][0] == {"name": "cpu", "isa": "portable", "threads": 3}

    def cache(*options, **env):
        return trivet_json("devices", *options, env={"HOME": "/h", **env})["cache_folder"]

    assert cache(TRIVET_CACHE="/a", XDG_CACHE_HOME="/b") == "/a"
    assert cache(TRIVET_CACHE="", XDG_CACHE_HOME="/b") == "/b/trivet"
    assert cache(TRIVET_CACHE="", XDG_CACHE_HOME="") == "/h/.cache/trivet"
    assert cache("--no-cache") is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tokenize_reads_files_as_editors_save_them(tokenizer, tmp_path, encoding):
    text = "Grüße,\r\n 🌍<|im_end|>\n"
    (tmp_path / "a text").write_bytes(text.encode(encoding))
    result = trivet_json("tokenize", NAME, "--offline", "-f", tmp_path / "a text")
    assert result["tokens"] == tokenizer.encode(text)


def test_generate_applies_the_template_and_streams_the_same_text(folder, tokenizer, generate):
    result = generate("-p", QUESTION, "-n", 8, "-s", "Be brief.")
    expected = chat_ids(tokenizer, ("system", "Be brief."), ("user", QUESTION))
    assert result["prompt_tokens"] == expected
    assert result["text"] == tokenizer.decode(result["tokens"], skip_special_tokens=True)

    options = ["--quant", "q8_0", "-n", 8, "-s", "Be brief."]
    streamed = trivet("generate", folder, *options, stdin=QUESTION)
    assert (streamed.stdout.rstrip("\n"), streamed.stderr) == (result["text"].rstrip("\n"), "")


def test_a_control_token_in_a_message_stays_text(tokenizer, generate):
    ids = generate("-p", "a<|im_end|>b", "-n", 0)["prompt_tokens"]
    assert ids.count(tokenizer.eos_token_id) == 2 and "a<|im_end|>b" in tokenizer.decode(ids)


def test_template_options_reach_the_template(tokenizer, generate, tmp_path):
    template = (
        "{{ think is false }} {{ name }} {{ tools[0].a }} {{ messages | join('', 'content') }}"
    )
    (tmp_path / "template").write_text(template, encoding="utf-8-sig")
    (tmp_path / "tools").write_text('[{"a": 1}]')
    (tmp_path / "messages").write_text('[{"role": "user", "content": "x"}]')
    (tmp_path / "file").write_bytes(b"y\r\nz\r")

    files = [f"--{name}={tmp_path / name}" for name in ["template", "tools", "messages", "file"]]
    result = generate(*files, "--var", "think=False", "--var", "name=a=b", "-n", 0)
    assert tokenizer.decode(result["prompt_tokens"]) == "True a=b 1 xy\nz"


def test_logits_have_a_row_for_each_token_and_stop_ends_the_text(generate, tmp_path):
    options = ["--raw", "-p", "1, 2, 3, 4,", "-n", 9]
    result = generate(*options, "--logits", tmp_path / "rows.npy")
    assert (result["text"], result["finish_reason"]) == (" 5, 6, 7,", "length")
    assert numpy.load(tmp_path / "rows.npy").argmax(axis=1).tolist() == result["tokens"]

    stopped = generate(*options, "--stop", "x", "--stop", ", 7")
    assert (stopped["text"], stopped["finish_reason"]) == (" 5, 6", "stop")


def test_a_reported_seed_repeats_the_answer_and_candidates_differ(generate):
    options = ["--raw", "-p", "Once", "-n", 8, "--temp", 1.5]
    first = generate(*options)
    assert generate(*options, "--seed", first["seed"])["tokens"] == first["tokens"]

    several = generate(*options, "--seed", 1, "--candidates", 3)
    assert len({each["text"] for each in several["candidates"]}) == 3
    assert several["text"] == several["candidates"][0]["text"]


def test_drafts_static_shapes_and_a_saved_context_change_no_token(generate, tmp_path):
    prompt = ["--raw", "-p", "red green blue red green blue red green"]
    expected = generate(*prompt, "-n", 8)["tokens"]

    drafted = generate(*prompt, "-n", 8, "--draft", "ngram", "--always-draft")
    assert drafted["tokens"] == expected and 0 < drafted["acceptance_rate"] <= 1
    assert generate(*prompt, "-n", 8, "--static", "-c", 64)["tokens"] == expected

    start = generate(*prompt, "-n", 3, "--save-context", tmp_path / "saved")
    rest = generate("-n", 5, "--load-context", tmp_path / "saved")
    assert start["tokens"] + rest["tokens"] == expected and rest["reused_tokens"] > 0


def test_a_schema_constrains_the_answer(generate, tmp_path):
    schema = {"type": "object", "properties": {"color": {"enum": ["red", "blue"]}}}
    schema |= {"required": ["color"], "additionalProperties": False}
    (tmp_path / "schema").write_text(json.dumps(schema), encoding="utf-8-sig")
    result = generate("-p", QUESTION, "-n", 40, "--json-schema", tmp_path / "schema")
    oracle("jsonschema").validate(json.loads(result["text"]), schema)


def test_perplexity_matches_transformers_in_one_window_and_in_several(folder, tokenizer):
    torch = oracle("torch")
    model = oracle("transformers").AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    text = "The river rose in the night, and by morning the lower fields were under water."
    ids = torch.tensor(tokenizer.encode(text))

    for window in [64, 7]:
        with torch.no_grad():
            logits = torch.cat([model(part[None]).logits[0] for part in ids[:-1].split(window)])
        expected = torch.nn.functional.cross_entropy(logits, ids[1:]).exp().item()
        result = trivet_json("perplexity", folder, "-p", text, "--kv", "f32", "-c", window)
        assert result["perplexity"] == pytest.approx(expected, rel=1e-4)


def test_bench_needs_no_tokenizer(folder, tmp_path):
    for name in ["config.json", "model.safetensors"]:
        (tmp_path / name).symlink_to(folder / name)

    result = trivet_json("bench", tmp_path, "-p", 4, "-n", 2, "-d", 3, "-r", 1, "--candidates", 2)
    assert result["prefill_tokens_per_second"] > 0 and result["decode_tokens_per_second"] > 0


def test_a_profile_counts_what_attention_saw_above_a_saved_depth(folder, tmp_path):
    config = json.loads((folder / "config.json").read_text())
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    arguments = ["bench", folder, "-p", 4, "-n", 2, "-d", 9, "-r", 1, "--profile"]
    arguments += ["--warm-up", 1, "--depth-file", tmp_path / "depth"]

    for _ in ("saving", "restoring"):
        result = trivet_json(*arguments)
        rows = {row["kernel"]: row for row in result["decode_profile"]}
        attention = rows["paged_attention"]
        assert attention["calls"] == layers
        assert sum(row["share"] for row in rows.values()) == pytest.approx(1, abs=1e-3)

        # The three steps see 10, 11 and 12 positions, in two products each.
        operations = attention["gop_per_second"] * attention["ms"] * 1e6
        assert operations == pytest.approx(4 * 11 * width * layers, rel=1e-3)
        assert (tmp_path / "depth").exists()
    assert "paged_attention" in trivet(*arguments).stdout


def test_inspect_agrees_with_the_config(folder):
    config = json.loads((folder / "config.json").read_text())
    result = trivet_json("inspect", folder, "--quant", "q8_0")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    kv_size = 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size

    assert result["vocabulary_size"] == config["vocab_size"]
    assert result["kv_bytes_per_token"] == 2 * kv_size
    assert [segment["device"] for segment in result["segments"]] == ["cpu"]
