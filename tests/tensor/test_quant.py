"""Quantized blocks, against the `gguf` package."""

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
