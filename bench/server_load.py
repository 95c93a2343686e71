"""Starts a server on loopback, and sends it a mix of good, abandoned, unread and broken requests.

    bench/server_load.py MODEL [EMBEDDING_MODEL]

It fails if a good request gets another answer than it got alone, if a broken one gets no error, or
if a request or a connection is left over. It prints the resident memory after each fifth of the
requests, and how long the good ones took.
"""

import argparse
import collections
import contextlib
import json
import random
import socket
import statistics
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from server import PATIENCE, request, serving

CHAT = "/v1/chat/completions"
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {}}}}}
VARIANTS: list[dict[str, Any]] = [
    {},
    {"stream": True},
    {"n": 2, "logprobs": True, "top_logprobs": 2},
    {"response_format": {"type": "json_object"}, "stream": True},
    {"tools": [TOOL], "tool_choice": "required"},
    {"stop": ["e"], "logit_bias": {"65": 2}, "presence_penalty": 1},
]
ODD_VALUES: list[Any] = [
    None,
    True,
    -1,
    1e300,
    "",
    "\0",
    [],
    [[]],
    [None],
    {},
    {"type": "function"},
]


def good_body(number: int) -> dict[str, Any]:
    messages = [{"role": "user", "content": f"Count to {number}. " * (1 + number % 5)}]
    return {"messages": messages, "max_tokens": 8, "seed": number} | VARIANTS[
        number % len(VARIANTS)
    ]


def essence(text: str) -> list[Any]:
    """The choices of an answer or of a stream, without the ids of calls."""

    def without_id(members: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in members.items() if key != "id"}

    parts = text.split("data: ")[1:-1] if text.startswith("data: ") else [text]
    return [json.loads(part, object_hook=without_id)["choices"] for part in parts]


def spoil(value: Any, chance: random.Random) -> Any:
    """The value, with one part of it replaced."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.2:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy: Any = value.copy()
    copy[key] = spoil(copy[key], chance)
    return copy


def expect(condition: bool, what: object) -> None:
    if not condition:
        raise SystemExit(f"unexpected: {what}")


class Load:
    def __init__(self, port: int, embeds: bool) -> None:
        self.port = port
        self.alone = [essence(request(port, CHAT, good_body(i))[1]) for i in range(48)]
        self.embedding = request(port, "/v1/embeddings", {"input": ["a", "b c"]})
        self.seconds: list[float] = []
        self.unread: list[socket.socket] = []
        self.kinds = [self.good] * 4 + [self.leave, self.leave, self.stall, self.break_json]
        self.kinds += [self.break_value, self.break_http] + [self.embed] * embeds

    def send(self, body: dict[str, Any], share: float = 1) -> socket.socket:
        data = json.dumps(body)
        whole = f"POST {CHAT} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()
        link = socket.socket()
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.settimeout(PATIENCE)
        link.connect(("127.0.0.1", self.port))
        link.sendall(whole[: round(share * len(whole))])
        return link

    def good(self, chance: random.Random) -> None:
        number = chance.randrange(len(self.alone))
        start = time.perf_counter()
        status, text = request(self.port, CHAT, good_body(number))
        self.seconds.append(time.perf_counter() - start)
        expect(status == 200 and essence(text) == self.alone[number], text)

    def embed(self, chance: random.Random) -> None:
        answer = request(self.port, "/v1/embeddings", {"input": ["a", "b c"]})
        expect(answer == self.embedding, answer)

    def leave(self, chance: random.Random) -> None:
        """In the middle of the request, right after it, or in the middle of the answer."""
        streams = chance.random() < 0.5
        share = chance.choice([chance.random(), 1, 1])
        body = good_body(chance.randrange(1000)) | {"max_tokens": 1000, "stream": streams}
        with self.send(body, share) as link:
            if streams and share == 1 and chance.random() < 0.7:
                link.recv(1000)
            if chance.random() < 0.5:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def stall(self, chance: random.Random) -> None:
        """Asks for much and reads none of it. Eight such clients stay at a time."""
        body = good_body(6 * chance.randrange(100)) | {"max_tokens": 1000, "ignore_eos": True}
        self.unread.append(self.send(body | {"stream": True, "logprobs": True, "top_logprobs": 20}))
        if len(self.unread) > 8:
            self.unread.pop(0).close()

    def break_json(self, chance: random.Random) -> None:
        data = json.dumps(good_body(chance.randrange(100))).encode()
        bodies = [data[: chance.randrange(len(data))], chance.randbytes(200), b"[" * 1000]
        status, text = request(self.port, CHAT, chance.choice(bodies))
        expect(status == 400 and "message" in json.loads(text)["error"], text)

    def break_value(self, chance: random.Random) -> None:
        body = good_body(chance.randrange(100))
        del body["max_tokens"]
        body = spoil(body, chance)
        status, text = request(
            self.port, CHAT, body | {"max_tokens": 2} if isinstance(body, dict) else []
        )
        expect(status in (200, 400), text)

    def break_http(self, chance: random.Random) -> None:
        start = f"POST {CHAT} HTTP/1.1\r\n"
        heads = ["nonsense", start + "no colon", start + "Content-Length: 9999999999"]
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as link:
            link.sendall(f"{chance.choice(heads)}\r\n\r\n".encode())
            answer = link.makefile("rb").read()
        expect(answer[9:12] in (b"400", b"413") and b'{"error":' in answer, answer)

    def run_one(self, seed: int) -> str:
        chance = random.Random(seed)
        kind = chance.choice(self.kinds)
        kind(chance)
        return kind.__name__

    def metric(self, name: str) -> float:
        lines = request(self.port, "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def settle(self) -> float:
        """Waits until nothing is left over, and gives the resident megabytes."""
        while self.unread:
            self.unread.pop().close()
        end = time.monotonic() + PATIENCE
        while self.metric("trivet_requests_in_progress") or self.metric("trivet_connections") > 1:
            expect(time.monotonic() < end, "a request or a connection is left over")
            time.sleep(0.01)
        expect(self.metric("trivet_prompts_cached") <= 32, "the prefix cache is past its limit")
        return round(self.metric("process_resident_memory_bytes") / 1e6, 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--build", default="build/release")
    parser.add_argument("--threads", default="1")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=16)
    options = parser.parse_args()

    command = [f"{options.build}/trivet", "serve", *options.models, "-t", options.threads]
    counts: collections.Counter[str] = collections.Counter()
    memory = []
    with contextlib.ExitStack() as stack:
        load = Load(stack.enter_context(serving(command, None)), len(options.models) > 1)
        pool = stack.enter_context(ThreadPoolExecutor(options.clients))
        for fifth in range(5):
            counts.update(pool.map(load.run_one, range(fifth, options.requests, 5)))
            memory.append(load.settle())

    seconds = {"median": statistics.median(load.seconds), "longest": max(load.seconds)}
    print(json.dumps({"requests": counts, "resident_megabytes": memory, "good_seconds": seconds}))


if __name__ == "__main__":
    main()
