"""Lazy tensors against NumPy: the same types, shapes and elements."""

import itertools
import operator
import pickle
import random

import ml_dtypes
import numpy as np
import pytest
from harness import oracle
from python_package import tv

RANDOM = np.random.default_rng(0)
DTYPES = ["bool", "int8", "int32", "int64", "uint8", "uint64", "float16", "float32", "float64"]
TOLERANCES = {"float16": 2e-3, "float32": 2e-6, "float64": 1e-13}
X = RANDOM.standard_normal((3, 4, 5)).astype(np.float32)


def sample(dtype, shape=(2, 3)):
    kind = np.dtype(dtype).kind
    magnitudes = RANDOM.uniform(1, 6, shape)
    signs = RANDOM.choice([-1, 1], shape) if kind in "if" else 1
    return magnitudes > 3 if kind == "b" else (magnitudes * signs).astype(dtype)


def assert_same(found, expected):
    assert isinstance(found, tv.Tensor)
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        tolerance = TOLERANCES[expected.dtype.name]
        np.testing.assert_allclose(found.numpy(), expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(found.numpy(), expected)


def compare(function, *operands):
    """NumPy's result, or its refusal."""
    tensors = [tv.tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
    try:
        with np.errstate(all="ignore"):
            expected = function(*operands)
    except TypeError:
        with pytest.raises(TypeError):
            function(*tensors)
    else:
        assert_same(function(*tensors), expected)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "and_",
        "or_",
        "xor",
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_an_operator_follows_numpy_for_every_pair_of_types(name):
    divides = name in ("floordiv", "mod")
    operands = [sample(dtype) for dtype in DTYPES[divides:]]
    for a, b in itertools.product([*operands, 3, 2.5, True], repeat=2):
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            compare(getattr(operator, name), a, b[::-1] if isinstance(b, np.ndarray) else b)


@pytest.mark.parametrize(
    "name",
    [
        "negative",
        "positive",
        "absolute",
        "sign",
        "square",
        "floor",
        "ceil",
        "rint",
        "sqrt",
        "cbrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sin",
        "cos",
        "tan",
        "arcsin",
        "arccos",
        "arctan",
        "sinh",
        "cosh",
        "tanh",
        "arcsinh",
        "arccosh",
        "arctanh",
        "isnan",
        "isfinite",
        "invert",
        "logical_not",
    ],
)
def test_a_ufunc_of_numpy_stays_lazy(name):
    for dtype in DTYPES:
        compare(getattr(np, name), sample(dtype))


def test_the_remaining_binary_operations():
    for dtype in ["int32", "uint8", "float32"]:
        a, counts = sample(dtype), np.abs(sample(dtype)) // 2
        for function in [operator.pow, operator.lshift, operator.rshift, np.logical_or, np.arctan2]:
            compare(function, a, counts)
        compare(operator.pow, a, 2)
        compare(operator.pow, a, 2.0)
        compare(np.fmod, a, sample(dtype))
        compare(operator.matmul, a, sample("float64", (3,)))
    compare(operator.floordiv, np.array([1.0, -1, 0]), 0.0)
    compare(operator.add, np.array([1], np.uint64), 2**63 + 5)
    compare(operator.add, np.array([1], np.int64), -(2**62) - 1)
    with pytest.raises(OverflowError):
        tv.tensor(sample("int8")) + 1000


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_integers_compare_exactly_even_if_no_type_holds_both(name):
    small = np.array([0, 255], np.uint8)
    signed = np.array([2**53 + 1, -1, 5, -(2**63)])
    unsigned = np.array([2**53, 2**64 - 1, 5, 2**63], np.uint64)
    for a, b in [(small, 300), (small, -1), (signed, 2**70), (signed, unsigned)]:
        compare(getattr(operator, name), a, b)
        compare(getattr(operator, name), b, a)


def test_scalars_and_shapes_are_taken_as_numpy_takes_them():
    assert list(range(tv.tensor(3))) == [0, 1, 2]
    assert f"{tv.tensor(1.5):.2f}" == "1.50"
    assert_same(tv.tensor(X)[tv.tensor(1) :], X[1:])
    assert_same(tv.tensor(X).reshape(np.array([6, 10])), X.reshape(6, 10))
    assert_same(tv.broadcast_to(2, 3), [2, 2, 2])
    np.testing.assert_array_equal(X[tv.tensor([2, 0])], X[[2, 0]])


def test_bfloat16_stays_bfloat16_beside_numbers():
    x = tv.tensor([1, 2.5], ml_dtypes.bfloat16)
    assert (x * 2.0 + x).dtype == tv.where(x > 1, x, 0.5).dtype == ml_dtypes.bfloat16
    assert (x * 2.0 + x).tolist() == [3, 7.5]
    assert (x + np.ones(2, np.float16)).dtype == (x + np.ones(2, np.float32)).dtype == np.float32


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "all", "any", "mean", "var", "std"])
def test_reductions(name):
    for dtype, axis, keep in itertools.product(
        ["bool", "int8", "uint8", "float32"], [None, -1, (2, 0), ()], [False, True]
    ):
        x = sample(dtype, (2, 3, 2))
        assert_same(
            getattr(tv.tensor(x), name)(axis, keepdims=keep), getattr(x, name)(axis, keepdims=keep)
        )


