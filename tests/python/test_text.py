"""Tokenizers, language models and encoders, against the command and `tokenizers`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import hub_model, oracle, trivet_json
from mock_hub import REPOSITORY, MockHub
from python_package import tv

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
TEXTS = ["Paris is the capital of France.", "Bananas are yellow.", "naïve 🙂"]


@pytest.fixture(scope="module")
def folder():
    return hub_model(CHAT_MODEL)


@pytest.fixture(scope="module")
def model(folder):
    return tv.LanguageModel(folder, quant="q8_0")


def test_the_tokenizer_agrees_with_tokenizers(folder):
    expected = oracle("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    found = tv.Tokenizer(folder)
    assert found.vocabulary_size == expected.get_vocab_size()
    for text in ["", "a\0b 🙂<|im_end|>", "#" * 500]:
        ids = expected.encode(text).ids
        assert found.encode(text) == ids and found.decode(np.array(ids, int)) == text
        assert found.decode(ids, control_tokens=False) == expected.decode(ids)
    assert len(found.encode("<|im_end|>", control_tokens=False)) > 1
    with pytest.raises(tv.OutOfRangeError):
        found.decode([10**6])


def test_answers_are_those_of_the_command(folder, model):
    sampled = {"temperature": 0.9, "seed": 7, "top_k": 30, "repetition_penalty": 1.2}
    flags = ["--temp", 0.9, "--seed", 7, "--top-k", 30, "--repeat-penalty", 1.2]
    start = "Write a story about"
    for answer, options in [
        (model.chat(start, max_tokens=10, **sampled), flags),
        (model.generate(start, max_tokens=10, temperature=0, top_p=None), ["--raw", "--temp", 0]),
    ]:
        expected = trivet_json(
            "generate", folder, "--quant", "q8_0", "-p", start, "-n", 10, *options
        )
        pieces = list(answer)
        assert len(pieces) > 1 and "".join(pieces) == answer.text() == expected["text"]
        for name in "tokens", "prompt_tokens", "finish_reason":
            assert getattr(answer, name) == expected[name]


def test_a_second_turn_reuses_the_first(model):
    messages = [{"role": "user", "content": QUESTION}]
    first = model.chat(messages, temperature=0, stop=".")
    assert "Paris" in first.text() and "." not in first.text() and first.finish_reason == "stop"

    messages += [
        {"role": "assistant", "content": first.text()},
        {"role": "user", "content": "And?"},
    ]
    with model.chat(messages) as second:
        next(second)
    assert second.reused_tokens >= len(first.prompt_tokens)
    assert (second.finish_reason, list(second)) == ("cancelled", [])


def test_a_schema_and_a_template_are_followed(model):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    answer = model.chat("Is it?", json_schema=schema | {"additionalProperties": False}, seed=1)
    assert json.loads(answer.text()) in ({"ok": True}, {"ok": False})

    answer = model.chat("b", template="{{ x }} {{ messages[0].content }}", variables={"x": "a"})
    assert model.tokenizer.decode(answer.prompt_tokens) == "a b"


def test_threads_and_drafts_change_no_answer(folder, model):
    def continuation(text, using=model):
        return using.generate(text, max_tokens=5, seed=3, temperature=1).text()

    alone = [continuation(text) for text in TEXTS]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(continuation, TEXTS)) == alone
    for draft in "ngram", model:
        assert (
            continuation(TEXTS[0], tv.LanguageModel(folder, quant="q8_0", draft=draft)) == alone[0]
        )


def test_mistakes_raise_at_once(model):
    for call, error, message in [
        (lambda: model.generate("a", temprature=1), TypeError, "temprature"),
        (lambda: model.generate("a", max_tokens=-1), ValueError, "-1"),
        (lambda: model.generate("a", top_p=7), tv.InvalidArgumentError, "top.p"),
        (lambda: model.generate(b"a"), TypeError, "not bytes"),
        (lambda: model.chat({"role": "user", "content": "a"}), TypeError, "list of messages"),
        (lambda: model.generate([]), ValueError, "empty"),
        (lambda: model.generate([1] * 9000), tv.OutOfRangeError, "8192"),
        (
            lambda: model.chat("a", template="{{ raise_exception('no') }}"),
            tv.CheckFailedError,
            "no",
        ),
        (lambda: tv.LanguageModel("absent.gguf"), FileNotFoundError, "absent.gguf"),
        (lambda: tv.LanguageModel(".", quant="q9"), ValueError, "q9"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_an_id_is_downloaded_once_and_only_as_far_as_needed(folder, tmp_path, monkeypatch):
    files = {"tokenizer.json": (folder / "tokenizer.json").read_bytes(), "config.json": b"{}"}
    hub = MockHub(files | {"model.safetensors": b"weights"})
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", hub.address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        assert tv.Tokenizer(REPOSITORY).encode("Hi") == tv.Tokenizer(folder).encode("Hi")
        asked = len(hub.requests)
        tv.Tokenizer(REPOSITORY)
        assert len(hub.requests) == asked and not list(tmp_path.rglob("*.safetensors"))
        with pytest.raises(tv.NotFoundError, match="org/other"):
            tv.LanguageModel("org/other")
    finally:
        hub.close()


def test_encoders_give_what_the_command_gives(tmp_path):
    lines = tmp_path / "lines.txt"
    lines.write_text("\n".join(TEXTS), encoding="utf-8")

    name = "sentence-transformers/all-MiniLM-L6-v2"
    expected = np.float32(trivet_json("embed", name, "-f", lines)["embeddings"])
    embedder = tv.Encoder(name)
    np.testing.assert_array_equal(embedder.embed(TEXTS), expected, strict=True)
    np.testing.assert_array_equal(embedder.embed("are yellow.", prompt="Bananas "), expected[1])
    assert embedder.embed([]).shape == (0, embedder.embedding_size)
    with pytest.raises(tv.OutOfRangeError, match=str(embedder.max_tokens)):
        embedder.embed("word " * 999, truncate=False)

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    expected = np.float32(trivet_json("rerank", name, "-q", QUESTION, "-f", lines)["scores"])
    reranker = tv.Encoder(name)
    np.testing.assert_array_equal(reranker.rerank(QUESTION, TEXTS), expected, strict=True)
    with pytest.raises(tv.UnsupportedError):
        reranker.embed(TEXTS)
