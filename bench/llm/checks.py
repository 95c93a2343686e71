"""The targets that need no peer's speed: batches, f32 products, sampling, threads and memory."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

from llm.programs import Case, Peer, Trivet, find_number, prompt, run

LARGE_VOCABULARY = "qwen3-0.6b"


def measure_limits(trivet: Trivet, threads: int) -> dict[str, float]:
    """In bytes and operations a second. A tier may have no peaks."""
    text = trivet.shop.measure([trivet.build / "bench_kernels", "-t", threads, "none"]).text
    names = {"read": "read", "f32": "f32 peak", "int8": "int8 peak"}
    return {
        key: 1e9 * find_number(rf"{name} ([\d.]+)", text)
        for key, name in names.items()
        if name in text
    }


def batch_gain(trivet: Trivet, threads: int) -> float:
    case = Case(LARGE_VOCABULARY, "Q8_0", threads, 0)
    one, eight = (trivet.time(case, {"decode": 32}, "--candidates", count) for count in (1, 8))
    return eight["decode"] / one["decode"]


def product_share(trivet: Trivet, threads: int) -> float:
    text = trivet.shop.measure([trivet.build / "bench_products", threads, "f32 1024^3"]).text
    return 1e9 * find_number(r"([\d.]+) GOP/s", text) / measure_limits(trivet, threads)["f32"]


def sampling_share(trivet: Trivet, threads: int) -> float:
    text = trivet.shop.measure([trivet.build / "bench_generation", "sampler"]).text
    speed = trivet.time(Case(LARGE_VOCABULARY, "Q4_0", threads, 0), {"decode": 32})["decode"]
    return find_number(r"  top-p 0.9 +([\d.]+) ms", text) / 1e3 * speed


def crowded_share(trivet: Trivet, threads: int) -> float:
    """On the model with the shortest steps, for the phase that loses more."""
    case = Case("smollm2-135m", "Q4_0", threads, 0)
    sizes = {"prefill": 512, "decode": 128}
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:threads])
    fitting, crowded = (
        trivet.time(replace(case, threads=n), sizes) for n in (threads, 2 * threads)
    )
    os.sched_setaffinity(0, cores)
    return min(crowded[phase] / fitting[phase] for phase in sizes)


def idle_share(trivet: Trivet, threads: int) -> float:
    model = trivet.shop.model("smollm2-135m", "Q4_0")
    text = run([trivet.build / "bench_generation", "idle", model]).text
    return find_number(r"([\d.]+) ms", text) / 1e3


@dataclass(frozen=True)
class Check:
    title: str
    measure: Callable[[Trivet, int], float]
    form: str
    least: float = 0
    most: float = float("inf")


CHECKS = {
    "batch": Check("Eight contexts over one, Qwen3-0.6B Q8_0", batch_gain, "{:.2f}x", least=2.5),
    "product": Check("f32 product of 1024 cubed, of the peak", product_share, "{:.0%}", least=0.8),
    "sampling": Check("Top-p, of a Qwen3-0.6B Q4_0 step", sampling_share, "{:.1%}", most=0.02),
    "crowding": Check("Speed with two threads to a core", crowded_share, "{:.0%}", least=0.7),
    "idle": Check("An idle runtime's share of a core", idle_share, "{:.2%}", most=0.001),
}


def measure_memory(trivet: Trivet, peer: Peer, case: Case) -> dict[str, int]:
    """Peak resident bytes for an answer to 512 tokens. Both programs load the tokenizer.

    The peer does not map the file, which would count the weights that it repacks twice.
    """
    model = trivet.shop.model(case.model, case.kind)
    text = prompt(512)
    with tempfile.TemporaryDirectory(dir=trivet.shop.folder) as cache:
        command = ["env", f"TRIVET_CACHE={cache}", trivet.build / "trivet", "generate", model]
        command += ["--raw", "-p", text, "-n", 8, "--temp", 0, "-t", case.threads]
        peaks = {state: run(command).peak_bytes for state in ("cold", "warm")}
    theirs = run([*peer.complete(model, case.threads, text, 8), "--load-mode", "none"])
    return peaks | {"peer": theirs.peak_bytes}