def test_methods_and_functions():
    special, t = oracle("scipy.special"), tv.tensor(X)
    centred = X - X.mean(-1, keepdims=True)
    for found, expected in [
        (t.argmax(), X.argmax()),
        (t.argmin(-2), X.argmin(-2)),
        (t.cumsum(1), X.cumsum(1)),
        ((t > 0).cumsum(), (X > 0).cumsum()),
        (t.reshape(-1, 6).T, X.reshape(-1, 6).T),
        (t.transpose((1, -1, 0)), X.transpose(1, -1, 0)),
        ((t * 9).astype(np.int16), (X * 9).astype(np.int16)),
        (X[0, 0] - t, X[0, 0] - X),
        (np.float64(2) * t, np.float64(2) * X),
        (tv.where(t > 0, t, 0), np.where(X > 0, X, 0)),
        (tv.where(X[0], 1, 2.5), np.where(X[0], 1, 2.5)),
        (tv.clip(t, -0.5, 1), X.clip(-0.5, 1)),
        (tv.concat([t, X[:, :2].astype(int)], -2), np.concat([X, X[:, :2].astype(int)], -2)),
        (tv.stack([t, -t], -1), np.stack([X, -X], -1)),
        (tv.broadcast_to(t, (2, 3, 4, 5)), np.broadcast_to(X, (2, 3, 4, 5))),
        (tv.sort(t, 1, descending=True), np.sort(X, 1)[:, ::-1]),
        (tv.argsort(t), X.argsort()),
        (tv.relu(t), np.maximum(X, 0)),
        (tv.erf(t), special.erf(X)),
        (tv.sigmoid(t), special.expit(X)),
        (tv.silu(t), X * special.expit(X)),
        (tv.gelu(t), X * special.ndtr(X)),
        (tv.softmax(t, 1), special.softmax(X, 1)),
        (tv.log_softmax(t), special.log_softmax(X, -1)),
        (tv.layer_norm(t), centred / np.sqrt(X.var(-1, keepdims=True) + 1e-5)),
        (tv.rms_norm(t, epsilon=0.5), X / np.sqrt((X**2).mean(-1, keepdims=True) + 0.5)),
        (tv.exp(tv.sin(t)) + tv.log(tv.cos(t) + 2), np.exp(np.sin(X)) + np.log(np.cos(X) + 2)),
        (tv.minimum(tv.sqrt(abs(t)), tv.tanh(t)), np.minimum(np.sqrt(abs(X)), np.tanh(X))),
        (tv.einsum("bij,bkj->kbi", t, X), np.einsum("bij,bkj->kbi", X, X)),
        (tv.einsum("bii,c->b", t[:, :, :4], X[0, 0]), np.einsum("bii,c->b", X[:, :, :4], X[0, 0])),
        (tv.tensor(np.zeros((0, 3))).sum(0), np.zeros(3)),
        (pickle.loads(pickle.dumps(t + 1)), X + 1),
    ]:
        assert_same(found, expected)


