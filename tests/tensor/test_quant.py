"""Quantized blocks, against the `gguf` package, and Q16 against its description."""

import pytest
from harness import oracle, run

np = oracle("numpy")
gguf = oracle("gguf")

# For each type, the bits of a code and the number of weights that share a scale.
TYPES = {
    "Q8_0": (8, 32),
    "Q4_0": (4, 32),
    "Q4_1": (4, 32),
    "Q5_0": (5, 32),
    "Q5_1": (5, 32),
    "Q2_K": (2, 16),
    "Q3_K": (3, 16),
    "Q4_K": (4, 32),
    "Q5_K": (5, 32),
    "Q6_K": (6, 16),
    "IQ4_NL": (4, 32),
    "IQ4_XS": (4, 32),
}
WEIGHTS = np.random.default_rng(1).normal(0, 0.05, 256 * 200).astype(np.float32)


def convert(action, name, array, folder):
    array.tofile(folder / "in")
    run("tests/tensor_quant_driver", action, name, folder / "in", folder / "out")
    return np.fromfile(folder / "out", np.float32 if action == "decode" else np.uint8)


def decode(name, blocks):
    with np.errstate(all="ignore"):
        return gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[name])


def round_trip(name, values, folder):
    return decode(name, convert("encode", name, values, folder))


def error_of(found, expected):
    return np.sqrt(np.mean((found - expected) ** 2))


@pytest.mark.parametrize("name", TYPES)
def test_random_bytes_decode_as_gguf_does(name, tmp_path):
    _, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = np.random.default_rng(0).integers(0, 256, 500 * size, np.uint8)
    np.testing.assert_array_equal(convert("decode", name, blocks, tmp_path), decode(name, blocks))


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"])
def test_encoding_is_as_close_as_ggufs(name, tmp_path):
    theirs = decode(name, gguf.quants.quantize(WEIGHTS, gguf.GGMLQuantizationType[name]))
    assert error_of(round_trip(name, WEIGHTS, tmp_path), WEIGHTS) <= error_of(theirs, WEIGHTS)


@pytest.mark.parametrize("name", TYPES)
def test_encoding_beats_an_even_grid_over_each_span(name, tmp_path):
    bits, span = TYPES[name]
    steps = 2 * np.abs(WEIGHTS.reshape(-1, span)).max(axis=1) / (2**bits - 2)
    grid_error = np.sqrt(np.mean(steps**2) / 12)
    assert error_of(round_trip(name, WEIGHTS, tmp_path), WEIGHTS) <= grid_error


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("value", [0, 1.5, -1.5])
def test_a_constant_block_keeps_its_value(name, value, tmp_path):
    values = np.full(256, value, np.float32)
    np.testing.assert_allclose(round_trip(name, values, tmp_path), values, rtol=2**-10)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_value_out_of_range_does_not_pass_for_a_number(name, value, tmp_path):
    values = WEIGHTS[:512].copy()
    values[5] = value
    found = round_trip(name, values, tmp_path)
    assert not np.isfinite(found[5])
    assert np.isfinite(found[256:]).all()


Q16_BLOCK = np.dtype([("scale", "<u2"), ("codes", "<i2", 64)])


def encode_q16(values, folder):
    """The blocks' codes, and their values."""
    blocks = convert("encode", "Q16", values, folder).view(Q16_BLOCK)
    scales = (blocks["scale"].astype(np.uint32) << 16).view(np.float32)
    decoded = (scales[:, None] * blocks["codes"]).ravel()
    np.testing.assert_array_equal(convert("decode", "Q16", blocks, folder), decoded)
    return blocks["codes"].astype(float), decoded


@pytest.mark.parametrize("size", [1e-25, 1, 1e30])
def test_q16_codes_have_a_length_just_below_2_to_the_15(size, tmp_path):
    values = np.random.default_rng(2).standard_cauchy(64 * 500) * size
    codes, _ = encode_q16(values.astype(np.float32), tmp_path)
    lengths = np.linalg.norm(codes, axis=1)
    assert lengths.min() > 32000 and lengths.max() < 2**15


def test_q16_has_less_than_half_the_error_of_f16(tmp_path):
    _, decoded = encode_q16(WEIGHTS, tmp_path)
    assert error_of(decoded, WEIGHTS) < error_of(WEIGHTS.astype(np.float16), WEIGHTS) / 2


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_q16_block_that_is_not_finite_does_not_pass_for_numbers(value, tmp_path):
    values = WEIGHTS[:128].copy()
    values[5] = value
    _, decoded = encode_q16(values, tmp_path)
    assert np.isnan(decoded[:64]).all() and np.isfinite(decoded[64:]).all()
