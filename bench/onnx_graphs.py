"""Times ONNX models on Trivet and on ONNX Runtime, in alternating pairs.

    python bench/onnx_graphs.py build/release/trivet [minilm vit whisper resnet50 mobilenet]

Both get the same file, inputs and thread count, each measurement in a new process, and their
results are compared first. Trivet runs as `trivet bench`, with no cache of packed weights. ONNX
Runtime has all its graph optimizations, and its time and memory leave out Python and its imports.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NAMES = ("minilm", "vit", "whisper", "resnet50", "mobilenet")
WARM_SECONDS = 1.2
FEWEST_RUNS = 5

# Jobs for other processes. This one stays small, since a child's peak memory starts from its
# parent's.


def open_session(model: str, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def prepare(name: str, exporter: str, trivet: str, folder: str) -> dict[str, Any]:
    """Writes the inputs, and checks that the two agree on them."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
    import numpy as np
    import onnx_models
    import onnxruntime

    model = str(onnx_models.path_of(name, exporter))
    feeds = onnx_models.MODELS[name].feeds()
    arguments = [model, "--no-cache"]
    for key, array in feeds.items():
        np.save(f"{folder}/{key}.npy", array)
        arguments += ["-i", f"{key}={folder}/{key}.npy"]

    subprocess.run([trivet, "run", *arguments, "-o", folder], check=True, capture_output=True)
    expected = open_session(model, 0).run(None, feeds)[0]
    found = np.load(f"{folder}/0.npy")
    # In int8 a last bit can tip the rounding of an activation, and later layers spread that.
    tolerance = 0.1 if name.endswith("int8") else 1e-3
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())
    inputs = {key: f"{folder}/{key}.npy" for key in feeds}
    return {"arguments": arguments, "inputs": inputs, "version": onnxruntime.__version__}


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def time_peer(model: str, inputs: dict[str, str], threads: int) -> list[float]:
    import numpy as np
    import onnxruntime  # noqa: F401

    feeds = {key: np.load(path) for key, path in inputs.items()}
    before = resident_bytes("VmRSS")
    start = time.perf_counter()
    session = open_session(model, threads)
    session.run(None, feeds)
    first = time.perf_counter() - start

    session.run(None, feeds)
    samples: list[float] = []
    end = time.perf_counter() + WARM_SECONDS
    while len(samples) < FEWEST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        session.run(None, feeds)
        samples.append(time.perf_counter() - start)
    return [1e3 * statistics.median(samples), 1e3 * first, (resident_bytes("VmHWM") - before) / 1e6]


def run_child(command: list[str]) -> tuple[Any, float]:
    """The JSON on the last line that it prints, or in all of them, and its peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    text = output.splitlines()[-1] if command[0] == sys.executable else output
    return json.loads(text), usage.ru_maxrss * 1024 / 1e6


def in_new_process(job: str, *arguments: Any) -> Any:
    return run_child([sys.executable, __file__, "--job", json.dumps([job, *arguments])])[0]


@dataclass
class Measurement:
    run_ms: float
    first_result_ms: float
    peak_mb: float
    plan_ms: float = 0


def time_trivet(trivet: str, arguments: list[str], threads: int, runs: int) -> Measurement:
    command = [trivet, "bench", *arguments, "-t", str(threads), "-r", str(runs), "--json"]
    times, peak = run_child(command)
    first = times["load_ms"] + times["compile_ms"] + times["first_run_ms"]
    return Measurement(times["median_ms"], first, peak, times["plan_ms"])


def compare(name: str, options: argparse.Namespace, folder: str) -> list[float]:
    """Prints a model's figures, and gives its three ratios."""
    case = in_new_process("prepare", name, options.exporter, options.trivet, folder)
    ours, theirs = [], []
    for _ in range(options.pairs):
        peer = in_new_process("time_peer", case["arguments"][0], case["inputs"], options.threads)
        theirs.append(Measurement(*peer))
        runs = max(FEWEST_RUNS, int(1e3 * WARM_SECONDS / theirs[-1].run_ms))
        ours.append(time_trivet(options.trivet, case["arguments"], options.threads, runs))

    print(f"{name:18} {'Trivet':>8} {'ONNX Runtime ' + case['version']:>20}")
    medians = []
    for field in ("run_ms", "first_result_ms", "peak_mb"):
        a, b = ([getattr(each, field) for each in side] for side in (ours, theirs))
        ratios = [y / x for x, y in zip(a, b, strict=True)]
        medians.append(statistics.median(ratios))
        print(
            f"  {field:16} {statistics.median(a):8.2f} {statistics.median(b):20.2f} "
            f"{medians[-1]:6.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )
    print(f"  {'plan_ms':16} {statistics.median(each.plan_ms for each in ours):8.2f}", flush=True)
    return medians


def main() -> None:
    if sys.argv[1:2] == ["--job"]:
        job, *arguments = json.loads(sys.argv[2])
        print(json.dumps(globals()[job](*arguments)))
        return

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trivet", help="the path of the trivet command")
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=" ".join([*NAMES, "minilm-int8"])
    )
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--exporter", choices=("dynamo", "torchscript"), default="dynamo")
    options = parser.parse_args()

    print(f"{options.threads} threads; the median of {options.pairs} pairs, and the ratio's range")
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, options, folder) for name in options.models or NAMES]
    run, first, memory = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print(f"geometric mean: run {run:.2f}x, first result {first:.2f}x, memory {memory:.2f}x")


if __name__ == "__main__":
    main()
