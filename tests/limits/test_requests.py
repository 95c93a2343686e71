"""The limits on a request's counts and sizes, and on a context. Those on connections and on time
are in tests/apps/test_server_http.py."""

import json

import plain_models
import pytest
from harness import trivet, trivet_json
from served import TOOL_TEMPLATE, assert_error, serving

HELLO = {"role": "user", "content": "Hi"}


def language_model(folder, positions):
    plain_models.language_model(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": positions}))
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its template shows only the last message and no tool, so that prompts stay short."""
    root = tmp_path_factory.mktemp("models")
    model = language_model(root / "llama", 1024)
    shortened = "{% set messages, tools = messages[-1:], tools and [0] %}"
    (model / "chat_template.jinja").write_text(shortened + TOOL_TEMPLATE)
    with serving(model, plain_models.encoder(root / "bert"), "-t", 1) as running:
        yield running


def tools(count):
    listed = [{"type": "function", "function": {"name": f"f{i}"}} for i in range(count)]
    return {"tools": listed, "tool_choice": "required"}


def schema(size):
    value = {"const": "a" * (size - len('{"const":""}'))}
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": value}}}


@pytest.mark.parametrize(
    ("fields", "most"),
    [
        (lambda count: {"n": count}, 128),
        (lambda count: {"messages": [HELLO] * count}, 10000),
        (tools, 256),
        (schema, 128 << 10),
        (lambda count: {"stop": ["a"] * count}, 16),
        (lambda size: {"stop": "a" * size}, 256),
        (lambda count: {"logprobs": True, "top_logprobs": count}, 20),
        (lambda count: {"input": ["."] * count}, 2048),
        (lambda size: {"input": "a" * size}, 1 << 20),
    ],
)
def test_a_request_at_a_limit_is_answered_and_one_past_it_is_told_the_limit(server, fields, most):
    def ask(count):
        if "input" in fields(1):
            return server.call("/v1/embeddings", {"model": "bert"} | fields(count))
        chat = {"model": "llama", "messages": [HELLO], "max_tokens": 1}
        return server.call("/v1/chat/completions", chat | fields(count))

    inside, past = ask(most), ask(most + 1)
    assert inside.status == 200, inside.text
    assert_error(past, 400, past.json["error"]["param"], str(most))


def test_the_longest_context_costs_nothing_until_it_is_used(tmp_path):
    ask = ["generate", language_model(tmp_path, 1 << 30), "-p", "a", "-n", 2, "-c"]
    assert trivet_json(*ask, 1 << 24)["tokens"] == trivet_json(*ask, 64)["tokens"]
    assert "limit is 16777216" in trivet(*ask, (1 << 24) + 1, status=1).stderr
