"""ONNX files: how tensors are stored, what is refused, and inputs that runtimes get wrong."""

import numpy as np
import pytest
from harness import pjrt_plugin, trivet, trivet_json
from onnx_runs import (
    INVALID_DATA,
    OUT_OF_RANGE,
    UNSUPPORTED,
    assert_matches,
    kernels_of,
    onnx,
    onnx_runtime,
    prepare,
    run_folders,
    run_model,
)

from_array = onnx.numpy_helper.from_array


def model_of(text, opset=18, version=10, **weights):
    model = onnx.parser.parse_model(f'<ir_version: {version}, opset_import: ["" : {opset}]> {text}')
    model.graph.initializer.extend(map(from_array, weights.values(), weights))
    return model


def result(folder, model, *inputs, threads=1):
    return run_model(folder, model, [inputs], threads).outputs()[0]


def test_max_keeps_64_bits(tmp_path):
    model = model_of("g (int64 a, int64 b) => (int64 y) {y = Max(a, b)}")
    assert result(tmp_path, model, np.int64(3000000000), np.int64(0)) == 3000000000


@pytest.mark.parametrize("x", [[2, np.nan], [np.nan, 2]])
def test_reduce_max_gives_nan(tmp_path, x):
    model = model_of("g (float[2] x) => (float[1] y) {y = ReduceMax(x)}")
    assert np.isnan(result(tmp_path, model, np.array(x, "f"))).all()


@pytest.mark.parametrize(("opset", "expected"), [(11, 0.25), (13, 0.5)])
def test_softmax_has_its_opsets_axis(tmp_path, opset, expected):
    model = model_of("g (float[1,2,2] x) => (float[1,2,2] y) {y = Softmax(x)}", opset)
    assert (result(tmp_path, model, np.zeros((1, 2, 2), "f")) == expected).all()


@pytest.mark.parametrize(("opset", "node"), [(7, "Clip<min = 1.0>(x)"), (13, "Clip(x, m)")])
def test_clip_without_a_maximum(tmp_path, opset, node):
    model = model_of(f"g (float[3] x) => (float[3] y) {{y = {node}}}", opset, m=np.array(1, "f"))
    assert list(result(tmp_path, model, np.array([0, 7, np.inf], "f"))) == [1, 7, np.inf]


def test_scatter_adds_every_update_on_several_threads(tmp_path):
    model = model_of(
        """g (float[2,8] x, int64[N,1] i, float[N,8] u) => (float[2,8] y)
        {y = ScatterND<reduction = "add">(x, i, u)}"""
    )
    inputs = [np.zeros((2, 8), "f"), np.ones((20000, 1), np.int64), np.ones((20000, 8), "f")]
    outcome = run_model(tmp_path, model, [inputs] * 5, threads=4)
    for number in range(5):
        assert outcome.outputs(number)[0].tolist() == [[0] * 8, [20000] * 8]


def test_a_newer_version_with_known_ops_loads(tmp_path):
    model = model_of("g (float x) => (float y) {y = Neg(x)}", opset=99, version=99)
    assert result(tmp_path, model, np.float32(2)) == -2


def test_nodes_out_of_order_and_an_input_with_a_default(tmp_path):
    text = "g (float x, float w) => (float y) {y = Add(t, w) t = Neg(x)}"
    assert result(tmp_path, model_of(text, w=np.array(5, "f")), np.float32(2)) == 3


