"""Loading, capturing and calling graphs, against NumPy and the command."""

import json

import numpy as np
import pytest
from harness import oracle, pjrt_plugin, trivet
from jax_programs import jnp, lower, normal
from python_package import tv

W, X = normal(8, 5), normal(3, 8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    def apply(w, x):
        return jnp.tanh(x @ w), x.sum()

    path = tmp_path_factory.mktemp("graph") / "f.mlir"
    path.write_text(lower(apply, (W, X), debug_info=True))
    return path


def test_a_call_gives_the_bits_of_the_command(path, tmp_path):
    np.save(tmp_path / "w.npy", W)
    np.save(tmp_path / "x.npy", X)
    trivet("run", path, "-i", tmp_path / "w.npy", "-i", tmp_path / "x.npy", "-o", tmp_path)
    expected = [np.load(tmp_path / f"{i}.npy") for i in range(2)]
    np.testing.assert_allclose(expected[0], np.tanh(X @ W), atol=1e-6)

    graph = tv.load(path)
    assert graph.inputs == (tv.Port("w", np.float32, (8, 5)), tv.Port("x", np.float32, (3, 8)))
    for results in [
        graph(W, X),
        graph(x=np.asfortranarray(X), w=W.tolist()),
        graph(oracle("torch").tensor(W), x=jnp.asarray(X)),
        graph(tv.tensor(W) * 1, X),
    ]:
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_device_gives_arrays_too(path):
    found = tv.load(path, device=f"pjrt:{pjrt_plugin()}")(W, X)
    np.testing.assert_allclose(found[0], np.tanh(X @ W), atol=1e-6)


def test_bound_inputs_are_copied(path):
    weights = W.copy()
    bound = [tv.load(path).bind({key: weights}) for key in ("w", 0)]
    weights[:] = 0
    for graph in bound:
        assert [port.name for port in graph.inputs] == ["x"]
        np.testing.assert_allclose(graph(X)[0], np.tanh(X @ W), atol=1e-6)


def test_wrong_calls_are_named(path):
    graph = tv.load(path)
    for call, error, message in [
        (lambda: graph(W), TypeError, "lacks its input x"),
        (lambda: graph(W, X, X), TypeError, "given 3 inputs"),
        (lambda: graph(W, y=X), TypeError, "no input 'y'"),
        (lambda: graph(W, w=W), TypeError, "'w' was given twice"),
        (lambda: graph(W, X.astype(float)), tv.InvalidArgumentError, r"f64\[3,8\]"),
        (lambda: graph.bind({"w": X}), ValueError, r"f32\[8,5\]"),
        (lambda: tv.capture(lambda n: n, 1)(0.5), TypeError, "found floats"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_failures_of_loading_have_their_own_exceptions(path, tmp_path):
    (tmp_path / "cut.mlir").write_text(path.read_text()[:-400])
    (tmp_path / "fft.mlir").write_text(lower(lambda x: jnp.fft.fft(x).real, (X,)))
    for name, options, error, message in [
        (tmp_path / "é\udcff.mlir", {}, FileNotFoundError, "é"),
        (tmp_path / "cut.mlir", {}, tv.InvalidDataError, "cut.mlir"),
        (tmp_path / "fft.mlir", {}, NotImplementedError, "fft"),
        (tmp_path, {}, ValueError, "LanguageModel"),
        (path, {"function": "g"}, tv.NotFoundError, "no function 'g'"),
        (path, {"device": "abacus"}, tv.NotFoundError, "abacus"),
    ]:
        with pytest.raises(error, match=message) as raised:
            tv.load(name, **options)
        assert isinstance(raised.value, tv.Error)


def test_a_capture_can_be_saved_and_run_by_the_command(tmp_path):
    bias = tv.tensor(W[0]) * 2
    graph = tv.capture(lambda x: tv.relu(x @ W + bias)[::-1, [0, 4]], X)
    expected = np.maximum(-X @ W + W[0] * 2, 0)[::-1, [0, 4]]
    assert repr(graph) == "<Graph (x: float32[3, 8]) -> (float32[3, 2])>"
    np.testing.assert_allclose(graph(x=-X), expected, atol=1e-6)

    np.save(tmp_path / "x.npy", -X)
    for form in "json", "stablehlo":
        graph.save(tmp_path / form, form)
        np.testing.assert_allclose(tv.load(tmp_path / form)(-X), expected, atol=1e-6)
        trivet("run", tmp_path / form, "-i", tmp_path / "x.npy", "-o", tmp_path)
        np.testing.assert_allclose(np.load(tmp_path / "0.npy"), expected, atol=1e-6)


def test_a_suffix_chooses_the_format(tmp_path):
    graph = tv.capture(tv.relu, X)
    for name, mark in [("a.MLIR", "func.func"), ("a.dot", "digraph")]:
        graph.save(tmp_path / name)
        assert mark in (tmp_path / name).read_text()
    graph.save(tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())
    with pytest.raises(ValueError, match="give a format"):
        graph.save(tmp_path / "a.onnx")
    assert not (tmp_path / "a.onnx").exists()


def test_outputs_belong_to_the_caller():
    graph, x = tv.capture(lambda x: (x, x, W), X), X.copy()
    outputs = graph(x)
    for output in outputs[::2]:
        output[:] = 0
    assert [a.tolist() for a in (x, outputs[1], graph(x)[2])] == [X.tolist()] * 2 + [W.tolist()]


def test_captured_tensors_have_no_elements():
    leaked = []
    with pytest.raises(tv.InvalidArgumentError, match="has no elements"):
        tv.capture(lambda x: leaked.append(x) or (x if x.sum() > 0 else -x), X)
    with pytest.raises(tv.InvalidArgumentError, match="capture that has ended"):
        leaked[0] + 1


def test_an_onnx_model_takes_any_batch_and_names_that_are_no_identifiers(tmp_path):
    onnx = oracle("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        twice (float[N, 8] "input.1") => (float[N, 8] y) { y = Add("input.1", "input.1") }
    """)
    onnx.save(model, tmp_path / "twice.onnx")
    graph = tv.load(tmp_path / "twice.onnx")
    assert graph.inputs == (tv.Port("input.1", np.float32, (None, 8)),)
    for x in X, X[:1], X[:0]:
        np.testing.assert_array_equal(graph(**{"input.1": x}), x + x, strict=True)
