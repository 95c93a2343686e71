"""Layers as PyTorch's exporters and JAX write them become single kernels, with the same results."""

import numpy as np
import pytest
from harness import oracle, trivet
from onnx_runs import kernels_of

torch = oracle("torch")
jax = oracle("jax")
onnx_models = oracle("onnx_models")
functional = torch.nn.functional


def run_and_list_kernels(model, x, folder):
    np.save(folder / "x.npy", x)
    trivet("run", model, "-i", folder / "x.npy", "-o", folder, "-t", 1)
    return np.load(folder / "0.npy"), kernels_of(model, "-i", folder / "x.npy")


class Block(torch.nn.Module):
    """Attention in three spellings, with masks made from the data, and norms and GELU by hand."""

    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(16, 48)
        self.scale = torch.nn.Parameter(torch.rand(16))

    def forward(self, x):
        sees = (x[:, :, 0] > -1)[:, None, None, :]
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.scale
        q, k, v = self.project(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)

        q = functional.scaled_dot_product_attention(q, k, v, attn_mask=sees)
        q = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        scores = (q @ k.transpose(-1, -2) / 8**0.5).masked_fill(~sees, float("-inf"))
        x = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)

        x = x - x.mean(-1, keepdim=True)
        x = x / torch.sqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.scale + self.scale
        return (x * 0.5 * (1 + torch.erf(x / 2**0.5)),)


@pytest.mark.parametrize(
    "exporter", ["torchscript", pytest.param("dynamo", marks=pytest.mark.full)]
)
def test_pytorchs_layers_with_symbolic_shapes(exporter, tmp_path):
    torch.manual_seed(0)
    block = Block().eval()
    model = tmp_path / "model.onnx"
    onnx_models.export(block, torch.randn(2, 5, 16).numpy(), (0, 1), exporter, model)

    x = torch.randn(3, 9, 16)
    found, kernels = run_and_list_kernels(model, x.numpy(), tmp_path)
    np.testing.assert_allclose(found, block(x)[0].detach(), atol=2e-5)
    assert [kernels.count(name) for name in ("attention", "rms_norm", "layer_norm")] == [3, 1, 1]
    assert "gelu" in kernels


def by_variance(x, scale):
    return (x - x.mean(-1, keepdims=True)) / jax.numpy.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale


def as_flax_does(x, scale):
    mean = x.mean(-1)
    variance = jax.numpy.maximum(0.0, jax.lax.square(x).mean(-1) - jax.lax.square(mean))
    return (x - mean[..., None]) * (jax.lax.rsqrt(variance[..., None] + 1e-5) * scale) + scale


@pytest.mark.parametrize("norm", [by_variance, as_flax_does])
def test_jaxs_layer_norms(norm, tmp_path):
    random = np.random.default_rng(0)
    x, scale = random.standard_normal((2, 5, 16), "f"), random.standard_normal(16, "f")
    function = jax.jit(lambda x: norm(x, scale))
    (tmp_path / "model.mlir").write_text(function.lower(x).as_text())

    found, kernels = run_and_list_kernels(tmp_path / "model.mlir", x, tmp_path)
    np.testing.assert_allclose(found, function(x), atol=1e-5)
    assert [name for name in kernels if name != "copy"] == ["layer_norm"]
