"""Graphs split between the host and XLA's CPU plugin, through the library and the command."""

import pytest
from harness import pjrt_plugin, run, trivet, trivet_json
from jax_programs import PROGRAMS, assert_matches, jax, jnp, lower, normal, run_text

ALWAYS = ["--host-ops", "sort,tanh", "--split", "always"]
ARGUMENTS = (normal(4, 8), normal(8, 8))


def model(x, weight):
    return jnp.sort(jnp.tanh(x @ weight), axis=1) @ weight


@pytest.fixture
def device():
    return f"pjrt:{pjrt_plugin()}"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "model.mlir").write_text(lower(model, ARGUMENTS))
    return tmp_path / "model.mlir"


def test_split_plans_run_through_the_library(device):
    run("tests/backends_split_driver", env={"TRIVET_TEST_DEVICE": device})


@pytest.mark.parametrize("options", [ALWAYS, ALWAYS[:2]])
def test_a_split_run_matches_jax(tmp_path, device, options):
    outputs = run_text(tmp_path, lower(model, ARGUMENTS), ARGUMENTS, "--device", device, *options)
    assert_matches(outputs, model(*ARGUMENTS))


def test_inspect_shows_segments_reasons_and_bytes(program, device):
    command = ["inspect", program, "--plan", "--device", device]
    first, host, last = trivet_json(*command, *ALWAYS)["segments"]
    assert [first["device"], host["device"], last["device"]] == [device, "cpu", device]
    assert (first["bytes_in"], first["bytes_out"], last["bytes_in"]) == (384, 128, 128)
    named = [node["op"] for node in host["host_nodes"] if node["reason"] == "it is a host op"]
    assert named == ["tanh", "sort"]

    listing = trivet(*command, *ALWAYS[:2]).stdout
    assert "segment 0 on cpu" in listing and "segment 1" not in listing
    assert "is a host op" in listing and "too small to repay" in listing
    assert [segment["device"] for segment in trivet_json(*command)["segments"]] == [device]


def test_bench_runs_a_split_plan(program, device):
    assert trivet_json("bench", program, "--device", device, "-r", 2, *ALWAYS)["median_ms"] > 0


def test_graphviz_colours_nodes_by_side(program):
    lines = trivet("compile", program, "--to", "dot", *ALWAYS).stdout.splitlines()
    for op, colour in [("dot", "lightskyblue"), ("tanh", "moccasin"), ("sort", "moccasin")]:
        nodes = [line for line in lines if f'label="{op}' in line]
        assert nodes and all(colour in line for line in nodes)


def test_an_unknown_host_op_is_named(program):
    result = trivet("inspect", program, "--plan", "--host-ops", "sort,tahn", status=1)
    assert "unknown host op 'tahn'" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("name", sorted(PROGRAMS)[::3])
def test_programs_match_jax_with_common_ops_on_the_host(tmp_path, device, name):
    function, arguments = PROGRAMS[name]()
    options = ["--device", device, "--host-ops", "sub,max,transpose,sort", "--split", "always"]
    outputs = run_text(tmp_path, lower(function, arguments), arguments, *options)
    assert_matches(outputs, jax.jit(function)(*arguments))
