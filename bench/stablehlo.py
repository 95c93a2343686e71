"""Times graphs that JAX lowers, on Trivet and on XLA's CPU back end, in alternating pairs.

    python bench/stablehlo.py build/release/trivet [encoder mlp ...]

Both get the same StableHLO text and the same inputs, and use every core. Trivet's times come from
`trivet bench`: loading the text, compiling it (with packing the weights, and no cache), and a warm
run. XLA's are compiling the lowered module, and a warm run through JAX until its result is ready.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array = Any
RANDOM = np.random.default_rng(0)
WIDTH, HEADS, TOKENS, LAYERS = 384, 12, 128, 6


@dataclass
class Case:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    bound: bool = False  # Trivet compiles the first argument in as weights.


def normal(*shape: int, scale: float = 1.0) -> Array:
    return (RANDOM.standard_normal(shape) * scale).astype(np.float32)


def dense(inputs: int, outputs: int) -> tuple[Array, Array]:
    return normal(inputs, outputs, scale=inputs**-0.5), normal(outputs, scale=0.1)


def linear(x: Array, layer: tuple[Array, Array]) -> Array:
    return x @ layer[0] + layer[1]


def layer_norm(x: Array, layer: tuple[Array, Array]) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * layer[0] + layer[1]


def encode(layers: list[dict[str, Any]], x: Array) -> Array:
    for layer in layers:
        q, k, v = (linear(x, layer[name]).reshape(1, TOKENS, HEADS, -1) for name in "qkv")
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (WIDTH // HEADS) ** -0.5
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape)
        x = layer_norm(x + linear(mixed, layer["o"]), layer["norm1"])
        hidden = jax.nn.gelu(linear(x, layer["up"]))
        x = layer_norm(x + linear(hidden, layer["down"]), layer["norm2"])
    return x


def encoder(bound: bool) -> Case:
    layers = [
        {name: dense(WIDTH, WIDTH) for name in "qkvo"}
        | {name: (1 + normal(WIDTH, scale=0.1), normal(WIDTH)) for name in ("norm1", "norm2")}
        | {"up": dense(WIDTH, 4 * WIDTH), "down": dense(4 * WIDTH, WIDTH)}
        for _ in range(LAYERS)
    ]
    return Case(encode, (layers, normal(1, TOKENS, WIDTH)), bound)


def closed_over(case: Case) -> Case:
    """The same program with its first argument as constants in the text."""
    return Case(
        lambda x: case.function(jax.tree.map(jnp.asarray, case.arguments[0]), x), case.arguments[1:]
    )


def mlp() -> Case:
    def apply(layers: list[tuple[Array, Array]], x: Array) -> Array:
        for layer in layers[:-1]:
            x = jnp.tanh(linear(x, layer))
        return linear(x, layers[-1])

    return closed_over(Case(apply, ([dense(64, 64) for _ in range(3)], normal(64))))


def max_pool(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def definite(size: int) -> Array:
    a = normal(size, size, scale=size**-0.5)
    return a @ a.T + np.eye(size, dtype=np.float32)


def rows(limit: int, count: int) -> Array:
    return RANDOM.integers(0, limit, count, np.int32)


CASES: dict[str, Callable[[], Case]] = {
    "encoder": lambda: encoder(True),
    "encoder_arguments": lambda: encoder(False),
    "encoder_constants": lambda: closed_over(encoder(False)),
    "mlp": mlp,
    "gather": lambda: Case(lambda x, i: x[i], (normal(20000, 128), rows(20000, 8192))),
    "scatter_rows": lambda: Case(
        lambda x, i, y: x.at[i].add(y), (normal(2000, 128), rows(2000, 20000), normal(20000, 128))
    ),
    "histogram": lambda: Case(lambda i: jnp.bincount(i, length=1000), (rows(1000, 1 << 20),)),
    "argsort": lambda: Case(jnp.argsort, (normal(64, 4096),)),
    "top_k": lambda: Case(lambda x: lax.top_k(x, 40), (normal(16, 50000),)),
    "argmax": lambda: Case(lambda x: x.argmax(-1), (normal(16, 50000),)),
    "cumsum": lambda: Case(jnp.cumsum, (normal(1 << 20),)),
    "max_pool": lambda: Case(max_pool, (normal(2, 112, 112, 64),)),
    "max_pool_gradient": lambda: Case(
        jax.grad(lambda x: (max_pool(x) ** 2).sum()), (normal(2, 112, 112, 64),)
    ),
    "random_normal": lambda: Case(
        lambda seed: jax.random.normal(jax.random.key(seed), (1 << 18,)), (np.uint32(1),)
    ),
    "cholesky": lambda: Case(jnp.linalg.cholesky, (definite(256),)),
    "solve": lambda: Case(jnp.linalg.solve, (definite(256), normal(256, 16))),
}


def write_files(case: Case, folder: Path) -> list[str]:
    """Gives the arguments of the `trivet` command."""
    (folder / "graph.mlir").write_text(jax.jit(case.function).lower(*case.arguments).as_text())
    options = [str(folder / "graph.mlir"), "--no-cache"]
    for index, leaf in enumerate(jax.tree.leaves(case.arguments)):
        np.save(folder / f"input{index}.npy", leaf)
        options += ["-i", str(folder / f"input{index}.npy")]
    if case.bound:
        options += ["--constant", f"0-{len(jax.tree.leaves(case.arguments[0])) - 1}"]
    return options


def time_xla(case: Case, arguments: Any, seconds: float) -> tuple[float, float]:
    """Milliseconds to compile, and for a warm run."""
    jax.clear_caches()
    lowered = jax.jit(case.function).lower(*arguments)
    start = time.perf_counter()
    compiled = lowered.compile()
    compiling = time.perf_counter() - start

    jax.block_until_ready(compiled(*arguments))
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        samples.append(time.perf_counter() - start)
    return 1e3 * compiling, 1e3 * statistics.median(samples)


def time_trivet(program: str, options: list[str], repetitions: int) -> tuple[float, float]:
    command = [program, "bench", *options, "--json", "-r", str(repetitions)]
    times = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return times["load_ms"] + times["compile_ms"], times["median_ms"]


def report(label: str, ours: list[float], theirs: list[float]) -> str:
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    return (
        f"{label} {statistics.median(ours):8.4g} ms, XLA {statistics.median(theirs):8.4g} ms, "
        f"{statistics.median(ratios):6.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def compare(name: str, program: str, pairs: int, folder: Path) -> None:
    case = CASES[name]()
    options = write_files(case, folder)
    arguments = jax.device_put(case.arguments)
    subprocess.run([program, "run", *options, "-o", folder], check=True, capture_output=True)
    for index, expected in enumerate(jax.tree.leaves(jax.jit(case.function)(*arguments))):
        found = np.load(folder / f"{index}.npy")
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())

    ours, theirs = [], []
    for _ in range(pairs):
        theirs.append(time_xla(case, arguments, 0.1))
        ours.append(time_trivet(program, options, min(max(5, int(100 / theirs[-1][1])), 200)))
    run, load = (
        report(label, [x[i] for x in ours], [x[i] for x in theirs])
        for i, label in ((1, "run"), (0, "load"))
    )
    print(f"{name:18} {run} | {load}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trivet", help="the path of the trivet command")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()

    print(f"JAX {jax.__version__}; the median of {options.pairs} pairs, and the ratio's range")
    for name in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options.trivet, options.pairs, Path(folder))


if __name__ == "__main__":
    main()
