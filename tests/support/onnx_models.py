"""Real models as ONNX files, for tests and benchmarks.

They are exported through PyTorch with dynamic axes, once, into $TRIVET_ONNX_MODELS or else
build/onnx-models. `python tests/support/onnx_models.py [--exporter NAME] [MODEL ...]` prints paths.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, Any]

# PyTorch's two: through torch.export, its default, and through TorchScript.
EXPORTERS = ("dynamo", "torchscript")


@dataclass
class Model:
    feeds: Callable[..., Feeds]  # Random inputs. Its arguments are the dynamic dimensions.
    module: Callable[[], Any] | None = None  # For a model that PyTorch exports.
    dynamic_axes: tuple[int, ...] = (0,)
    file: str = ""  # For one of Xenova/all-MiniLM-L6-v2.


def tokens(batch: int = 1, length: int = 128) -> Feeds:
    """Each sequence after the first ends in more padding."""
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    lengths = length - np.arange(batch) * length // (batch + 1)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def images(batch: int = 1, height: int = 224, width: int = 224) -> Feeds:
    return {"input": np.random.default_rng(0).standard_normal((batch, 3, height, width), "f")}


def spectrograms(batch: int = 1) -> Feeds:
    return {"input": np.random.default_rng(0).standard_normal((batch, 80, 3000), "f") / 2}


def classifier(name: str) -> Any:
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained(name)


def whisper_encoder() -> Any:
    from transformers import WhisperModel

    return WhisperModel.from_pretrained("openai/whisper-tiny").encoder


def mobilenet() -> Any:
    """MobileNetV2. Its batch norms see one batch, so that no layer's values fade away."""
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    torch.manual_seed(0)
    module = MobileNetV2ForImageClassification(MobileNetV2Config(num_labels=1000, tf_padding=False))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, std=0.5)
    with torch.no_grad():
        module.train()(torch.randn(4, 3, 128, 128))
    return module


MODELS = {
    "minilm": Model(tokens, file="onnx/model.onnx"),
    "minilm-int8": Model(tokens, file="onnx/model_quantized.onnx"),
    "vit": Model(images, lambda: classifier("google/vit-base-patch16-224")),
    "whisper": Model(spectrograms, whisper_encoder),
    "resnet50": Model(images, lambda: classifier("microsoft/resnet-50"), (0, 2, 3)),
    "mobilenet": Model(images, mobilenet, (0, 2, 3)),
}


def export(
    module: Any, example: Any, dynamic_axes: tuple[int, ...], exporter: str, path: Path
) -> None:
    """Writes the module's first output, named "output", for one input named "input"."""
    import torch

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, x: Any) -> Any:
            return self.inner(x)[0]

    if exporter == "dynamo":
        options = {"dynamic_shapes": [dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC)]}
    else:
        options = {"dynamic_axes": {"input": {axis: f"axis{axis}" for axis in dynamic_axes}}}
    with torch.no_grad():
        torch.onnx.export(
            FirstOutput().eval(),
            (torch.from_numpy(example),),
            path,
            input_names=["input"],
            output_names=["output"],
            dynamo=exporter == "dynamo",
            verbose=False,
            **options,
        )


def path_of(name: str, exporter: str = "dynamo") -> Path:
    model = MODELS[name]
    if not model.module:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", model.file))

    root = Path(
        os.environ.get("TRIVET_ONNX_MODELS", Path(__file__).parents[2] / "build/onnx-models")
    )
    folder = root / f"{name}-{exporter}"
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            partial = Path(scratch, "model")
            partial.mkdir()
            example = model.feeds(2)["input"]  # A batch of 1 would be taken for a constant.
            export(model.module(), example, model.dynamic_axes, exporter, partial / "model.onnx")
            shutil.move(partial, folder)
    return folder / "model.onnx"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=" ".join(MODELS))
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    arguments = parser.parse_args()
    for name in arguments.models or MODELS:
        print(path_of(name, arguments.exporter), flush=True)