def with_external_weight(location, offset=0):
    model = model_of("g (float[3] x) => (float[3] y) {y = Add(x, w)}", w=np.zeros(3, "f"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data", offset, 12)
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].external_data[0].value = location
    return model


def test_a_model_and_its_data_as_links_into_a_cache(tmp_path):
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    (blobs / "a").write_bytes(with_external_weight("weights", 1).SerializeToString())
    (blobs / "b").write_bytes(b"-" + np.array([1, 2, 3], "f").tobytes())
    (tmp_path / "model.onnx").symlink_to(blobs / "a")
    (tmp_path / "weights").symlink_to(blobs / "b")
    (tmp_path / "x.pb").write_bytes(from_array(np.ones(3, "f")).SerializeToString())
    trivet("run", tmp_path / "model.onnx", "-i", f"x={tmp_path / 'x.pb'}", "-o", tmp_path / "out")
    assert list(np.load(tmp_path / "out/0.npy")) == [2, 3, 4]


@pytest.mark.parametrize("location", ["{}/weights", "../weights", "0/../../weights"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "weights").write_bytes(bytes(12))
    model = with_external_weight(location.format(tmp_path))
    outcome = run_model(tmp_path, model, [[np.ones(3, "f")]])
    assert outcome.code == INVALID_DATA and "must be relative" in outcome.message


def test_weights_at_every_alignment_and_in_typed_fields(tmp_path):
    generator = np.random.default_rng(0)
    table, matrix = generator.integers(-4, 5, (2, 80, 80)).astype("f")
    ids = np.array([3, -1, 40])
    text = "g (int64[N] i) => (float[N,80] y) {r = Gather(t, i) y = MatMul(r, m)}"
    models = [model_of(text, t=table, m=matrix) for _ in range(5)]
    for shift, model in enumerate(models):
        model.producer_name = "p" * (1 + shift)
    for stored, array in zip(models[4].graph.initializer, [table, matrix], strict=True):
        stored.ClearField("raw_data")
        stored.float_data.extend(array.flat)

    folders = [prepare(tmp_path / str(i), model, [[ids]]) for i, model in enumerate(models)]
    for outcome in run_folders(folders):
        assert_matches(outcome.outputs(), [table[ids] @ matrix], 0, 0)


def test_weights_of_four_bits(tmp_path):
    text = "g (float[1,2] s) => (float[1,5] y) {y = DequantizeLinear<block_size = 3>(q, s)}"
    model = model_of(text, 21)
    codes = onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [1, 5], [-8, 7, 1, -1, 3])
    model.graph.initializer.append(codes)
    assert result(tmp_path, model, np.array([[2, 10]], "f")).tolist() == [[-16, 14, 2, -10, 30]]


def test_everything_unsupported_is_listed_at_once(tmp_path):
    model = model_of(
        """g (string[1] s, bool c) => (float y) {
        a = First(s) b = my.Second(a) d = Relu<power = 2>(b)
        y = If(c) <then_branch = t () => (float r) {r = Third(d)},
                   else_branch = e () => (float q) {q = First(d)}>}"""
    )
    outcome = run_model(tmp_path, model, [])
    assert outcome.code == UNSUPPORTED
    assert outcome.message.endswith(
        "op First, op my.Second, attribute power of Relu, op Third, type string"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, nowhere)", 'nothing gives "nowhere" a value'),
        ("y = Neg(t) t = Neg(y)", 'nothing gives "y" a value'),
        ("y = Neg(x) y = Abs(x)", '"y" is given a value twice'),
        ("y = Add(x)", "y (Add): input 1 is missing"),
        ("y = Add(x, w)", "y (Add): add(f32[2], f32[3])"),
        ("y = Softmax<axis = 1>(x)", "there is no axis 1"),
        ("y = Softmax<axis = 0.5>(x)", "axis must be an integer"),
        ("y = Cast<to = 7>(x)", "is declared as f32"),
        ("i = Constant<value_int = 2>() y = Gather(x, i)", "has no index 2"),
        ("y = Add(x, short)", "tensor short: f32[2] takes 8 bytes, found 5"),
    ],
)
def test_an_inconsistent_model_is_a_clear_error(tmp_path, body, message):
    text = f"g (float[2] x) => (float[2] y) {{{body}}}"
    model = model_of(text, w=np.ones(3, "f"), short=np.ones(2, "f"))
    model.graph.initializer[1].raw_data = bytes(5)
    outcome = run_model(tmp_path, model, [])
    assert outcome.code == INVALID_DATA and message in outcome.message


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[1,4,2] x", "DFT<axis = 2>(x)", "the last axis holds the parts"),
        ("float[1,4,2] x", "DFT<axis = -9223372036854775807>(x)", "there is no axis"),
        ("float[1,4,2] x", "DFT(x, zero)", "the length must be positive"),
        ("float[1,4,1] x", "STFT(x, zero)", "the step must be positive"),
        ("float[1,1,2] x, float[1,3,2] w, float[1,2,2] r", "RNN(x, w, r)", "W must start with"),
        ("float[1,1,2] x, float[2,2,2] r", "RNN(x, r, r)", "dimensions 1 and 2, found f32[2,2,2]"),
    ],
)
def test_nonsense_that_would_compute_something_is_refused(tmp_path, inputs, node, message):
    model = model_of(f"g ({inputs}) => (float[] y) {{y = {node}}}", zero=np.array(0))
    outcome = run_model(tmp_path, model, [])
    assert outcome.code == INVALID_DATA and message in outcome.message


@pytest.mark.parametrize("kind", ["int64", "int32"])
@pytest.mark.parametrize(
    "node",
    [
        "Gather(x, i)",
        "GatherElements(x, i)",
        "GatherND(x, i)",
        "ScatterElements(x, i, u)",
        "ScatterND(x, i, u)",
    ],
)
def test_an_index_out_of_range_fails_the_run(tmp_path, node, kind):
    model = model_of(f"g (float[N,1] x, {kind}[2,1] i, float[2,1] u) => (float[] y) {{y = {node}}}")
    x = np.ones((3, 1), "f")
    sets = {index: [[x, np.array([[1], [index]], kind), x[:2]]] for index in (-3, 2, -4, 3)}
    outcomes = run_folders([prepare(tmp_path / str(index), model, sets[index]) for index in sets])
    assert [outcome.code for outcome in outcomes] == [0, 0, OUT_OF_RANGE, OUT_OF_RANGE]
    assert outcomes[3].message.startswith(f"y ({node.partition('(')[0]})")
    assert outcomes[3].message.endswith("index 3 is out of range for an axis of size 3")