def test_random_indices_pick_what_numpy_picks():
    chance = random.Random(1)
    items = [0, -2, 4, None, Ellipsis, [1, -1], [[0], [2]], [], np.int32(1), np.array(1)]
    items += [slice(*parts) for parts in itertools.product([None, -2, 9], [None, 1], [None, -2, 3])]
    items += [X[:, 0, 0] > 0, X[0] > 0] * 2 + [[0, 1]] * 4
    t = tv.tensor(X)
    for _ in range(1500):
        key = tuple(chance.choices(items, k=chance.randint(0, 4)))
        try:
            expected = X[key]
        except IndexError:
            with pytest.raises((IndexError, ValueError)):
                t[key]
        else:
            np.testing.assert_array_equal(t[key].numpy(), expected, strict=True, err_msg=repr(key))


def test_tensors_as_indices():
    t = tv.tensor(X)
    assert_same(t[t > 0], X[X > 0])
    assert_same(t[:, tv.tensor([-1, 2, 99])], X[:, [-1, 2, 3]])
    assert [row.tolist() for row in t[0]] == X[0].tolist()


def test_a_tensor_is_a_snapshot_and_cannot_be_written():
    source = np.ones(3)
    sums = [tv.tensor(source) + 1, tv.tensor(np.ones(3)) + source]
    source[:] = 7
    assert [x.tolist() for x in sums] == [[2, 2, 2]] * 2

    view = sums[0].numpy()
    assert not view.flags.writeable
    sums[0] = sums[0] * 5
    assert (sums[0].tolist(), view.tolist()) == ([10] * 3, [2] * 3)


def test_the_rest_of_numpy_computes_on_the_elements():
    t = tv.tensor(X) * 2
    assert np.median(t) == np.median(X * 2)
    np.testing.assert_array_equal(np.vstack([t, t]), np.vstack([X, X]) * 2, strict=True)
    np.testing.assert_array_equal(np.hypot(t, 1), np.hypot(X * 2, 1), strict=True)
    assert (float(t[0, 0, 0]), bool(t.max() > 0), len(t)) == (X[0, 0, 0] * 2, True, 3)
    assert repr(tv.tensor([1, 2]) + 1) == "Tensor([2, 3], dtype=int64)"


def test_a_long_chain_runs_by_itself():
    total = tv.tensor(0)
    for step in range(2000):
        total = total + step
    assert int(total) == sum(range(2000))


def test_a_mistake_raises_where_it_is_made_and_harms_nothing():
    t = tv.tensor(X) + 1
    for mistake, error, message in [
        (lambda: t + np.ones(2), tv.InvalidArgumentError, r"\[3,4,5\]"),
        (lambda: t.reshape(7), ValueError, "reshape"),
        (lambda: t.sum(3), np.exceptions.AxisError, "axis 3"),
        (lambda: t[:0].max(), ValueError, "empty"),
        (lambda: t + 1j, TypeError, "complex128"),
        (lambda: t + "a", TypeError, "str"),
        (lambda: t[1.5], IndexError, "an index is"),
        (lambda: tv.tensor(["a"]), TypeError, "no tensors of"),
        (lambda: tv.tensor(np.ones([1] * 9)), ValueError, "at most 8 axes"),
        (lambda: tv.concat([]), ValueError, "at least one"),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    assert_same(t, X + 1)
