"""Real models against ONNX Runtime, at several sizes from one compile."""

from pathlib import Path

import numpy as np
import onnx_models
import pytest
from harness import missing, oracle
from onnx_runs import assert_matches, onnx_runtime, run_model

full = pytest.mark.full


def download(repository, name):
    try:
        return Path(oracle("huggingface_hub").hf_hub_download(repository, name))
    except (OSError, ValueError):
        return missing(f"the model {repository}")


def compare(folder, path, data_sets, tolerance):
    """The tolerance is relative to the greatest element."""
    outcome = run_model(folder, path, data_sets, threads=2)
    reference = onnx_runtime(path)
    for number, inputs in enumerate(data_sets):
        expected = reference(inputs)
        assert_matches(outcome.outputs(number), expected, 0, tolerance * np.abs(expected[0]).max())


def sentences(*sizes):
    return [list(onnx_models.tokens(*size).values()) for size in sizes]


def test_minilm(tmp_path):
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    compare(tmp_path, path, sentences((1, 1), (1, 9), (3, 33), (2, 100)), 1e-5)


def test_minilm_in_int8(tmp_path):
    """A last bit can tip the rounding of an activation, and later layers spread that. So the
    measure is the error of quantization itself."""
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    data_sets = sentences((1, 1), (1, 9), (3, 33))
    outcome = run_model(tmp_path, path, data_sets, threads=2)
    quantized = onnx_runtime(path)
    exact = onnx_runtime(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for number, inputs in enumerate(data_sets):
        (expected,) = quantized(inputs)
        (found,) = outcome.outputs(number)
        error = np.linalg.norm(expected - exact(inputs)[0])
        assert found.shape == expected.shape
        assert np.linalg.norm(found - expected) < error / 2


def test_piper_voice_without_noise(tmp_path):
    """The scales are those of the noise, of the durations and of the durations' noise."""
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    generator = np.random.default_rng(0)
    data_sets = [
        [generator.integers(1, 60, (1, count)), np.array([count]), np.array([0, pace, 0], "f")]
        for count, pace in [(3, 1), (8, 0.8), (17, 1.1)]
    ]
    compare(tmp_path, path, data_sets, 1e-3)


@full
@pytest.mark.parametrize("exporter", onnx_models.EXPORTERS)
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mobilenet", [(1, 224, 224), (3, 97, 130)]),
        ("resnet50", [(1, 224, 224), (2, 65, 96)]),
        ("vit", [(1,), (2,)]),
        ("whisper", [(1,), (2,)]),
    ],
)
def test_exports_of_pytorch(tmp_path, name, sizes, exporter):
    data_sets = [list(onnx_models.MODELS[name].feeds(*size).values()) for size in sizes]
    compare(tmp_path, onnx_models.path_of(name, exporter), data_sets, 1e-4)
