"""`trivet chat`, through a pseudo-terminal and through a pipe."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import time

import pytest
from harness import BUILD, ROOT, hub_model, trivet, trivet_json

CTRL_A, CTRL_C, CTRL_D, UP = "\x01", "\x03", "\x04", "\x1b[A"


@pytest.fixture(scope="module")
def model():
    return [str(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")), "--quant", "q8_0"]


class Terminal:
    def __init__(self, arguments):
        self.process, self.descriptor = pty.fork()
        if self.process == 0:
            environment = {**os.environ, "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull}
            os.execve(BUILD / "trivet", ["trivet", "chat", *map(str, arguments)], environment)
        self.unread = b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def read(self, seconds):
        ready = select.select([self.descriptor], [], [], seconds)[0]
        self.unread += os.read(self.descriptor, 65536) if ready else b""
        return bool(ready)

    def expect(self, text):
        """Gives what was shown before the text."""
        while text.encode() not in self.unread:
            assert self.read(120), self.unread
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def enter(self, keys):
        self.type(keys + "\r")
        return self.expect("\n> ")

    def wait_until_reading(self):
        """Until the program sleeps in its read, so that a signal finds it there."""
        while True:
            with open(f"/proc/{self.process}/stat") as stat:
                if stat.read().rsplit(")", 1)[1].split()[0] == "S":
                    return
            time.sleep(0.01)

    def messages(self, path):
        self.enter(f"/save {path}")
        return [message["content"] for message in json.loads(path.read_text())["messages"]]

    def leave(self):
        self.type(CTRL_D)
        process, self.process = self.process, None
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


@contextlib.contextmanager
def chat(*arguments):
    terminal = Terminal(arguments)
    try:
        terminal.expect("\n> ")
        yield terminal
    finally:
        if terminal.process:
            os.kill(terminal.process, signal.SIGKILL)
            os.waitpid(terminal.process, 0)
        os.close(terminal.descriptor)


def test_lines_can_be_edited_recalled_continued_and_dropped(model, tmp_path):
    with chat(*model, "-n", 1) as terminal:
        terminal.enter(f"wörld{CTRL_A}Hello ")
        terminal.enter(UP + "!")

        terminal.type("never sent")
        terminal.expect("never sent")
        terminal.wait_until_reading()
        terminal.type(CTRL_C)
        terminal.expect("\n> ")

        terminal.type("//one\\\r")
        terminal.expect("\n. ")
        terminal.enter("two")

        assert "there is no /nothing" in terminal.enter("/nothing")
        assert terminal.messages(tmp_path / "a")[::2] == [
            "Hello wörld",
            "Hello wörld!",
            "/one\ntwo",
        ]
        assert terminal.leave() == 0


def test_pasted_lines_make_one_message(model, tmp_path):
    with chat(*model, "-n", 1) as terminal:
        terminal.wait_until_reading()
        terminal.enter("See \x1b[200~öne\r\ttwo\r\n\r\nthree\n\x1b[201~and four")
        assert terminal.messages(tmp_path / "a")[::2] == ["See öne\n\ttwo\n\nthree\nand four"]

        terminal.type(CTRL_D)
        terminal.expect("\x1b[?2004l")


def test_ctrl_c_stops_the_answer_and_keeps_the_conversation(model, tmp_path):
    with chat(*model, "--ignore-eos") as terminal:
        terminal.type("What is the capital of France?\r")
        terminal.expect("Paris")
        terminal.type(CTRL_C)
        terminal.expect("[stopped]")
        terminal.expect("\n> ")

        question, answer = terminal.messages(tmp_path / "a")
        assert question == "What is the capital of France?" and "Paris" in answer
        assert terminal.leave() == 0


def test_ctrl_c_stops_a_prefill(model, tmp_path):
    with chat(*model, "--chunk", 1, "-s", "word " * 7000) as terminal:
        terminal.type("Hello\r")
        terminal.expect("Hello\r\n")

        # The key is ignored until the prompt has been rendered.
        while b"[stopped]" not in terminal.unread:
            if not terminal.read(0.2):
                terminal.type(CTRL_C)
        terminal.expect("\n> ")
        assert terminal.messages(tmp_path / "a")[1:] == ["Hello", ""]


def test_a_prompt_that_is_too_long_is_refused_and_the_chat_goes_on(model, tmp_path):
    with chat(*model, "-c", 64, "-n", 1) as terminal:
        assert re.search(r"trivet: .*\b64\b", terminal.enter("a b " * 30))
        terminal.enter("Hi")
        assert terminal.messages(tmp_path / "a")[::2] == ["Hi"]


def test_later_turns_reuse_the_prefix_and_match_a_fresh_run(model, tmp_path):
    script = f"Hi\r\nForget this\r\n/undo\r\nName a color.\r\n/save '{tmp_path}/a b'\r\n"
    result = trivet("chat", *model, "-n", 6, "--stats", stdin=script)
    counts = re.findall(r"prompt: (\d+) tokens, (\d+) reused", result.stderr)
    assert int(counts[0][1]) == 0 and int(counts[2][1]) >= int(counts[0][0])

    *history, answer = json.loads((tmp_path / "a b").read_text())["messages"]
    assert [message["content"] for message in history[::2]] == ["Hi", "Name a color."]
    (tmp_path / "history").write_text(json.dumps(history))
    fresh = trivet_json("generate", *model, "-n", 6, "--messages", tmp_path / "history")
    assert fresh["text"] == answer["content"]

    loaded = trivet("chat", *model, "-n", 6, "--stats", stdin=f"/load {tmp_path}/a b\n/retry\n")
    assert loaded.stdout == answer["content"] + "\n"
    assert int(re.search(r"(\d+) reused", loaded.stderr)[1]) >= int(counts[2][0]) - 1


def test_retry_draws_again_and_reset_keeps_only_the_system_prompt(model, tmp_path):
    script = f"Hi\n/retry\n/save {tmp_path}/a\n/reset\n/save {tmp_path}/b\n/undo\n"
    options = ["-n", 8, "--temp", 2, "--seed", 1, "-s", "Be odd."]
    result = trivet("chat", *model, *options, stdin=script, status=1)
    assert "nothing to undo" in result.stderr

    system, _, answer = json.loads((tmp_path / "a").read_text())["messages"]
    assert result.stdout.endswith(answer["content"] + "\n")
    assert not result.stdout.startswith(answer["content"])
    assert json.loads((tmp_path / "b").read_text())["messages"] == [system]


def test_a_conversation_of_version_1_loads_and_a_newer_one_is_refused(model, tmp_path):
    stored = ROOT / "tests/compatibility/files/conversation-1.json"
    (tmp_path / "newer").write_text('{"version": 2}')
    script = f"/load {stored}\n/save {tmp_path}/again\n/load {tmp_path}/newer\n"
    result = trivet("chat", *model, stdin=script, status=1)
    assert "format version 2, and this Trivet reads version 1" in result.stderr
    assert json.loads((tmp_path / "again").read_text()) == json.loads(stored.read_text())
