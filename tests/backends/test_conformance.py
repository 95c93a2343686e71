"""The conformance suite on XLA's CPU plugin, and finding a plugin from the command line."""

import pytest
from harness import BUILD, pjrt_plugin, run, trivet, trivet_json

SUITE = [
    "backends_conformance",
    "backends_conformance_ops",
    "backends_pjrt",
    "llm_conformance",
    "runtime_stream_conformance",
]
NOWHERE = dict.fromkeys(["PATH", "HOME", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"], "")
EMPTY = "func.func @main() -> () { return }"


@pytest.mark.parametrize("name", SUITE)
def test_xla_passes(name):
    run(f"tests/{name}_test", env={"TRIVET_TEST_DEVICE": f"pjrt:{pjrt_plugin()}"})


@pytest.mark.parametrize("variable", ["TRIVET_PJRT_PLUGIN", "PYTHONPATH"])
def test_a_plugin_is_found_and_its_devices_are_listed(variable):
    value = pjrt_plugin().parents[2] if variable == "PYTHONPATH" else pjrt_plugin()
    environment = NOWHERE | {"TRIVET_PJRT_PLUGIN": "", variable: str(value)}
    devices = {item["name"]: item for item in trivet_json("devices", env=environment)["devices"]}
    assert devices["pjrt:0"]["platform"] == "cpu"


def test_a_device_that_cannot_be_opened_is_a_clear_error(tmp_path):
    (tmp_path / "empty.mlir").write_text(EMPTY)
    for device, message in {
        f"pjrt:{pjrt_plugin()}:999": "is out of range: the plugin has",
        f"pjrt:{BUILD / 'libtrivet.so'}": "it has no GetPjrtApi",
        f"pjrt:{tmp_path / 'empty.mlir'}": "cannot load the plugin",
        f"pjrt:{tmp_path / 'absent.so'}": "there is no plugin at",
    }.items():
        result = trivet("run", tmp_path / "empty.mlir", "--device", device, status=1)
        assert message in result.stderr
