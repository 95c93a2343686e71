"""Layers that JAX spells out run as one kernel, and what only resembles them does not."""

import numpy as np
import pytest
from harness import trivet_json
from jax_programs import assert_matches, jax, jnp, lax, layer_norm, lower, normal, run_text

X = normal(2, 6, 6)
SCALE, BIAS = normal(6, seed=1), normal(6, seed=2)
LOWEST = np.finfo(np.float32).min


def attend(x, adjust=lambda scores: scores, axis=-1, mixing="bqk,bkd->bqd"):
    scores = jnp.einsum("bqd,bkd->bqk", x, x[::-1] + 1) / 3
    return jnp.einsum(mixing, jax.nn.softmax(adjust(scores), axis), jnp.sin(x))


def mean_square(x, axis=-1):
    return (x * x).mean(axis, keepdims=True)


def sort_rows(x):
    return lax.sort((x.astype(np.int8), x), num_keys=2)


# The first row of the mask hides everything.
CASES = {
    "silu": ("silu", True, jax.nn.silu),
    "gelu": ("gelu", True, lambda x: jax.nn.gelu(x, approximate=False)),
    "gelu_by_erf": ("gelu", True, lambda x: x * (lax.erf(x / 2**0.5) + 1) / 2),
    "gelu_tanh": ("gelu_tanh", True, jax.nn.gelu),
    "gelu_of_another_width": ("gelu", False, lambda x: x * (lax.erf(x * 0.7) + 1) / 2),
    "gate_of_another_value": ("silu", False, lambda x: (x + 1) * jax.nn.sigmoid(x)),
    "layer_norm": ("layer_norm", True, lambda x: layer_norm(x, SCALE, BIAS)),
    "layer_norm_scaled_by_rows": (
        "layer_norm",
        True,
        lambda x: layer_norm(x, SCALE[:, None], BIAS),
    ),
    "rms_norm": ("rms_norm", True, lambda x: x / jnp.sqrt(mean_square(x) + 1e-6) * SCALE + BIAS),
    "norm_of_columns": ("rms_norm", False, lambda x: x * lax.rsqrt(mean_square(x, 1) + 1e-6)),
    "norm_spread_over_columns": ("rms_norm", False, lambda x: x * lax.rsqrt(mean_square(x).mT + 1)),
    "softmax": ("softmax", True, jax.nn.softmax),
    "attention": ("attention", True, attend),
    "attention_with_bias": ("attention", True, lambda x: attend(x, lambda s: s + x)),
    "masked_attention": (
        "attention",
        True,
        lambda x: attend(x, lambda s: jnp.where(jnp.tri(6, k=-1, dtype=bool), s, LOWEST)),
    ),
    "softly_masked_attention": (
        "attention",
        False,
        lambda x: attend(x, lambda s: jnp.where(x > 0, s, -2)),
    ),
    "attention_over_queries": ("attention", False, lambda x: attend(x, axis=1)),
    "mixing_over_queries": ("attention", False, lambda x: attend(x, mixing="bqk,bqd->bkd")),
    "argmax": ("argmax", True, lambda x: x.argmin(1)),
    "sort": ("sort", True, sort_rows),
}


@pytest.mark.parametrize("name", CASES)
def test_a_pattern_becomes_its_composite_and_keeps_its_values(name, tmp_path):
    op, is_found, function = CASES[name]
    assert_matches(run_text(tmp_path, lower(function, (X,)), (X,)), jax.jit(function)(X))
    graph = trivet_json("inspect", tmp_path / "program.mlir", "--graph")["graph"]
    assert (f"= {op} " in graph) == is_found, graph
