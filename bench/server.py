"""Times concurrent chat requests beside llama.cpp's llama-server, in turns.

    bench/server.py --peer PATH/llama-server MODEL.gguf

The figure is all generated tokens over the time from the first request to the last answer, so it
includes the prompts. The peer is first tried with each of its settings, and then keeps the fastest.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

TOPICS = ["rain", "foxes", "the moon", "tea", "old ships", "sleep", "volcanoes", "chess"]
PEER_SETTINGS = [f"-fa {fa} {kv}" for fa in ("on", "off") for kv in ("-kvu", "-no-kvu")]
PATIENCE = 300

rounds = itertools.count()


def request(port: int, path: str, body: Any = None) -> tuple[int, str]:
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    with contextlib.closing(link):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        link.request(
            "GET" if body is None else "POST", path, data, {"Content-Type": "application/json"}
        )
        response = link.getresponse()
        return response.status, response.read().decode()


def is_ready(port: int) -> bool:
    try:
        return request(port, "/health")[0] == 200
    except ConnectionError:
        return False


@contextlib.contextmanager
def serving(command: list[str], log: int | None = subprocess.DEVNULL) -> Iterator[int]:
    """Starts a server on a free port of loopback, and gives that."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]

    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process:
        try:
            while process.poll() is None and not is_ready(port):
                time.sleep(0.05)
            if process.poll() is None:
                yield port
        finally:
            process.terminate()
    if process.returncode != 0:
        raise SystemExit(f"exit status {process.returncode}: {' '.join(command)}")


def measure(port: int, clients: int, tokens: int) -> float:
    """Tokens a second. Each question is new, so only the template's start can be reused."""
    number = next(rounds)

    def ask(client: int) -> int:
        topic = TOPICS[client % len(TOPICS)]
        question = f"{number}.{client}: Write a long and detailed essay about {topic}."
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": tokens}
        body |= {"temperature": 0, "ignore_eos": True}
        status, text = request(port, "/v1/chat/completions", body)
        if status != 200:
            raise SystemExit(f"status {status}: {text}")
        return int(json.loads(text)["usage"]["completion_tokens"])

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        total = sum(pool.map(ask, range(clients)))
    if total != clients * tokens:
        raise SystemExit(f"expected {clients * tokens} tokens, found {total}")
    return total / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--peer", required=True, help="the path of a llama-server")
    parser.add_argument("--setting", action="append", help=f"default: {PEER_SETTINGS}")
    parser.add_argument("--build", default="build/release")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()

    ours = [f"{options.build}/trivet", "serve", options.model, "-t", options.threads]
    peer = [options.peer, "-m", options.model, "-t", options.threads]
    peer += ["-np", str(options.clients), "-c", str(options.clients * (options.tokens + 128))]

    def speed(port: int) -> float:
        return measure(port, options.clients, options.tokens)

    def try_setting(setting: str) -> float:
        with serving(peer + setting.split()) as port:
            measure(port, options.clients, 2)
            found = speed(port)
        print(f"peer with {setting}: {found:.1f} tokens/s", flush=True)
        return found

    settings = options.setting or PEER_SETTINGS
    best = max(settings, key=try_setting) if len(settings) > 1 else settings[0]
    with serving(ours) as own_port, serving(peer + best.split()) as peer_port:
        for port in (own_port, peer_port):
            measure(port, options.clients, 2)
        pairs = [(speed(own_port), speed(peer_port)) for _ in range(options.pairs)]

    ratios = [mine / theirs for mine, theirs in pairs]
    mine, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(
        f"{options.clients} clients: {mine:.1f} tokens/s, peer {theirs:.1f} ({best}): "
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
