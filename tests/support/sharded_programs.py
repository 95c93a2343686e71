"""Writes programs of JAX for four devices, with their inputs and results, into the given folder.

It is a process of its own because JAX fixes its number of devices when it starts.
"""

import os
import sys
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax

LINE = jax.sharding.Mesh(np.array(jax.devices()), ("i",))
GRID = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))


def on_a_line(x):
    pairs = [[0, 3], [2, 1]]
    return (
        lax.psum(x, "i"),
        lax.pmean(x, "i"),
        lax.pmax(x, "i") - lax.pmin(x, "i"),
        lax.all_gather(x, "i") + lax.axis_index("i"),
        lax.all_gather(x, "i", axis=1, tiled=True, axis_index_groups=pairs),
        lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "i", 1, 0, tiled=True),
        lax.ppermute(x, "i", [(0, 1), (1, 2), (3, 0)]),
        lax.fori_loop(0, 3, lambda _, y: x + lax.pmean(y, "i"), x),
    )


def on_a_grid(x, w):
    return lax.psum(x @ w, "b"), lax.all_gather(x, "a", axis=1, tiled=True), x * lax.axis_index("b")


def gradient_step(w, x):
    gradient = jax.grad(lambda w: (jnp.tanh(x @ w) ** 2).mean())(w)
    return w - 0.5 * lax.pmean(gradient, "i")


def mapped(function, mesh, ins, outs):
    return jax.shard_map(function, mesh=mesh, in_specs=ins, out_specs=outs, check_vma=False)


def shard_maps(x, w):
    return (
        mapped(on_a_line, LINE, P("i"), P("i"))(jnp.tanh(x)),
        mapped(gradient_step, LINE, (P(), P("i")), P())(w, x),
    )


def write(folder, function, *inputs):
    folder.mkdir()
    (folder / "program.mlir").write_text(function.lower(*inputs).as_text())
    np.savez(folder / "expected.npz", *jax.tree.leaves(function(*inputs)))
    for index, array in enumerate(inputs):
        np.save(folder / f"input{index}.npy", array)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(8, 12), (12, 3)])
    write(Path(sys.argv[1], "shard_map"), jax.jit(shard_maps), x, w)
    grid = mapped(
        on_a_grid, GRID, (P("a", "b"), P("b")), (P("a"), P(None, ("b", "a")), P(("a", "b")))
    )
    write(Path(sys.argv[1], "grid"), jax.jit(grid), x, w)
    write(Path(sys.argv[1], "pmap"), jax.pmap(on_a_line, axis_name="i"), x.reshape(4, 2, 12))
