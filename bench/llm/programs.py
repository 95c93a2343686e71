"""Runs Trivet and its peers, and reads their own timings.

Filling a deep context takes much longer than what is timed on top of it, so each program restores
a saved one, whose numbers do not matter to its speed. A peer's llama-bench cannot, so at depth its
completion program runs, whose timers likewise hold only the model's evaluation.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llm.files import CONVERTED, model_file

# Tokens by phase, and tokens a second by phase.
Sizes = dict[str, int]
Speeds = dict[str, float]


@dataclass(frozen=True)
class Output:
    stdout: str
    text: str  # With stderr.
    peak_bytes: int


def absolute(path: str) -> Path:
    return Path(path).absolute()


def run(command: Sequence[object]) -> Output:
    words = [str(word) for word in command]

    # A child's peak memory starts from this process's, which making the models has raised.
    Path("/proc/self/clear_refs").write_text("5")

    # A peer leaves a log in its working folder.
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, cwd=folder
        ) as process:
            assert process.stdout
            stdout = process.stdout.read().decode(errors="replace")
            _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        text = stdout + errors.read().decode(errors="replace")
    if status != 0:
        raise SystemExit(f"{text[-2000:]}\nfailed: {shlex.join(words)[:500]}")
    return Output(stdout, text, usage.ru_maxrss * 1024)


def succeeds(command: Sequence[object]) -> bool:
    return subprocess.run([str(word) for word in command], capture_output=True).returncode == 0


def find_number(pattern: str, text: str) -> float:
    match = re.search(pattern, text)
    if not match:
        raise SystemExit(f"{text[-2000:]}\nexpected {pattern!r} in this output")
    return float(match[1])


def prompt(length: int) -> str:
    """A text of as many tokens. The shorter ones are the starts of the longer."""
    return "".join(chr(ord("a") + place * place % 1009 % 26) for place in range(length))


@dataclass(frozen=True)
class Case:
    model: str
    kind: str
    threads: int
    depth: int

    def __str__(self) -> str:
        return f"{self.model} {self.kind}, threads {self.threads}, depth {self.depth}"

    def settings(self) -> list["Case"]:
        """This case, and the others in which Trivet runs its file."""
        return [self, replace(self, kind=CONVERTED)] if self.kind == "F16" else [self]


@dataclass(frozen=True)
class Workshop:
    files: Path
    folder: Path  # For saved contexts and results.
    quantize: Path
    wrapper: list[str]

    def model(self, name: str, kind: str) -> Path:
        return model_file(self.files, name, "F16" if kind == CONVERTED else kind, self.quantize)

    def measure(self, command: Sequence[object]) -> Output:
        return run([*self.wrapper, *command])


@dataclass(frozen=True)
class Trivet:
    shop: Workshop
    build: Path
    name = "Trivet"

    def command(self, case: Case, sizes: Sizes) -> list[object]:
        command = [self.build / "trivet", "bench", self.shop.model(case.model, case.kind), "--json"]
        return [
            *command,
            *("-t", case.threads, "-p", sizes.get("prefill", 0), "-n", sizes.get("decode", 0)),
            *("-r", 1, "--warm-up", 2, "-d", case.depth),
            *(("--quant", "q16") if case.kind == CONVERTED else ()),
            *(("--depth-file", self.context_file(case)) if case.depth else ()),
        ]

    def context_file(self, case: Case) -> Path:
        return self.shop.folder / f"{case.model}-{case.kind}-{case.depth}.context"

    def prepare(self, case: Case) -> None:
        """Packs the weights, and saves a context unless this build can restore the last one."""
        if not case.depth:
            run(self.command(case, {}))
        elif not self.context_file(case).exists() or not succeeds(self.command(case, {})):
            model = self.shop.model(case.model, case.kind)
            command = [
                self.build / "bench_deep_context",
                model,
                case.depth,
                self.context_file(case),
            ]
            run([*command, "q16"] if case.kind == CONVERTED else command)

    def time(self, case: Case, sizes: Sizes, *flags: object) -> Speeds:
        row = json.loads(self.shop.measure([*self.command(case, sizes), *flags]).stdout)
        return {phase: row[f"{phase}_tokens_per_second"] for phase in sizes}


@dataclass(frozen=True)
class Peer:
    """One peer with one choice of settings, as each of its two programs spells them."""

    shop: Workshop
    name: str
    bench: Path
    bench_flags: list[str]
    completion: Path
    completion_flags: list[str]
    cache_name: str  # Settings with the same name can share a saved context.

    def complete(self, model: Path, threads: int, text: str, count: int) -> list[object]:
        length = -(-(len(text) + count + 8) // 256) * 256
        return [
            *(self.completion, "-m", model, "-t", threads, "-c", length, "-n", count, "-p", text),
            *("--temp", 0, "--ignore-eos", "--no-display-prompt", *self.completion_flags),
        ]

    def context_file(self, case: Case) -> Path:
        return self.shop.folder / f"{case.model}-{self.cache_name}-{case.depth}.context"

    def prepare(self, case: Case) -> None:
        """A peer takes the context of any model with the same KV cache, so a narrow one fills it.

        The text ends in tokens that no later prompt has, which makes the peer keep the depth alone.
        """
        path = self.context_file(case)
        if case.depth and not path.exists():
            narrow = self.shop.model(case.model, "narrow")
            command = self.complete(narrow, case.threads, prompt(case.depth) + "12", 1)
            run([*command, "--prompt-cache", path.with_suffix(".partial")])
            path.with_suffix(".partial").rename(path)

    def time(self, case: Case, sizes: Sizes) -> Speeds:
        if case.depth:
            return {phase: self.time_at_depth(case, phase, size) for phase, size in sizes.items()}

        command = [self.bench, "-m", self.shop.model(case.model, case.kind), "-t", case.threads]
        command += ["-p", sizes.get("prefill", 0), "-n", sizes.get("decode", 0), "-r", 1]
        output = self.shop.measure([*command, "-o", "json", *self.bench_flags]).stdout
        rows = json.loads(output[output.index("[\n") :])
        return {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}

    def time_at_depth(self, case: Case, phase: str, size: int) -> float:
        # The last token that is generated is not evaluated.
        fresh, generated = (size, 1) if phase == "prefill" else (2, size + 1)
        model = self.shop.model(case.model, case.kind)
        command = self.complete(model, case.threads, prompt(case.depth + fresh), generated)
        command += ["--prompt-cache", self.context_file(case), "--prompt-cache-ro"]
        text = self.shop.measure(command).text

        # The count shows that the context was restored. llama.cpp repeats its last token.
        line = "prompt eval time =" if phase == "prefill" else "  eval time ="
        count = find_number(rf"{line} +[\d.]+ ms / +({size}|{size + 1}) ", text)
        return count * 1e3 / find_number(rf"{line} +([\d.]+) ms", text)


def llama_cpp_peers(shop: Workshop, folder: Path) -> list[Peer]:
    return [
        Peer(
            shop,
            f"llama.cpp -fa {flash}",
            folder / "llama-bench",
            ["-fa", flash],
            folder / "llama-completion",
            ["-fa", flash, "-no-cnv", "--perf", "--fit", "off"],
            f"llama-fa-{flash}",
        )
        for flash in ("on", "off")
    ]


def ik_peers(shop: Workshop, folder: Path) -> list[Peer]:
    return [
        Peer(
            shop,
            "ik_llama.cpp" + " -rtr 1" * repacks,
            folder / "llama-bench",
            ["-fa", "1", "-rtr", str(repacks)],
            folder / "llama-cli",
            ["-fa", "on", *["-rtr"] * repacks],
            "ik",
        )
        for repacks in (0, 1)
    ]
