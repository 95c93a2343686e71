"""Times ranks of one thread beside one process with as many threads, in turns, with their memory.

    bench/distributed.py MODEL.gguf ...

The peak memory is the highest of all runs, of which the first packs the weights unless the cache
has them.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PHASES = ["prefill", "decode"]

# Stands between the launcher and a rank, since only a process's parent learns its peak.
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, close_fds=False)
print("peak", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)
"""


@dataclass
class Run:
    speeds: dict[str, float]
    peak: int  # Of the largest process, in bytes.


def measure(launcher: list[str], command: list[str]) -> Run:
    result = subprocess.run(
        [*launcher, sys.executable, "-S", "-c", WATCHER, *command], capture_output=True, text=True
    )
    if result.returncode != 0:
        raise SystemExit(result.stderr)

    figures = json.loads(result.stdout)
    lines = [line for line in result.stderr.splitlines() if line.startswith("peak ")]
    speeds = {phase: figures[f"{phase}_tokens_per_second"] for phase in PHASES}
    return Run(speeds, max(int(line.split()[1]) for line in lines))


def compare(options: argparse.Namespace, model: str) -> None:
    command = [options.trivet, "bench", model, "-p", options.prefill, "-n", options.decode]
    command += ["-r", "1", "--json", "-t"]
    launcher = [*shlex.split(options.launcher), "-n", options.ranks]
    pairs = [
        (measure([], [*command, options.ranks]), measure(launcher, [*command, "1"]))
        for _ in range(options.pairs)
    ]

    print(Path(model).name)
    for phase in PHASES:
        speeds = [(alone.speeds[phase], split.speeds[phase]) for alone, split in pairs]
        one, several = (statistics.median(column) for column in zip(*speeds, strict=True))
        ratios = [split / alone for alone, split in speeds]
        print(
            f"  {phase:8} one process {one:7.1f}, ranks {several:7.1f} tokens/s: "
            f"{statistics.median(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})"
        )

    whole, share = (max(run.peak for run in column) / 1e6 for column in zip(*pairs, strict=True))
    print(f"  memory   one process {whole:7.0f}, a rank {share:6.0f} MB: {share / whole:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--trivet", default="build/release/trivet")
    parser.add_argument("--launcher", default="mpirun --bind-to none")
    parser.add_argument("--ranks", default="2")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--prefill", default="64")
    parser.add_argument("--decode", default="32")
    options = parser.parse_args()
    for model in options.models:
        compare(options, model)


if __name__ == "__main__":
    main()
