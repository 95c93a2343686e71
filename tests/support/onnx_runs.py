"""Running ONNX models in Trivet, many to a process, and comparing their results."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import oracle, run, trivet

onnx = oracle("onnx")

INVALID_DATA = 2
UNSUPPORTED = 3
OUT_OF_RANGE = 5


@dataclass
class Outcome:
    code: int
    message: str
    folder: Path

    def outputs(self, data_set=0):
        assert self.code == 0, self.message
        files = sorted((self.folder / str(data_set)).glob("*.npy"), key=lambda file: int(file.stem))
        return [np.load(file) for file in files]


def prepare(folder, model, data_sets):
    """Lays out a folder for the driver. The model is a ModelProto or a path."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if isinstance(model, Path):
        for file in model.parent.glob(model.name + "*"):
            (folder / ("model.onnx" if file == model else file.name)).symlink_to(file)
    else:
        (folder / "model.onnx").write_bytes(model.SerializeToString())

    for number, inputs in enumerate(data_sets):
        (folder / str(number)).mkdir()
        for index, tensor in enumerate(inputs):
            if isinstance(tensor, np.ndarray | np.generic):
                tensor = onnx.numpy_helper.from_array(np.asarray(tensor))
            if isinstance(tensor, onnx.TensorProto):
                (folder / f"{number}/input_{index}.pb").write_bytes(tensor.SerializeToString())
    return folder


def run_folders(folders, threads=1):
    lines = run("tests/import_onnx_driver", threads, *folders).stdout.splitlines()
    pairs = zip((line.split(" ", 1) for line in lines), folders, strict=True)
    return [Outcome(int(code), message, folder) for (code, message), folder in pairs]


def run_model(folder, model, data_sets, threads=1):
    return run_folders([prepare(folder / "case", model, data_sets)], threads)[0]


def assert_matches(found, expected, rtol, atol):
    """Types and shapes are equal, and so are elements that are no floats."""
    assert len(found) == len(expected), f"{len(found)} outputs, expected {len(expected)}"
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, onnx.TensorProto):
            theirs = onnx.numpy_helper.to_array(theirs)
        theirs = np.asarray(theirs)
        is_bfloat = theirs.dtype.name == "bfloat16"
        ours = ours.view(theirs.dtype) if is_bfloat and ours.dtype.kind == "V" else ours
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            f"found {ours.dtype}{ours.shape}, expected {theirs.dtype}{theirs.shape}"
        )
        if is_bfloat or theirs.dtype.kind == "f":
            # ONNX's own runner allows bfloat16 two units in the last place.
            relative = max(rtol, 2**-6) if is_bfloat else rtol
            np.testing.assert_allclose(ours.astype("d"), theirs.astype("d"), relative, atol)
        else:
            np.testing.assert_array_equal(ours, theirs)


def onnx_runtime(model, optimize=False):
    """A function from a list of inputs to ONNX Runtime's outputs."""
    runtime = oracle("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))


def kernels_of(model, *arguments):
    """The names of the kernels in a model's plan."""
    plan = trivet("inspect", model, *arguments, "--plan", "-t", 1).stdout
    return re.findall(r"^ +\d+ +\d+ +\d+  (\S+)", plan, re.MULTILINE)
