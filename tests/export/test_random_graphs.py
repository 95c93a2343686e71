"""Random chains of ops, whose layouts, broadcasts and scalars meet in ways that no list foresees.

The elements are small whole numbers, so every result is exact.
"""

import random

import numpy as np
import pytest
from harness import FULL, trivet
from jax_programs import integers, jax, jnp, lax, lower, run_text
from mil import Plan

TYPES = [np.float32, np.float32, np.float16, np.int32, bool]
MOST_RANK = 4


def random_shape(source, rank):
    return [source.randint(1, 3) for _ in range(rank)]


def some_axes(source, x):
    return source.sample(range(x.ndim), source.randint(0, x.ndim))


def like(source, pool, shape, dtype):
    """Another value of that type: a constant or an earlier one, broadcast or transposed."""
    kept = sorted(source.sample(range(len(shape)), source.randint(0, len(shape))))
    order = source.sample(range(len(kept)), len(kept))
    sizes = [shape[kept[axis]] for axis in order]
    constant = integers(-3, 4, *sizes, seed=source.randrange(99))
    x = (
        jnp.resize(source.choice(pool), tuple(sizes))
        if source.random() < 0.7
        else jnp.asarray(constant)
    )
    return lax.broadcast_in_dim(convert(x, dtype).transpose(np.argsort(order)), shape, kept)


def convert(x, dtype):
    if dtype == np.int32 and x.dtype.kind == "f":
        return (x > 0).astype(dtype)
    return x.astype(dtype)


def broadcast(source, x, pool):
    axis = source.randint(0, x.ndim)
    shape = [*x.shape[:axis], source.randint(1, 3), *x.shape[axis:]]
    kept = [other for other in range(x.ndim + 1) if other != axis]
    return lax.broadcast_in_dim(x, shape, kept) if x.ndim < MOST_RANK else x[0]


def binary(source, x, pool):
    ops = [jnp.add, jnp.multiply, jnp.maximum, jnp.minimum, jnp.less, jnp.equal]
    return source.choice(ops)(*source.sample([x, like(source, pool, x.shape, x.dtype)], 2))


def select(source, x, pool):
    choices = source.sample([x, like(source, pool, x.shape, x.dtype)], 2)
    return jnp.where(like(source, pool, x.shape, bool), *choices)


def reduce(source, x, pool):
    if x.ndim > 0 and x.dtype != bool and source.random() < 0.3:
        return source.choice([jnp.argmax, jnp.argmin])(x, source.randrange(x.ndim))
    return source.choice([jnp.sum, jnp.max, jnp.min])(x, tuple(some_axes(source, x)[:2]))


def cut(source, x, pool):
    sizes = [source.randint(1, size) for size in x.shape]
    if source.random() < 0.5:
        return lax.dynamic_slice(x, [like(source, pool, (), np.int32) for _ in sizes], sizes)
    return lax.slice(
        x, np.subtract(x.shape, sizes).astype(int), x.shape, random_shape(source, x.ndim)
    )


def pad(source, x, pool):
    widths = [(source.randint(1 - size, 1), source.randint(0, 1), 0) for size in x.shape]
    return lax.pad(x, np.ones((), x.dtype), widths)


def join(source, x, pool):
    x = jnp.atleast_1d(x)
    parts = source.sample([x, like(source, pool, x.shape, x.dtype)], 2)
    return jnp.concatenate(parts, source.randrange(x.ndim))


def take(source, x, pool):
    x = jnp.atleast_1d(x)
    rank = source.randint(0, min(2, MOST_RANK + 1 - x.ndim))
    indices = like(source, pool, random_shape(source, rank), np.int32)
    return jnp.take(x, indices, source.randrange(x.ndim), mode="clip")


def dot(source, x, pool):
    x = x.astype(np.float32)
    shared = some_axes(source, x)
    sizes = [x.shape[axis] for axis in shared] + random_shape(source, int(x.ndim < MOST_RANK))
    order = source.sample(range(len(sizes)), len(sizes))
    y = like(source, pool, [sizes[axis] for axis in order], np.float32)
    places = [order.index(axis) for axis in range(len(shared))]
    split = source.randint(0, len(shared))
    return lax.dot_general(
        x, y, ((shared[split:], places[split:]), (shared[:split], places[:split]))
    )


def pool_windows(source, x, pool):
    sizes, strides = random_shape(source, x.ndim), random_shape(source, x.ndim)
    return lax.reduce_window(x.astype(np.float32), -np.inf, lax.max, sizes, strides, "SAME")


STEPS = [
    *(broadcast, binary, binary, select, reduce, cut, pad, join, take, dot, pool_windows),
    lambda source, x, pool: x.transpose(source.sample(range(x.ndim), x.ndim)),
    lambda source, x, pool: x.reshape(source.sample(x.shape, x.ndim)),
    lambda source, x, pool: lax.rev(x, some_axes(source, x)),
    lambda source, x, pool: convert(x, source.choice(TYPES)),
]


def program(seed, *inputs):
    source = random.Random(seed)
    pool = list(inputs)
    for _ in range(30):
        x = source.choice(pool[-4:] if source.random() < 0.7 else pool)
        y = source.choice(STEPS)(source, x, pool)
        pool.append(y if y.dtype == bool else jnp.clip(y, -4, 4))
    return source.sample(pool[len(inputs) :], 10)


@pytest.mark.parametrize("seed", range(14 if FULL else 2))
def test_both_writers_keep_what_jax_computes(seed, tmp_path):
    inputs = integers(-3, 4, 2, 3, 4).astype(np.float32), integers(-3, 4, 3, 2), np.float32(2)
    with jax.enable_x64(False):
        function = jax.jit(lambda *arrays: program(seed, *arrays))
        (tmp_path / "source.mlir").write_text(lower(function, inputs))
        expected = function(*inputs)

    command = "compile", tmp_path / "source.mlir", "--split", "always", "--to"
    trivet(*command, "coreml", "-o", tmp_path / "export")
    plan = Plan(tmp_path / "export")
    assert "coreml" in plan.devices
    for found in plan.run(inputs), run_text(tmp_path, trivet(*command, "stablehlo").stdout, inputs):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