def test_each_coordinate_has_its_own_range(tmp_path):
    model = model_of("g (float[5,2] x, int64[2,2] i) => (float[2] y) {y = GatherND(x, i)}")
    outcome = run_model(tmp_path, model, [[np.ones((5, 2), "f"), np.array([[4, 1], [3, 2]])]])
    assert outcome.message.endswith("index 2 is out of range for an axis of size 2")


def test_index_checks_stay_in_json_and_do_not_hinder_devices(tmp_path):
    text = "g (int32[2] i) => (float[2] y) {y = Gather(w, i)}"
    onnx.save(model_of(text, w=np.ones(3, "f")), tmp_path / "model.onnx")
    np.save(tmp_path / "i.npy", np.array([0, 7], "i"))
    for to, suffix in {"json": "json", "stablehlo": "mlir", "coreml": "mlpackage"}.items():
        trivet("compile", tmp_path / "model.onnx", "--to", to, "-o", tmp_path / f"model.{suffix}")
    trivet("run", tmp_path / "model.mlir", "-i", tmp_path / "i.npy")
    failed = trivet("run", tmp_path / "model.json", "-i", tmp_path / "i.npy", status=1)
    assert "index 7 is out of range" in failed.stderr


@pytest.mark.parametrize("options", [[], ["--host-ops", "tanh", "--split", "always"]])
def test_a_device_runs_a_graph_without_its_index_checks(tmp_path, options):
    text = "g (int32[2] i) => (float[2] y) {t = Gather(w, i) y = Tanh(t)}"
    onnx.save(model_of(text, w=np.arange(3, dtype="f")), tmp_path / "model.onnx")
    np.save(tmp_path / "i.npy", np.array([0, 7], "i"))
    files = [tmp_path / "model.onnx", "-i", tmp_path / "i.npy", "-o", tmp_path / "out"]
    trivet("run", *files, "--device", f"pjrt:{pjrt_plugin()}", *options)
    np.testing.assert_allclose(np.load(tmp_path / "out" / "0.npy"), np.tanh([0, 2]), rtol=1e-6)


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("axis = 1", ()), ("axis = 1", (400,)), ("axis = 0, block_size = 16", (4, 400))],
)
def test_constant_weights_are_dequantized_once(tmp_path, attributes, shape):
    generator = np.random.default_rng(0)
    body = f"w = DequantizeLinear<{attributes}>(q, s, p) y = MatMul(x, w)"
    model = model_of(
        f"g (float[3,64] x) => (float[3,400] y) {{{body}}}",
        opset=21,
        q=generator.integers(0, 256, (64, 400), np.uint8),
        s=generator.random(shape, "f"),
        p=generator.integers(0, 256, shape, np.uint8),
    )
    x = generator.standard_normal((3, 64), "f")
    assert_matches([result(tmp_path, model, x)], onnx_runtime(model)([x]), 1e-5, 1e-3)
    assert kernels_of(tmp_path / "case/model.onnx") == ["linear_f32"]


@pytest.mark.parametrize(("zero_point", "kernel"), [(0, "linear_f16"), (-7, "linear_f32")])
def test_constant_integer_weights_are_packed_once(tmp_path, zero_point, kernel):
    generator = np.random.default_rng(0)
    w = generator.integers(-128, 128, (512, 20), np.int8)
    x = generator.integers(0, 256, (3, 512), np.uint8)
    text = 'g (uint8[3,512] x) => (int32[3,20] y) {y = MatMulInteger(x, w, "", p)}'
    model = model_of(text, w=w, p=np.full(20, zero_point, np.int8))
    assert_matches([result(tmp_path, model, x)], [x @ (w.astype("i") - zero_point)], 0, 0)
    assert kernels_of(tmp_path / "case/model.onnx")[-2:] == [kernel] * 2


def test_a_gather_runs_wholly_on_a_device(tmp_path):
    text = "g (int32[2] i) => (float[2] y) {y = Gather(w, i)}"
    onnx.save(model_of(text, w=np.ones(3, "f")), tmp_path / "model.onnx")
    device = f"pjrt:{pjrt_plugin()}"
    plan = trivet_json("inspect", tmp_path / "model.onnx", "--plan", "--device", device)
    assert [segment["device"] for segment in plan["segments"]] == [device]
