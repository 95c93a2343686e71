"""Programs that JAX lowers give what JAX gives."""

import numpy as np
import pytest
from harness import oracle
from jax_programs import (
    PROGRAMS,
    assert_matches,
    failure_of,
    integers,
    jax,
    jnp,
    lax,
    lower,
    normal,
    run_text,
)

export = oracle("jax.export")


SLOW_TO_COMPILE = {"bit_generators", "factorizations", "running_totals", "special_functions"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW_TO_COMPILE)) for name in PROGRAMS],
)
def test_matches_jax_with_the_same_bits_on_any_thread_count(name, tmp_path):
    function, arguments = PROGRAMS[name]()
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    outputs = run_text(tmp_path, lowered.as_text(debug_info=True), arguments, "-t", 3)
    assert_matches(outputs, lowered.compile()(*arguments))

    # The generic form is another spelling of the same program.
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    again = run_text(tmp_path, generic, arguments, "-t", 1, "--no-fold", "--no-fuse")
    assert [x.tobytes() for x in again] == [x.tobytes() for x in outputs]


def test_parameters_may_be_bound_or_be_constants_of_the_text(tmp_path):
    function, (parameters, tokens) = PROGRAMS["transformer"]()
    expected = jax.jit(function)(parameters, tokens)
    text = lower(function, (parameters, tokens), debug_info=True)
    assert_matches(
        run_text(tmp_path, text, (parameters, tokens), "--constant", "parameters"), expected
    )

    closed = lower(lambda x: function(jax.tree.map(jnp.asarray, parameters), x), (tokens,))
    assert 'dense<"0x' in closed
    assert_matches(run_text(tmp_path, closed, (tokens,)), expected)


def test_constants_of_every_type_keep_their_bits(tmp_path):
    kinds = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", jnp.bfloat16]
    bits = integers(-(2**63), 2**63, 130, dtype=np.int64)
    constants = [bits.view(kind)[:size] for kind in kinds for size in (0, 1, 7, 130)]
    constants += [bits[:size] > 0 for size in (1, 7, 130)]
    outputs = run_text(tmp_path, lower(lambda: [jnp.asarray(x) for x in constants], ()), ())
    assert [x.tobytes() for x in outputs] == [x.tobytes() for x in constants]


def shapes_everywhere(x, rows):
    count = x.shape[0]
    image = jnp.broadcast_to(x, (1, 2, *x.shape))
    return (
        x.reshape(-1)[1:],
        jnp.concatenate([x, jnp.pad(x, ((count, 1), (0, 0)))])[::2],
        lax.pad(x, np.float32(9), ((1 - count, count - 3, 1), (0, 0, 0))),
        jnp.cumsum(x, 0) / count + jnp.arange(count)[:, None],
        x[rows] @ x.T,
        x.at[rows].add(1).argmax(0),
        lax.top_k(x.T, count),
        jnp.sort(x, 0),
        lax.dynamic_slice(x, (rows[0], rows[1]), (count // 2, 2)),
        lax.conv(image, jnp.ones((3, 2, 3, 2), np.float32), (3, 1), "SAME"),
        lax.scan(lambda total, row: (total + row, total * count), x[0], x),
        jax.grad(lambda y: lax.reduce_window(y, -jnp.inf, lax.max, (2, 2), (1, 2), "VALID").sum())(
            x
        ),
        jax.random.uniform(jax.random.key(1), x.shape, np.float32),
        lax.rng_bit_generator(rows.astype(np.uint32), x.shape)[1],
        jnp.linalg.solve(x @ x.T + jnp.eye(count, dtype=np.float32) * 9, x),
        jnp.linalg.cholesky(x @ x.T + jnp.eye(count, dtype=np.float32)),
    )


def export_text(function, *specifications):
    arguments = [
        jax.ShapeDtypeStruct(export.symbolic_shape(s, scope=scope), t)
        for scope in [export.SymbolicScope()]
        for s, t in specifications
    ]
    return export.export(jax.jit(function))(*arguments).mlir_module()


@pytest.mark.parametrize("count", [4, pytest.param(38, marks=pytest.mark.full)])
def test_symbolic_shapes_reach_every_kind_of_op(count, tmp_path):
    text = export_text(shapes_everywhere, ("2*b, 4", np.float32), ("4", np.int32))
    arguments = (normal(count, 4), np.int32([1, 0, 3, 1]))
    assert_matches(run_text(tmp_path, text, arguments), jax.jit(shapes_everywhere)(*arguments))


@pytest.mark.full
def test_one_exported_transformer_takes_any_batch_and_length(tmp_path):
    function, (parameters, _) = PROGRAMS["transformer"]()
    parameters = jax.tree.map(jnp.asarray, parameters)
    text = export_text(lambda tokens: function(parameters, tokens), ("batch, length", np.int32))
    for shape in [(1, 1), (3, 70)]:
        tokens = integers(0, 50, *shape)
        assert_matches(run_text(tmp_path, text, (tokens,)), jax.jit(function)(parameters, tokens))


def test_a_shape_outside_the_exported_ones_fails_with_the_message_of_jax(tmp_path):
    text = export_text(lambda x: x.reshape(-1, 2).sum(1), ("2*b", np.float32))
    assert "Division had remainder 1 when computing" in failure_of(tmp_path, text, (normal(7),))


def test_the_stateful_generator_is_uniform_within_its_bounds(tmp_path):
    def draw(low, high):
        return lax.rng_uniform(low, high, (20000,)), lax.rng_uniform(3, 7, (20000,))

    bounds = (np.float32(-1), np.float32(3))
    reals, whole = run_text(tmp_path, lower(draw, bounds), bounds)
    assert reals.min() >= -1 and reals.max() < 3

    # A quarter of 20,000 draws has a standard deviation of 61.
    for counts in (np.histogram(reals, 4, (-1, 3))[0], np.bincount(whole - 3)):
        np.testing.assert_allclose(counts, [5000] * 4, atol=300)
