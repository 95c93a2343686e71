"""A `trivet serve` of the test's own, on a free port of loopback."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time

from harness import BUILD, oracle

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = 300  # Seconds, after which a test fails in place of hanging.

# Before a command, this has it killed when its parent ends, even one that is killed itself.
TIED = ["setpriv", "--pdeathsig", "KILL"]

# ChatML with tools and reasoning, in the format of the Qwen family.
TOOL_TEMPLATE = """\
{% if tools %}
<|im_start|>system
Functions:
{% for tool in tools %}
{{ tool | tojson }}
{% endfor %}
Call them in <tool_call></tool_call> tags.<|im_end|>
{% endif %}
{% for message in messages %}
{% if message.role == "tool" %}
<|im_start|>user
<tool_response>
{{ message.content }}
</tool_response><|im_end|>
{% else %}
<|im_start|>{{ message.role }}
{{ message.content }}{% for call in message.tool_calls %}
{{ "" if loop.first else "\\n" }}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endif %}
{% endfor %}
<|im_start|>assistant
{% if enable_thinking %}<think>
{% endif %}"""


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.01)
    return result


class Server:
    def __init__(self, process, log):
        self.process = process
        self.log = lambda: os.pread(log.fileno(), 1 << 20, 0).decode()
        wait_until(lambda: "listening on" in self.log() or process.poll() is not None)
        assert process.poll() is None, self.log()
        self.url = self.log().split("listening on ")[1].split()[0]
        self.port = int(self.url.rsplit(":", 1)[1])

    def client(self, api_key="none"):
        """The official client, made to check each answer against its own types."""
        return oracle("openai").OpenAI(
            base_url=f"{self.url}/v1",
            api_key=api_key,
            max_retries=0,
            timeout=PATIENCE,
            _strict_response_validation=True,
        )

    def begin(self, path, body=None, method=None, headers=None):
        """Sends a request, and gives its connection."""
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body) if isinstance(body, dict) else body
        link.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return link

    def call(self, *arguments, **options):
        return answer_of(self.begin(*arguments, **options))

    def connect(self, data=b"", receive_buffer=None):
        link = socket.socket()
        if receive_buffer:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        link.settimeout(PATIENCE)
        link.connect(("127.0.0.1", self.port))
        link.sendall(data)
        return link

    def metric(self, name, **labels):
        """The sum of the samples that match, as Prometheus's own parser reads them."""
        parse = oracle("prometheus_client.parser").text_string_to_metric_families
        return sum(
            sample.value
            for family in parse(self.call("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def answer_of(link):
    """The response on a socket or a connection, with its `text` and any `json`."""
    with contextlib.closing(link):
        if isinstance(link, socket.socket):
            response = http.client.HTTPResponse(link)
            response.begin()
        else:
            response = link.getresponse()
        response.text = response.read().decode()
    is_json = response.text and response.headers["Content-Type"] == "application/json"
    response.json = json.loads(response.text) if is_json else None
    return response


def events_of(response):
    *events, last, rest = response.text.split("\n\n")
    assert (last, rest) == ("data: [DONE]", "")
    return [json.loads(event.removeprefix("data: ")) for event in events]


def raw_post(path, body):
    data = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
    return (head + data).encode()


def assert_error(response, status, parameter=None, text=""):
    assert response.status == status, response.text
    error = response.json["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert error["param"] == parameter and text in error["message"], error


@contextlib.contextmanager
def serving(*arguments, env=None):
    """The server must also end well, which is where a sanitizer reports."""
    command = [BUILD / "trivet", "serve", *map(str, arguments), "--port", "0", "--offline"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*TIED, *command], stderr=log, env={**os.environ, **(env or {})})
        try:
            server = Server(process, log)
            yield server
            process.terminate()
            assert process.wait(PATIENCE) == 0, server.log()
        finally:
            process.kill()
            process.wait()


def endless_model(folder, context=1 << 16):
    """A tiny random model with a token for each byte, which never stops by itself."""
    import checkpoints

    model = checkpoints.random_model("llama", max_position_embeddings=context)
    checkpoints.save_folder(model, folder)
    (folder / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    return folder


def scripted_model(folder, pieces, control_tokens=()):
    """A model that answers with these tokens, which all differ, wherever it is made to begin."""
    import checkpoints
    from checkpoints import VOCABULARY, tokenizers, torch

    size = len(VOCABULARY) + len(pieces)
    end = len(VOCABULARY) - 1
    changes = {"vocab_size": size, "eos_token_id": end, "tie_word_embeddings": False}
    model = checkpoints.random_model("llama", max_position_embeddings=4096, **changes)
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            tensor.fill_("norm" in name)

        # Each piece has a dimension of its own, and all other tokens share the first.
        for token in range(size):
            model.model.embed_tokens.weight[token, max(token - end, 0)] = 1
        for place, token in enumerate([*range(end + 1, size), end]):
            model.lm_head.weight[token, place] = 10

    checkpoints.save_folder(model, folder)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    for piece in pieces:
        tokenizer.add_tokens([tokenizers.AddedToken(piece, special=piece in control_tokens)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    return folder
