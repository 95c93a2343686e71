"""Real models give the same tokens through XLA as on the CPU back end."""

import pytest
from harness import hub_model, pjrt_plugin, trivet_json


@pytest.mark.parametrize(
    "options",
    [[], pytest.param(["--device-steps", 8, "--async-prefill"], marks=pytest.mark.full)],
)
def test_the_demo_model_gives_the_same_32_greedy_tokens(options):
    command = ["generate", hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), "-n", 32, "-c", 128]
    command += [
        "-p",
        "Explain gravity.",
        "--temp",
        0,
        "--quant",
        "f32",
        "--kv",
        "f32",
        "--no-cache",
    ]
    expected = trivet_json(*command)["tokens"]
    assert len(expected) == 32
    assert (
        trivet_json(*command, "--device", f"pjrt:{pjrt_plugin()}", *options)["tokens"] == expected
    )
