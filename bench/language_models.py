"""Times prefill and decode beside llama.cpp's llama-bench, in turns, and checks the peak memory.

    bench/language_models.py --peer PATH/llama-bench MODEL.gguf ...

The peer is first tried with each of its settings, and then keeps the fastest for each phase.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gguf

PHASES = {"prefill": 512, "decode": 128}
MEGABYTE = 1e6


def run_json(command: list[str], environment: dict[str, str] | None = None) -> tuple[Any, float]:
    """What the program prints, and its peak resident memory in bytes."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return json.loads(output), usage.ru_maxrss * 1024


def token_flags(phases: list[str]) -> list[str]:
    prefill, decode = (count if phase in phases else 0 for phase, count in PHASES.items())
    return ["-p", str(prefill), "-n", str(decode), "-r", "1"]


def time_peer(
    options: argparse.Namespace, model: str, settings: dict[str, str]
) -> dict[str, float]:
    """Tokens a second in each phase, with that phase's setting."""
    speeds: dict[str, float] = {}
    for setting in set(settings.values()):
        phases = [phase for phase in settings if settings[phase] == setting]
        command = [options.peer, "-m", model, "-t", options.threads, "-o", "json"]
        rows, _ = run_json(command + token_flags(phases) + setting.split())
        speeds |= {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}
    return speeds


def best_settings(options: argparse.Namespace, model: str) -> dict[str, str]:
    trials = {
        setting: time_peer(options, model, dict.fromkeys(PHASES, setting))
        for setting in options.setting or ["-fa 0", "-fa 1"]
    }
    return {phase: max((row[phase], name) for name, row in trials.items())[1] for phase in PHASES}


def time_trivet(
    options: argparse.Namespace, model: str, cache: str
) -> tuple[dict[str, float], float]:
    command = [f"{options.build}/trivet", "bench", model, "-t", options.threads, "--json"]
    row, peak = run_json(command + token_flags(list(PHASES)), {**os.environ, "TRIVET_CACHE": cache})
    return {phase: row[f"{phase}_tokens_per_second"] for phase in PHASES}, peak


def weights_and_kv_bytes(model: str) -> int:
    reader = gguf.GGUFReader(model)
    kv_width = sum(
        int(tensor.shape[1])
        for tensor in reader.tensors
        if tensor.name.endswith(("attn_k.weight", "attn_v.weight"))
    )
    return sum(int(tensor.n_bytes) for tensor in reader.tensors) + 2 * kv_width * PHASES["prefill"]


def compare(options: argparse.Namespace, model: str) -> None:
    settings = best_settings(options, model)
    ours, peaks, theirs = [], [], []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(options.pairs):
            speeds, peak = time_trivet(options, model, cache)
            ours.append(speeds)
            peaks.append(peak)
            theirs.append(time_peer(options, model, settings))

    print(Path(model).name)
    for phase in PHASES:
        ratios = [a[phase] / b[phase] for a, b in zip(ours, theirs, strict=True)]
        mine, peer = (statistics.median(row[phase] for row in rows) for rows in (ours, theirs))
        print(
            f"  {phase:8}{mine:7.1f} tokens/s, peer {peer:6.1f} ({settings[phase]}): "
            f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )

    # The first run finds the cache of packed weights empty, and the others find it filled.
    beyond = (max(peaks) - weights_and_kv_bytes(model)) / MEGABYTE
    print(
        f"  memory  {max(peaks) / MEGABYTE:7.0f} MB, {beyond:.0f} MB beyond weights and KV cache",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--peer", required=True, help="the path of a llama-bench")
    parser.add_argument("--setting", action="append", help="flags to try; default: -fa 0 and -fa 1")
    parser.add_argument("--build", default="build/release")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()

    limits = [f"{options.build}/bench_kernels", "-t", options.threads, "-n", "1", "q8_0"]
    print(subprocess.run(limits, check=True, capture_output=True, text=True).stdout.splitlines()[0])
    for model in options.models:
        compare(options, model)


if __name__ == "__main__":
    main()
