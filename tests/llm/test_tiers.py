"""A real model's logits on each emulated kernel tier, against those of this machine's best.

scripts/test-tiers --full builds the programs.
"""

import platform
import shutil

import pytest
from harness import BUILD, hub_model, missing, oracle, run

np = oracle("numpy")
pytestmark = pytest.mark.full

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The capital of France is Paris, and that of"
OTHER = "aarch64" if platform.machine() == "x86_64" else "x86_64"
CROSS = BUILD.parent / "cross" / "tests"
QEMU = [
    *(shutil.which(f"qemu-{OTHER}"), "-cpu", "neoverse-n1" if OTHER == "aarch64" else "max"),
    *("-L", f"/usr/{OTHER}-linux-gnu", "-E", f"LD_LIBRARY_PATH=/usr/{OTHER}-linux-gnu/lib"),
]


def command_for(tier):
    name = "llm_tiers_driver" if tier in ("avx2", "neon") else "emulated_llm_tiers_driver"
    is_foreign = (tier == "neon") == (OTHER == "aarch64")
    program = CROSS / name if is_foreign else BUILD / "tests" / name
    if not program.exists():
        missing(f"{program}, which scripts/test-tiers --full builds,")
    return [*QEMU, program] if is_foreign else [program]


def log_probabilities(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@pytest.fixture(scope="module", params=["bf16", "q8_0", "q4_0"])
def logits_on(request, tmp_path_factory):
    model = hub_model(MODEL)
    folder = tmp_path_factory.mktemp(request.param)
    tokens = oracle("tokenizers").Tokenizer.from_file(str(model / "tokenizer.json")).encode(TEXT)

    def logits(tier, name):
        arguments = (model, request.param, folder, name, *tokens.ids)
        result = run(*command_for(tier), *arguments, env={"TRIVET_ISA": tier}, timeout=3600)
        assert result.stdout.split() == [tier]
        rows = np.fromfile(folder / f"{name}.f32", np.float32).reshape(len(tokens.ids) + 1, -1)
        return rows.astype(np.float64)

    return request.param, logits("avx2" if OTHER == "aarch64" else "neon", "first"), logits


@pytest.mark.parametrize("tier", ["avx_vnni", "avx512", "neon" if OTHER == "aarch64" else "avx2"])
def test_a_tier_gives_the_logits_of_this_machine(logits_on, tier):
    weights, expected, logits = logits_on
    found = logits(tier, tier)
    wanted = log_probabilities(expected)
    divergence = (np.exp(wanted) * (wanted - log_probabilities(found))).sum(-1).mean()
    print(f"{tier} {weights}: KL {divergence:.2g}, largest {abs(found - expected).max():.2g}")

    # Sums of floats differ in their last bit. That may move a key to the next f16, and with
    # quantized weights an activation to the next of its 255 codes.
    assert divergence < (1e-5 if weights == "bf16" else 1e-2)
    if tier == "avx_vnni" and OTHER == "aarch64":
        assert np.array_equal(found, expected)
