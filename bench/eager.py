"""Times the eager stream on 16M elements beside jax.jit, in turns, and prints the ratios."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

SIDE = 4096
RUNS = 15


def gelu(x: Any) -> Any:
    return x * 0.5 * (jnp.tanh((x + x * x * x * 0.044715) * (2 / np.pi) ** 0.5) + 1)


def softmax(x: Any) -> Any:
    weights = jnp.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def layer_norm(x: Any) -> Any:
    centred = x - x.mean(1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(1, keepdims=True) + 1e-5)


def time_jax(function: Callable[[Any], Any], x: Any) -> float:
    """JAX at its best: it writes into a donated buffer, and so meets no fresh pages."""
    compiled = jax.jit(lambda x, _: function(x), donate_argnums=1, keep_unused=True)
    result = compiled(x, jnp.zeros_like(x)).block_until_ready()
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        result = compiled(x, result).block_until_ready()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def run_trivet(*command: str) -> dict[str, float]:
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return {name: float(value) for name, value in map(str.split, lines[1:])}


def report(name: str, values: list[float]) -> None:
    print(f"{name:44} {statistics.median(values):6.2f}  ({min(values):.2f} to {max(values):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bench_eager")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()

    x = jnp.asarray(np.random.default_rng(0).uniform(-2, 2, (SIDE, SIDE)).astype(np.float32))
    functions = [gelu, softmax, layer_norm]
    ours, theirs = [], []
    for _ in range(options.pairs):
        ours.append(run_trivet(options.program))
        theirs.append({f"{function.__name__}_ms": time_jax(function, x) for function in functions})

    print(f"jax {jax.__version__}")
    for name in ours[0]:
        report(name, [run[name] for run in ours])
    report("chain: op by op / fused", [run["op_by_op_ms"] / run["chain_ms"] for run in ours])
    megabytes = 2 * x.nbytes / 1e6
    shares = [megabytes / run["chain_ms"] / run["read_gigabytes_per_second"] for run in ours]
    report("chain: bytes read and written / bandwidth", shares)
    for name in theirs[0]:
        report(
            f"{name}: jax / trivet", [b[name] / a[name] for a, b in zip(ours, theirs, strict=True)]
        )

    for name, value in run_trivet(options.program, "small").items():
        print(f"{name:44} {value:6.2f}")


if __name__ == "__main__":
    main()
