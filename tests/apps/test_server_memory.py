"""Each allocation that a request causes is refused in turn. The request fails, and no other."""

import contextlib
import itertools
import json
import mmap

from faults import LIBRARY
from harness import hub_model
from served import assert_error, events_of, scripted_model, serving

CALL = ["<tool_call>", '{"name": "f", ', '"arguments": {"a"', ": 1}}", "</tool_call>"]
PARAMETERS = {"$defs": {"n": {"type": "integer"}}, "properties": {"a": {"$ref": "#/$defs/n"}}}
EARLIER_CALL = {"id": "1", "function": {"name": "f", "arguments": '{"a": 2}'}}
CHAT = {
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hello"}], "name": "x"},
        {"role": "assistant", "tool_calls": [EARLIER_CALL]},
        {"role": "tool", "content": "3"},
    ],
    "tools": [
        {"type": "function", "function": {"name": "f", "strict": True, "parameters": PARAMETERS}}
    ],
    "logprobs": True,
    "temperature": 0,
}
TEXT = {
    "prompt": ["Hi", [1, 2]],
    "echo": True,
    "logprobs": 1,
    "max_tokens": 2,
    "stop": ["x", "yy"],
    "logit_bias": {"5": -1},
    "temperature": 0,
    "user": "so that the body is large" * 1000,
}


@contextlib.contextmanager
def hindered(model, folder):
    path = folder / "countdown"
    path.write_bytes(bytes(8))
    with open(path, "r+b") as file:
        countdown = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
    with serving(
        model, "-t", 1, env={"LD_PRELOAD": str(LIBRARY), "COUNTDOWN": str(path)}
    ) as server:
        yield server, countdown


def essence(value):
    """Without what differs between two answers to one request."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    if isinstance(value, dict):
        varying = {"id", "created", "prompt_tokens_details"}
        return {key: essence(item) for key, item in value.items() if key not in varying}
    return value


def check_each_refusal(server, countdown, path, body):
    def answer_in(response):
        return essence(response.json or events_of(response))

    server.call(path, body)  # It leaves plans and a cached prompt.
    first = server.call(path, body)
    assert first.status == 200, first.text
    expected = answer_in(first)

    failures = 0
    for number in itertools.count(1):
        countdown[0] = number
        response = server.call(path, body)
        was_refused, countdown[0] = countdown[0] <= 0, 0

        if response.status != 200:
            assert_error(response, 503, text="memory")
        elif '{"error"' in response.text:
            *events, last = [json.loads(event[6:]) for event in response.text.split("\n\n")[:-1]]
            assert "memory" in last["error"]["message"]
            assert essence(events) == expected[: len(events)]
        else:
            assert answer_in(response) == expected
            if not was_refused:
                break
            continue
        failures += 1
        assert was_refused
    assert failures > 10


def test_completions(tmp_path):
    model = scripted_model(tmp_path / "model", CALL)
    with hindered(model, tmp_path) as (server, countdown):
        reply = server.call("/v1/chat/completions", CHAT).json["choices"][0]
        assert reply["finish_reason"] == "tool_calls"
        for path, body in [("/v1/chat/completions", CHAT), ("/v1/completions", TEXT)]:
            check_each_refusal(server, countdown, path, body)
            check_each_refusal(server, countdown, path, body | {"stream": True})


def test_embeddings(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = hub_model(name, ["*.json", "model.safetensors"], ignored="onnx/*")
    with hindered(model, tmp_path) as (server, countdown):
        body = {"input": ["a", "b"], "encoding_format": "base64"}
        check_each_refusal(server, countdown, "/v1/embeddings", body)
