"""`trivet run`, `bench` and `inspect` on graphs, and the example that calls a policy."""

import json

import numpy as np
import pytest
from harness import run, trivet, trivet_json
from jax_programs import failure_of, jax, jnp, lower, normal, run_text

W, X = normal(8, 5), normal(3, 8)


@pytest.fixture
def files(tmp_path):
    def apply(parameters, x):
        return jnp.tanh(x @ parameters["w"]), x.sum()

    (tmp_path / "f.mlir").write_text(lower(apply, ({"w": W}, X), debug_info=True))
    np.save(tmp_path / "w.npy", W)
    np.save(tmp_path / "x.npy", np.asfortranarray(X))
    return tmp_path / "f.mlir", tmp_path / "w.npy", tmp_path / "x.npy"


@pytest.mark.parametrize("name", ["x", "1"])
def test_named_inputs_come_in_any_order_and_outputs_go_to_a_new_folder(files, name, tmp_path):
    graph, w, x = files
    report = trivet_json("run", graph, "-i", f"{name}={x}", "-i", w, "-o", tmp_path / "a" / "b")
    assert [output["type"] for output in report["outputs"]] == ["f32[3,5]", "f32[]"]
    np.testing.assert_allclose(np.load(tmp_path / "a/b/0.npy"), np.tanh(X @ W), atol=1e-6)
    np.testing.assert_allclose(np.load(tmp_path / "a/b/1.npy"), X.sum(), atol=1e-5)


def test_wrong_inputs_are_named(files):
    graph, w, x = files
    for options, message in [
        (["-i", x, "-i", w], "f32[8,5]"),
        (["-i", f"y={x}", "-i", w], "no input is called 'y'"),
        (["-i", f"x={x}", "-i", f"1={x}"], "input 1 is given twice"),
        (["-i", w, "-i", x, "--constant", "z"], "--constant z selects no input"),
        (["-i", w, "-i", x, "--function", "g"], "no public function 'g'"),
    ]:
        assert message in trivet("run", graph, *options, status=1).stderr


def test_an_argument_that_jax_dropped_is_explained(tmp_path):
    text = jax.jit(lambda unused, x: x + 1).lower(W, X).as_text()
    message = failure_of(tmp_path, text, (W, X))
    assert "takes 1 input (f32[3,8])" in message and "keep_unused" in message


def test_bf16_travels_as_two_raw_bytes(tmp_path):
    x = X.astype(jnp.bfloat16)
    assert run_text(tmp_path, lower(jnp.negative, (x,)), (x,))[0].tobytes() == (-x).tobytes()


def test_a_trace_has_the_kernels_of_the_plan_in_order(files, tmp_path):
    graph, w, x = files
    options = ["-i", w, "-i", x, "--constant", "parameters"]
    trivet("run", graph, *options, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    plan = trivet_json("inspect", graph, *options, "--plan")["plan"]

    assert "linear_f32" in plan
    assert [event["name"] for event in events] == [row.split()[3] for row in plan.splitlines()[2:]]
    assert all(
        a["ts"] + a["dur"] <= b["ts"] + 0.002 for a, b in zip(events, events[1:], strict=False)
    )


def test_inspect_gives_the_signature(files):
    report = trivet_json("inspect", files[0])
    assert report["inputs"] == [
        {"name": "parameters['w']", "type": "f32[8,5]"},
        {"name": "x", "type": "f32[3,8]"},
    ]
    assert report["segments"][0]["device"] == "cpu" and report["unsupported"] == []


def test_inspect_lists_everything_unsupported(tmp_path):
    def apply(x):
        return abs(jnp.fft.rfft(x)), jnp.linalg.eigvalsh(x), x.astype(jnp.float8_e5m2)

    (tmp_path / "f.mlir").write_text(lower(apply, (normal(4, 4),)))
    assert sorted(trivet_json("inspect", tmp_path / "f.mlir", status=1)["unsupported"]) == [
        "custom call @lapack_ssyevd_ffi",
        "op stablehlo.fft",
        "type complex<f32>",
        "type f8E5M2",
    ]


def test_bytecode_is_recognised(tmp_path):
    (tmp_path / "f.bin").write_bytes(jax.export.export(jax.jit(jnp.sin))(X).mlir_module_serialized)
    assert "mlir_module()" in trivet("run", tmp_path / "f.bin", status=1).stderr


def test_bench_times_a_graph_without_input_files(files):
    report = trivet_json("bench", files[0], "-r", 3)
    assert 0 < report["range_ms"][0] <= report["median_ms"] <= report["range_ms"][1]


def test_a_graphs_profile_has_the_slowest_kernel_first_and_the_rest_last(files):
    *kernels, rest = trivet_json("bench", files[0], "-r", 3, "--profile")["profile"]
    times = [kernel["ms"] for kernel in kernels]
    assert times and times == sorted(times, reverse=True)
    assert rest["kernel"] == "(between kernels)" and rest["ms"] > 0


def test_the_policy_example_follows_jax(tmp_path):
    def policy(state):
        return jnp.tanh(state @ np.float32([[-2], [-1]]))

    state = np.float32([1, 0])
    (tmp_path / "policy.mlir").write_text(lower(policy, (state,)))
    lines = run("example_policy", tmp_path / "policy.mlir").stdout.splitlines()

    assert len(lines) == 100
    for line in lines:
        state[1] += 0.1 * float(policy(state)[0])
        state[0] += 0.1 * state[1]
        np.testing.assert_allclose(np.float32(line.split()), state, atol=1e-5)
