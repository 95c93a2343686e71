"""The server under its limits and under clients that misbehave, with a tiny model."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, FULL, ROOT, trivet
from served import (
    answer_of,
    assert_error,
    endless_model,
    events_of,
    raw_post,
    scripted_model,
    serving,
    wait_until,
)

TEXT = "/v1/completions"
SHORT = {"prompt": "Hello", "max_tokens": 8, "temperature": 0}
ENDLESS = {"prompt": "Hello", "max_tokens": 60000}

# Several megabytes, which no socket's buffers hold.
WORDY = {"prompt": "Hi", "max_tokens": 1000, "n": 4, "logprobs": 20, "seed": 1, "stream": True}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return endless_model(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="module")
def server(model):
    options = ["--max-body", 1, "--parallel", 1, "--queue", 2, "--allow-host", "models.example"]
    with serving(model, "-t", 1, *options, "--allow-origin", "https://app.example") as running:
        yield running


def wait_for(server, name, value):
    wait_until(lambda: server.metric(name) == value)


def texts_of(response):
    return [choice["text"] for choice in response.json["choices"]]


def test_foreign_hosts_and_origins_are_refused(server):
    for host in ["localhost:1", f"127.0.0.1:{server.port}", "[::1]:80", "Models.Example:443"]:
        assert server.call("/health", headers={"Host": host}).json == {"status": "ok"}
    for host in [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "192.0.2.1",
    ]:
        assert_error(server.call("/", headers={"Host": host}), 403, text="--allow-host")

    assert server.call(TEXT, SHORT, headers={"Origin": server.url}).status == 200
    for origin in ["null", "https://app.example.org", "http://app.example", "http://127.0.0.1:1"]:
        for method in ["POST", "OPTIONS"]:
            response = server.call(TEXT, SHORT, method, {"Origin": origin})
            assert_error(response, 403, text="--allow-origin")
            assert "Access-Control-Allow-Origin" not in response.headers


def test_an_allowed_origin_gets_cors_headers(server):
    origin = {"Origin": "https://app.example"}
    asked = {"Access-Control-Request-Headers": "authorization, x-stainless-os"}
    preflight = server.call(TEXT, method="OPTIONS", headers=origin | asked)
    assert preflight.status == 204 and "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-os"
    for body in [SHORT, SHORT | {"stream": True}, {}]:
        headers = server.call(TEXT, body, headers=origin).headers
        assert headers["Access-Control-Allow-Origin"] == "https://app.example"


@pytest.mark.parametrize(
    ("options", "variable"), [([], "sesame"), (["--api-key", "sesame"], "other")]
)
def test_the_key_guards_all_but_the_page_and_health(model, options, variable):
    with serving(model, *options, env={"TRIVET_API_KEY": variable}) as running:
        for key in ["", "Bearer ", "Bearer sesam", "Bearer sesame2", "Bearer other", "sesame"]:
            assert_error(running.call(TEXT, SHORT, headers={"Authorization": key}), 401)
        statuses = [
            running.call(path).status for path in ["/metrics", "/v1/models", "/health", "/"]
        ]
        assert statuses == [401, 401, 200, 200]
        assert running.client("sesame").models.list().data


def test_bad_requests_get_errors_in_json(server):
    assert_error(server.call("/v1/nothing"), 404)
    assert_error(server.call(TEXT), 405, text="takes POST")
    assert_error(server.call(TEXT, "[]"), 400, text="expected a JSON object")
    for body in [b"", b"{", b'{"prompt": "a"} x', b"\0", b"[" * 100000]:
        assert_error(server.call(TEXT, body), 400, text="not valid JSON")
    assert server.call(TEXT, b'{"prompt": "\xff"}').status == 400

    assert_error(answer_of(server.connect(b"hello\r\n\r\n")), 400, text="not valid HTTP")
    assert_error(server.call("/health", headers={"X-Long": "a" * 40000}), 400, text="headers")


def test_a_large_body_is_refused_before_it_has_come(server):
    head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
    chunked = head + b"Transfer-Encoding: chunked\r\n\r\n"
    for data in [
        head + b"Content-Length: 1048577\r\n\r\n",
        head + b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n",
        chunked + b"100001\r\n",
        chunked + b"1" * 1200000,
    ]:
        assert_error(answer_of(server.connect(data)), 413, text="1048576 bytes")
    assert_error(server.call(TEXT, b" " * (20 << 20)), 413)
    assert server.call(TEXT, json.dumps(SHORT).ljust(1 << 20)).status == 200


def test_large_bodies_together_are_bounded_and_keep_no_small_one_out(model):
    request = raw_post(TEXT, ENDLESS | {"user": "a" * 1040000})
    with serving(model, "-t", 1, "--max-body", 1) as running, contextlib.ExitStack() as links:
        for _ in range(40):
            links.enter_context(running.connect(request[:-1]))
        wait_until(lambda: running.metric("trivet_requests_total", status="429") >= 40 - 33)
        assert running.call(TEXT, SHORT).status == 200
        links.close()

        for count in range(32):
            links.enter_context(running.connect(request))
            wait_for(running, "trivet_requests_in_progress", count + 1)
        assert_error(answer_of(running.connect(request)), 429, text="queue is full")
        links.enter_context(running.connect(raw_post(TEXT, ENDLESS)))
        wait_for(running, "trivet_requests_in_progress", 33)


def test_a_small_request_cannot_make_the_server_hold_much(tmp_path):
    word = "x" * 50000
    with serving(scripted_model(tmp_path, [word]), "-t", 1, "--max-body", 1) as running:
        token = json.loads((tmp_path / "config.json").read_text())["vocab_size"] - 1
        echo = {"prompt": [token] * 160, "echo": True, "max_tokens": 0}
        assert texts_of(running.call(TEXT, echo)) == [word * 160]
        for changes in [{"n": 2}, {"prompt": [token] * 170}, {"prompt": [[token] * 90] * 2}]:
            assert_error(running.call(TEXT, echo | changes), 400, "prompt", "over 8 MiB")

        wordy = {"prompt": "a", "max_tokens": 2000, "logit_bias": {token: 100}, "ignore_eos": True}
        assert_error(running.call(TEXT, wordy), 400, text="over 64 MiB")

        # Five such answers, of 8 MB each, may wait for their readers. The metrics take one more.
        answered = running.metric("trivet_requests_total", route=TEXT)
        links = [running.connect(raw_post(TEXT, echo), receive_buffer=4096) for _ in range(8)]
        wait_until(lambda: running.metric("trivet_requests_total", route=TEXT) == answered + 8)
        assert running.metric("trivet_connections") == 5 + 1
        for link in links:
            link.close()


def test_a_client_that_only_sends_is_dropped(server):
    requests = b"GET / HTTP/1.1\r\n\r\n" * 50000
    with server.connect(receive_buffer=4096) as link, pytest.raises(ConnectionError):
        for _ in range(100):
            link.sendall(requests)


def test_a_tool_that_is_allowed_twice_is_described_once(server):
    tool = {"type": "function", "function": {"name": "clock"}}

    def prompt_tokens(count):
        choice = {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [tool] * count},
        }
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        answer = server.call(
            "/v1/chat/completions", body | {"tools": [tool], "tool_choice": choice}
        )
        return answer.json["usage"]["prompt_tokens"]

    assert prompt_tokens(3) == prompt_tokens(1)


def test_other_manners_of_http_are_understood(server):
    data = json.dumps(SHORT).encode()
    expected = texts_of(server.call(TEXT, SHORT))
    assert texts_of(server.call(TEXT, iter([data[:9], data[9:]]))) == expected
    assert server.call("/health", method="HEAD").status == 200

    request = raw_post(TEXT, SHORT).replace(b"\r\n\r\n", b"\r\nExpect: 100-continue\r\n\r\n")
    link = server.connect(request[: -len(data)])
    assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    link.sendall(data)
    assert texts_of(answer_of(link)) == expected

    old = raw_post(TEXT, SHORT | {"stream": True}).replace(b"1.1", b"1.0\r\nConnection: keep-alive")
    events = events_of(answer_of(server.connect(old)))
    assert ["".join(event["choices"][0]["text"] for event in events)] == expected

    last = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    with server.connect(2 * raw_post(TEXT, SHORT) + last) as link:
        assert link.makefile("rb").read().count(b"HTTP/1.1 200 OK") == 3


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_leaving_cancels(server, stream):
    left = server.metric("trivet_requests_total", status="499")
    generated = server.metric("trivet_generated_tokens_total")
    links = [server.begin(TEXT, ENDLESS | {"stream": stream}) for _ in range(3)]
    wait_for(server, "trivet_requests_in_progress", 3)
    response = server.call(TEXT, SHORT)
    assert_error(response, 429, text="queue is full")
    assert response.headers["Retry-After"] == "1"

    for link in links:
        link.close()
    wait_for(server, "trivet_requests_in_progress", 0)
    assert server.metric("trivet_requests_total", status="499") == left + 3
    assert server.metric("trivet_generated_tokens_total") - generated < ENDLESS["max_tokens"]


def test_a_slow_reader_is_paused_holds_up_nobody_and_loses_nothing(server):
    link = server.connect(raw_post(TEXT, WORDY), receive_buffer=1 << 16)
    wait_for(server, "trivet_prompts_paused", 1)
    expected = texts_of(server.call(TEXT, WORDY | {"stream": False, "logprobs": None}))
    assert server.metric("trivet_prompts_paused") == 1

    texts = [""] * 4
    for event in events_of(answer_of(link)):
        texts[event["choices"][0]["index"]] += event["choices"][0]["text"]
    assert texts == expected


def test_clients_that_keep_the_server_waiting_are_dropped(model):
    with serving(model, "-t", 1, "--idle-timeout", 1) as running:
        patient = running.begin(TEXT, ENDLESS)
        silent = running.connect()
        deaf = running.connect(raw_post(TEXT, WORDY), receive_buffer=4096)
        dripping = running.connect(b"GET /health HTTP/1.1\r\nX: ")

        def has_timed_out():
            dripping.sendall(b"a")
            return running.metric("trivet_requests_total", status="408")

        wait_until(has_timed_out)
        assert_error(answer_of(dripping), 408)
        assert silent.recv(1) == b""
        wait_until(lambda: running.metric("trivet_requests_total", status="499") == 1)
        assert running.metric("trivet_requests_in_progress") == 1
        for link in (patient, silent, deaf):
            link.close()


def test_an_idle_connection_makes_way_and_busy_ones_do_not(model):
    with serving(model, "-t", 1, "--max-connections", 2) as running:
        idle = [running.connect() for _ in range(2)]
        assert running.call("/health").status == 200 and idle[0].recv(1) == b""

        busy = []
        for _ in range(2):
            link = running.begin(TEXT, ENDLESS | {"stream": True})
            busy += [link.getresponse(), link]
        assert_error(running.call("/health"), 429, text="all 2 connections")
        for link in idle + busy:
            link.close()


def test_a_full_kv_cache_delays_answers_and_changes_none(model, server):
    bodies = [
        {"prompt": f"{i}" * 300, "max_tokens": 900, "seed": i, "n": 1 + i % 2} for i in range(4)
    ]
    expected = [texts_of(server.call(TEXT, body)) for body in bodies]
    with serving(model, "-t", 1, "--kv-limit", 1) as running:
        links = [running.begin(TEXT, body) for body in bodies]
        too_long = running.begin(TEXT, {"prompt": "a" * 5000})
        assert [texts_of(answer_of(link)) for link in links] == expected
        assert_error(answer_of(too_long), 503, text="KV cache is full")
        assert running.metric("trivet_preemptions_total") > 0

        last = running.call(TEXT, ENDLESS | {"stream": True}).text.split("data: ")[-1]
        assert "KV cache is full" in json.loads(last)["error"]["message"]


def test_requests_that_come_together_compute_a_shared_start_once(model):
    with serving(model, "-t", 1) as running:
        links = [running.begin(TEXT, SHORT | {"prompt": "ab" * 1000 + str(i)}) for i in range(4)]
        usages = [answer_of(link).json["usage"] for link in links]
        cached = sorted(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
        assert cached[0] == 0 and cached[1] > 2000 - 64


def test_a_long_prompt_and_another_model_hold_up_no_short_request(model):
    with serving(model, model, "-t", 1, "--alias", "a", "--alias", "b") as running:
        link = running.begin(TEXT, {"model": "a", "prompt": "a" * 60000})
        wait_for(running, "trivet_prompts_running", 1)
        for name in "ab":
            assert running.call(TEXT, SHORT | {"model": name}).json["model"] == name
        assert running.metric("trivet_generated_tokens_total") == 2 * SHORT["max_tokens"]
        link.close()


def test_sigterm_lets_answers_finish_and_a_second_one_does_not(model):
    with serving(model, "-t", 1) as running:
        links = [running.connect(raw_post(TEXT, WORDY), receive_buffer=1 << 16) for _ in range(2)]
        idle = running.connect()
        wait_for(running, "trivet_prompts_paused", 2)
        running.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "finishing 2 requests" in running.log())

        idle.sendall(raw_post(TEXT, SHORT))
        assert_error(answer_of(idle), 503, text="stopping")
        assert events_of(answer_of(links[0]))[-1]["choices"][0]["finish_reason"] == "length"
        assert running.process.poll() is None
    links[1].close()

    with serving(model, "-t", 1) as running:
        link = running.begin(TEXT, SHORT | {"max_tokens": 2000})
        wait_until(lambda: running.metric("trivet_prompt_tokens_total"))
        running.process.send_signal(signal.SIGTERM)
        assert answer_of(link).json["usage"]["completion_tokens"] == 2000
        running.process.wait()


def test_an_idle_server_sleeps(model):
    with serving(model, "-t", 2) as running:
        running.call(TEXT, SHORT)
        threads = list(Path(f"/proc/{running.process.pid}/task").iterdir())
        samples = []

        def has_been_still():
            samples.append([(thread / "schedstat").read_text() for thread in threads])
            return samples[-30:] == samples[-1:] * 30

        wait_until(has_been_still)


def test_a_server_that_cannot_start_says_why(model, server, tmp_path):
    assert (
        "Address already in use" in trivet("serve", model, "--port", server.port, status=1).stderr
    )
    assert "two models are named" in trivet("serve", model, model, status=2).stderr
    (tmp_path / "bad.jinja").write_text("{% if %}")
    assert "line 1" in trivet("serve", model, "--template", tmp_path / "bad.jinja", status=1).stderr


def test_mixed_load_is_answered_rightly_and_leaves_nothing_behind(model):
    count = 2000 if FULL else 300
    command = [sys.executable, ROOT / "bench/server_load.py", model, "--build", BUILD]
    result = subprocess.run([*command, "--requests", str(count)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert sum(json.loads(result.stdout)["requests"].values()) == count
