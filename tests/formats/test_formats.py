"""Files written by each format's own library, read by Trivet, written back and read there again."""

import json
import random

import pytest
from harness import oracle, run

np = oracle("numpy")
gguf = oracle("gguf")
safetensors = oracle("safetensors")
safetensors_numpy = oracle("safetensors.numpy")

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (5,), (0, 3), (2, 3, 4), (1, 2, 1, 3, 1, 2, 1, 2)]
BLOCK_TYPES = [
    "Q8_0",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
]


def copy(kind, source, status=0):
    target = source.with_name("copy")
    result = run("tests/formats_copy_driver", kind, source, target, status=status)
    return result.stderr if status else target


def random_array(dtype, shape):
    return np.asarray(np.random.default_rng(len(shape)).integers(0, 100, shape)).astype(dtype)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def random_json(rng, depth):
    def text():
        return "".join(rng.choices('a"\\/\b\f\n\r\t\0\x1f\x7fé€😀\u2028 {[:,', k=rng.randrange(6)))

    kind = rng.randrange(5 if depth else 3)
    if kind == 3:
        return [random_json(rng, depth - 1) for _ in range(rng.randrange(5))]
    if kind == 4:
        return {text(): random_json(rng, depth - 1) for _ in range(rng.randrange(5))}
    number = rng.choice([0, -(10**31), rng.random() * 1e-30, 1e300, float("nan"), float("-inf")])
    return [text(), number, rng.choice([True, False, None])][kind]


@pytest.mark.parametrize("style", [{"indent": "\t"}, {"ensure_ascii": False}])
def test_json_is_read_and_written_as_by_python(tmp_path, style):
    rng = random.Random(1)
    document = [random_json(rng, 4) for _ in range(2000)]
    (tmp_path / "in").write_text(json.dumps(document, **style), encoding="utf-8")

    expected = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    assert copy("json", tmp_path / "in").read_bytes() == expected.encode()


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_keeps_the_array_in_any_order_and_shape(tmp_path, dtype):
    for shape in SHAPES:
        array = random_array(dtype, shape)
        for order, byte_order, version in [("C", "<", 1), ("F", "<", 2), ("F", ">", 3)]:
            stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
            with open(tmp_path / "in", "wb") as file:
                np.lib.format.write_array(file, stored, version=(version, 0))
            found = np.load(copy("npy", tmp_path / "in"))
            np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(2, "c8"), "'<c8' is not supported"),
        (np.array(["text"]), "'<U4' is not supported"),
        (np.array([None]), "'|O' is not supported"),
        (np.zeros(2, [("a", "f4")]), "structured"),
        (np.zeros((1,) * 9), "more than 8 axes"),
    ],
)
def test_npy_refuses_other_arrays_by_name(tmp_path, array, message):
    np.save(tmp_path / "in.npy", array)
    assert message in copy("npy", tmp_path / "in.npy", status=1)


def test_safetensors_keeps_every_type_and_shape(tmp_path):
    tensors = {f'{t} "{s}" é': random_array(t, s) for t in DTYPES for s in SHAPES}
    safetensors_numpy.save_file(tensors, tmp_path / "in", metadata={"format": "np"})

    target = copy("safetensors", tmp_path / "in")
    assert_same(safetensors_numpy.load_file(target), tensors)
    assert safetensors.safe_open(target, "np").metadata() == {"writer": '"trivet"'}


def write_gguf(path, alignment=None, **split):
    """Writes a tensor of every type, and gives what the driver should make of them."""
    writer = gguf.GGUFWriter(path, "test", **split)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_array("nested", [[1, 2], ["a"]])

    tensors = {t: random_array(t, (2, 3, 5)) for t in ["i1", "i2", "i4", "i8", "f2", "f4", "f8"]}
    for name, array in tensors.items():
        writer.add_tensor(name, array)
    for name in BLOCK_TYPES:
        kind = gguf.GGMLQuantizationType[name]
        blocks = random_array("u1", (3, 2 * gguf.GGML_QUANT_SIZES[kind][1]))
        writer.add_tensor(name, blocks, raw_dtype=kind)
        tensors[name] = blocks.ravel()

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return tensors


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_gguf_gives_every_tensor(tmp_path, alignment):
    tensors = write_gguf(tmp_path / "in.gguf", alignment)
    assert_same(safetensors_numpy.load_file(copy("gguf", tmp_path / "in.gguf")), tensors)


def test_any_part_of_a_split_gguf_opens_the_whole(tmp_path):
    tensors = write_gguf(tmp_path / "in.gguf", split_max_tensors=7, small_first_shard=True)
    parts = sorted(tmp_path.glob("in-*.gguf"))
    assert len(parts) == 4
    for part in parts:
        assert_same(safetensors_numpy.load_file(copy("gguf", part)), tensors)

    renamed = parts[2].rename(tmp_path / "renamed.gguf")
    assert f"cannot open {parts[2]}" in copy("gguf", parts[0], status=1)
    assert "NAME-00001-of-00004.gguf" in copy("gguf", renamed, status=1)
    parts[2].write_bytes(parts[0].read_bytes())
    assert "expected split.no 2" in copy("gguf", parts[0], status=1)
