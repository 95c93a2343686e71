"""Every family of eager operations, beside NumPy or PyTorch."""

import ctypes as c
import itertools

import numpy as np
import pytest
from eager import Ints, Stream, ints, type_of
from harness import oracle, run

torch = oracle("torch")
special = oracle("scipy.special")
stats = oracle("scipy.stats")
F = torch.nn.functional
T = torch.from_numpy

SUM, PRODUCT, MAX, MIN, AND, OR, XOR = range(7)
FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
# A few units in the last place of each type.
TOLERANCES = {np.float16: 2e-3, np.float32: 2e-6, np.float64: 1e-14}
random = np.random.default_rng(0)


@pytest.fixture
def g():
    stream = Stream()
    yield stream
    stream.close()


def values(*shape, dtype=np.float32, low=-3, high=3):
    if dtype is bool:
        return random.random(shape) < 0.5
    if dtype in FLOATS:
        return random.uniform(low, high, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def same(g, value, expected, terms=1):
    """Equal types and shapes. Floats may differ by the rounding of a sum of `terms`."""
    actual, expected = g.read(value), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.type in FLOATS:
        tolerance = TOLERANCES[actual.dtype.type] * terms**0.5
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


UNARY = {
    "abs": np.abs, "neg": np.negative, "sign": np.sign, "ceil": np.ceil, "floor": np.floor,
    "round_even": np.rint, "round_away": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "cbrt": np.cbrt, "exp": np.exp,
    "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sigmoid": special.expit,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh,
    "acosh": np.arccosh, "atanh": np.arctanh, "erf": special.erf, "erfc": special.erfc,
}  # fmt: skip
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


@pytest.mark.parametrize("dtype", FLOATS)
@np.errstate(all="ignore")
def test_float_arithmetic(g, dtype):
    x = np.append(values(97, dtype=dtype), np.array([0, 0.5, -2.5, np.inf, -np.inf, np.nan], dtype))
    wide = x.astype(np.float64)
    for name, function in UNARY.items():
        same(g, getattr(g, name)(x), function(wide).astype(dtype))
    same(g, g.is_finite(x), np.isfinite(x))

    y = values(3, 1, dtype=dtype)
    binary = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
    binary |= {"rem": np.fmod, "mod": np.mod, "pow": np.power, "atan2": np.arctan2}
    for name, function in (binary | {"max": np.maximum, "min": np.minimum}).items():
        same(g, getattr(g, name)(x, y), function(wide, y.astype(np.float64)).astype(dtype))
    for name in COMPARISONS:
        same(g, getattr(g, name)(x, x[:, None]), getattr(np, name)(x, x[:, None]))
    same(g, g.clamp(x, y, dtype(2)), np.clip(x, y, dtype(2)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_and_bits(g, dtype):
    x, y = values(5, 37, dtype=dtype), values(37, dtype=dtype) | 2
    binary = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum}
    binary |= {"min": np.minimum, "rem": np.fmod, "mod": np.mod, "xor": np.bitwise_xor}
    for name, function in (binary | {"and_": np.bitwise_and, "or_": np.bitwise_or}).items():
        same(g, getattr(g, name)(x, y), function(x, y))
    for name in COMPARISONS:
        same(g, getattr(g, name)(x, y), getattr(np, name)(x, y))
    for name, function in {"neg": np.negative, "abs": np.abs, "sign": np.sign}.items():
        same(g, getattr(g, name)(x), function(x))
    same(g, g.div(x, y), (x - np.fmod(x, y)) // y)
    same(g, g.not_(x), ~x)

    shift, size = y & 7, x.itemsize
    unsigned, signed = x.view(f"u{size}"), x.view(f"i{size}")
    same(g, g.pow(x, shift), x**shift)
    same(g, g.shift_left(x, shift), x << shift)
    same(g, g.shift_right_logical(x, shift), (unsigned >> shift.view(f"u{size}")).view(dtype))
    same(g, g.shift_right_arithmetic(x, shift), (signed >> shift.view(f"i{size}")).view(dtype))
    same(g, g.popcount(x), np.bitwise_count(unsigned).astype(dtype))
    zeros = [[8 * size - int(word).bit_length() for word in row] for row in unsigned]
    same(g, g.leading_zeros(x), np.array(zeros, dtype))


def test_masks_and_casts(g):
    a, b, x = values(4, 9, dtype=bool), values(9, dtype=bool), values(4, 1)
    same(g, g.or_(g.and_(a, b), g.xor(g.not_(a), b)), a & b | ~a ^ b)
    same(g, g.select(a, x, np.float32(7)), np.where(a, x, np.float32(7)))
    same(g, g.reduce(AND, a, (1,), False), a.all(1))
    same(g, g.reduce(OR, a, (0,), True), a.any(0, keepdims=True))
    same(g, g.reduce(XOR, a, (0, 1), False), np.logical_xor.reduce(a, None))

    for source, target in itertools.product([bool, *INTEGERS, *FLOATS], repeat=2):
        elements = values(40, low=0, high=120).astype(source)
        same(g, g.convert(elements, target), elements.astype(target))
    same(g, g.bitcast(x, np.uint8), x.view(np.uint8).reshape(4, 1, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_creation_views_and_assignment(g, dtype):
    x = values(3, 4, 5, dtype=dtype)
    same(g, g.full(type_of(dtype, 2, 0, 3), 1.0), np.ones((2, 0, 3), dtype))
    same(g, g.iota(type_of(np.int32, 2, 3), -1), np.tile(np.arange(3, dtype=np.int32), (2, 1)))
    same(g, g.reshape(g.transpose(x, (2, 0, 1)), (-1, 6)), x.transpose(2, 0, 1).reshape(-1, 6))
    same(g, g.broadcast_to(g.expand_dims(x, 1), (3, 2, 4, 5)), np.stack([x, x], 1))
    same(g, g.slice(g.reverse(x, (0, -1)), (0, 1, 1), (3, 3, 5), (2, 1, 3)), x[::-2, 1:3, 3::-3])
    same(g, g.tile(x, (2, 1, 3)), np.tile(x, (2, 1, 3)))
    same(g, g.concat([x, x[:, :0], x[:, :1]], 3, 1), np.concatenate([x, x[:, :1]], 1))
    same(g, g.pad(x, x[0, 0, 0], (1, 0, 0), (0, 0, 2), ()),
         np.pad(x, [(1, 0), (0, 0), (0, 2)], constant_values=x[0, 0, 0]))  # fmt: skip

    expected = x.copy()
    expected[1:, 2:3, :2] = x[:2, :1, 3:]
    same(g, g.assign(x, x[:2, :1, 3:], (1, 2, 0)), expected)
    with pytest.raises(ValueError, match="does not fit at"):
        g.read(g.assign(x, x, (1, 0, 0)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_and_scatter(g, axis):
    x, picks = values(3, 4, 5), np.array([2, 0, 2])
    along = random.integers(0, 3, x.shape)
    same(g, g.take(x, picks.reshape(1, 3), axis), x.take(picks.reshape(1, 3), axis))
    same(g, g.take_along(x, along, axis), np.take_along_axis(x, along, axis))
    same(g, g.one_hot(along, 4, np.int64), F.one_hot(T(along), 4))

    rows = -x.take(picks, axis)
    same(g, g.put(x, picks, rows, axis, True), T(x).index_add(axis, T(picks), T(rows)))
    same(g, g.put(x, picks, rows, axis, False), T(x).index_copy(axis, T(picks), T(rows)))
    same(g, g.put_along(x, along, x, axis, True), T(x).scatter_add(axis, T(along), T(x)), 5)
    order = x.argsort(axis)
    same(g, g.put_along(x, order, -x, axis, False), T(x).scatter(axis, T(order), T(-x)))


@pytest.mark.parametrize("axes", [(0,), (-1,), (0, 2), (0, 1, 2)])
def test_reductions(g, axes):
    x, counts = values(6, 5, 33, low=0.5, high=1.5), values(6, 5, 33, dtype=np.int32)
    wide = x.astype(np.float64)
    for kind, function in enumerate([np.sum, np.prod, np.max, np.min]):
        same(g, g.reduce(kind, x, axes, False), function(wide, axes).astype(np.float32), 30)
    same(g, g.reduce(SUM, counts, axes, True), counts.sum(axes, np.int32, keepdims=True))
    same(g, g.mean(x, axes, True), wide.mean(axes, keepdims=True).astype(np.float32))
    same(g, g.variance(x, axes, False), wide.var(axes).astype(np.float32))


@pytest.mark.parametrize("axis", [0, -1])
def test_orders_and_running_totals(g, axis):
    x = values(7, 40).round()
    same(g, g.argmax(x, axis, np.int64), x.argmax(axis))
    same(g, g.argmin(x, axis, np.int64), x.argmin(axis))
    same(g, g.cumulative(SUM, x, axis, False), x.cumsum(axis))
    same(
        g,
        g.cumulative(MAX, x, axis, True),
        np.flip(np.maximum.accumulate(np.flip(x, axis), axis), axis),
    )

    x = x.astype(np.int32)
    results = (c.c_void_p * 2)()
    g.sort([x, g.iota(type_of(np.int64, 7, 40), axis)], 2, 1, axis, True, results)
    for value, expected in zip(
        results, T(x).sort(dim=axis, descending=True, stable=True), strict=True
    ):
        same(g, c.c_void_p(value), expected)

    top, places = c.c_void_p(), c.c_void_p()
    g.top_k(x, 5, c.byref(top), c.byref(places))
    same(g, top, T(x).topk(5).values)
    same(g, places, (-x).argsort(kind="stable")[:, :5].astype(np.int32))


class DotAxes(c.Structure):
    _fields_ = [(name, Ints) for name in ["a_batch", "b_batch", "a_contracted", "b_contracted"]]


def test_products_and_quantization(g):
    for left, right in [((9,), (9,)), ((4, 9), (9,)), ((2, 1, 4, 9), (3, 9, 5)), ((9,), (3, 9, 5))]:
        a, b = values(*left), values(*right)
        same(g, g.matmul(a, b), a @ b, 9)
    a, b = values(4, 9, dtype=np.int8), values(9, 5, dtype=np.uint8)
    axes = DotAxes(ints(), ints(), ints(1), ints(0))
    same(g, g.dot(a, b, axes, np.int32), a.astype(np.int32) @ b.astype(np.int32))
    a, b = values(4, 9, dtype=np.float16), values(9, 5)
    same(g, g.dot(a, b, axes, np.float32), a.astype(np.float32) @ b, 9)

    x, weight, bias = values(2, 3, 64), values(7, 64), values(7)
    same(g, g.linear(x, weight, bias), F.linear(T(x), T(weight), T(bias)), 640)
    same(g, g.embedding(weight, np.array([[6, 0]])), weight[[[6, 0]]])

    scale, zero = np.float32(1 / 64), np.int8(-3)
    quantized = np.clip(np.rint(x / scale) + zero, -128, 127).astype(np.int8)
    same(g, g.quantize_affine(x, scale, zero), quantized)
    same(g, g.dequantize_affine(quantized, scale, zero), (quantized - np.float32(zero)) * scale)

    # A block of Q8_0 holds the nearest multiples of its scale, which is stored as f16.
    blocks, q8_0 = x.reshape(-1, 32), 14
    step = (abs(blocks).max(1, keepdims=True) / 127).astype(np.float16).astype(np.float32)
    same(g, g.convert(g.convert(blocks, q8_0), np.float32), np.rint(blocks / step) * step)


class ConvolutionOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("axes", Ints * 3),
        *[(name, Ints) for name in ["strides", "low", "high", "input_dilation", "dilation"]],
        ("reversal", Ints),
        ("groups", c.c_int64),
        ("batch_groups", c.c_int64),
        ("dtype", c.c_int),
    ]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2])
def test_convolutions(g, rank, groups):
    x, window = values(2, 4, *(9, 8, 7)[:rank], low=-1, high=1), (3, 2, 2)[:rank]
    strides, padding, dilation = (2, 1, 3)[:rank], (1, 0, 1)[:rank], (1, 2, 1)[:rank]
    kernel = values(6, 4 // groups, *window)
    options = ConvolutionOptions()
    g.call("convolution_options_init_sized", c.byref(options), c.c_size_t(c.sizeof(options)))
    options.strides, options.dilation, options.groups = ints(*strides), ints(*dilation), groups
    options.low = options.high = ints(*padding)
    expected = getattr(F, f"conv{rank}d")(T(x), T(kernel), None, strides, padding, dilation, groups)
    same(g, g.convolution(x, kernel, c.byref(options)), expected, 48)

    kernel, extra = values(4, 3, *window), (1, 0, 2)[:rank]
    transposed = getattr(F, f"conv_transpose{rank}d")
    expected = transposed(T(x), T(kernel), None, strides, padding, extra, groups, dilation)
    same(
        g,
        g.transposed_convolution(x, kernel, strides, padding, extra, dilation, groups),
        expected,
        48,
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling_and_interpolation(g, rank):
    x = values(2, 3, *(9, 8, 7)[:rank], dtype=np.float64)
    window = ((3, 2, 3)[:rank], (2, 1, 2)[:rank], (1, 1, 0)[:rank])
    same(g, g.max_pool(x, *window), getattr(F, f"max_pool{rank}d")(T(x), *window))
    same(g, g.max_pool(x, window[0], (), ()), getattr(F, f"max_pool{rank}d")(T(x), window[0]))
    for counted in [False, True]:
        expected = getattr(F, f"avg_pool{rank}d")(T(x), *window, count_include_pad=counted)
        same(g, g.average_pool(x, *window, counted), expected)

    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    for sizes in [(20, 3, 7)[:rank], (4, 13, 1)[:rank]]:
        same(g, g.interpolate(x, sizes, 0, False), F.interpolate(T(x), sizes, mode="nearest"))
        same(g, g.interpolate(x, sizes, 3, False), F.interpolate(T(x), sizes, mode="area"))
        for corners, (kind, mode) in itertools.product(
            [False, True], [(1, linear), (2, "bicubic")]
        ):
            if mode != "bicubic" or rank == 2:
                expected = F.interpolate(T(x), sizes, mode=mode, align_corners=corners)
                same(g, g.interpolate(x, sizes, kind, corners), expected, 16)


@pytest.mark.parametrize("dtype", FLOATS)
def test_norms_and_activations(g, dtype):
    x, row, channel = (
        values(2, 6, 5, 19, dtype=dtype),
        values(19, dtype=dtype),
        values(6, dtype=dtype),
    )
    wide, r, k = T(x).double(), T(row).double(), T(channel).double()

    def check(value, expected):
        same(g, value, expected.numpy().astype(dtype), 4)

    check(g.rms_norm(x, row, 0.1), F.rms_norm(wide, (19,), r, 0.1))
    check(g.layer_norm(x, row, row, 0.1), F.layer_norm(wide, (19,), r, r, 0.1))
    check(g.group_norm(x, 3, channel, channel, 0.1), F.group_norm(wide, 3, k, k, 0.1))
    check(
        g.batch_norm(x, channel, abs(channel), channel, None, 0.5),
        F.batch_norm(wide, k, k.abs(), k, eps=0.5),
    )
    for name in ["relu", "silu", "gelu", "softplus"]:
        check(getattr(g, name)(x), getattr(F, name)(wide))
    check(g.gelu_tanh(x), F.gelu(wide, approximate="tanh"))
    check(g.log_sigmoid(x), F.logsigmoid(wide))
    check(g.elu(x, 0.5), F.elu(wide, 0.5))
    check(g.hard_sigmoid(x, 1 / 6, 0.5), F.hardsigmoid(wide))
    check(g.leaky_relu(x, channel.reshape(6, 1, 1)), F.prelu(wide, k))
    check(g.softmax(x, 1), F.softmax(wide, 1))
    check(g.log_softmax(x, -2), F.log_softmax(wide, -2))


def test_attention(g):
    q, k, v = values(2, 4, 5, 16), values(2, 2, 70, 16), values(2, 2, 70, 16)
    mask = values(5, 70, dtype=bool)
    expected = F.scaled_dot_product_attention(T(q), T(k), T(v), T(mask), enable_gqa=True)
    same(g, g.attention(q, k, v, mask, None), expected, 16)


def test_random_values_follow_their_distributions_and_seeds(g):
    shape, seed = type_of(np.float32, 200, 250), np.int64(1)
    uniform = g.read(g.random_uniform(shape, seed)).ravel()
    assert uniform.min() >= 0 and uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert stats.kstest(g.read(g.random_normal(shape, seed)).ravel(), "norm").pvalue > 0.001
    assert g.read(g.random_uniform(type_of(np.float16, 50000), seed)).max() < 1

    dice = g.read(g.random_integers(type_of(np.int8, 6000), seed, -2, 4))
    assert (dice.min(), dice.max()) == (-2, 3)
    assert stats.chisquare(np.bincount(dice + 2)).pvalue > 0.001

    same(g, g.random_uniform(type_of(np.float32, 50000), seed), uniform)
    other = g.read(g.random_uniform(shape, np.int64(2))).ravel()
    for shifted in [other, np.roll(other, 1), np.roll(uniform, 1)]:
        assert abs(np.corrcoef(uniform, shifted)[0, 1]) < 0.02


def test_the_example_fuses_and_survives_json():
    lines = run("example_eager").stdout.splitlines()
    assert lines[-3:] == ["kernel: mul+add+max", "eager: [6, 0, 22, 0]", "captured: [6, 0, 22, 0]"]
