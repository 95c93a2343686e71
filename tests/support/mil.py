"""Loads exported Core ML packages with coremltools, and evaluates their programs with NumPy.

Each op has the meaning that coremltools' definition of it gives. What a definition leaves
undefined, such as an index out of range, is an assertion here.
"""

import functools
import itertools
import json
import re

import numpy as np
from harness import oracle, trivet

coremltools = oracle("coremltools")
loader = oracle("coremltools.converters.mil.frontend.milproto.load")
types = oracle("coremltools.converters.mil.mil.types")
erf = oracle("scipy.special").erf

ARRAY_TYPES = {"FLOAT32": np.float32, "FLOAT16": np.float16, "INT32": np.int32}
CAST_TYPES = {"fp32": np.float32, "fp16": np.float16, "int32": np.int32, "bool": np.bool_}
PLAN_TYPES = {"f": "float", "i": "int", "u": "uint"}


def windows(x, sizes, strides, pad_type, pad, dilations, fill):
    """For each place in the window, what it sees of x[batch, feature, spatial...]."""
    assert pad_type == "custom" and 1 <= len(sizes) == x.ndim - 2 <= 3
    x = np.pad(x, [(0, 0), (0, 0), *pad.reshape(-1, 2)], constant_values=fill)
    for place in itertools.product(*map(range, sizes)):
        axes = zip(place, sizes, strides, dilations, x.shape[2:], strict=True)
        yield place, x[..., *(slice(i * d, n - (k - 1 - i) * d, s) for i, k, s, d, n in axes)]


def conv(x, weight, strides, pad_type, pad, dilations, groups):
    total = 0
    for place, seen in windows(x, weight.shape[2:], strides, pad_type, pad, dilations, 0):
        taps = weight[..., *place].reshape(groups, -1, weight.shape[1])
        grouped = seen.reshape(len(x), groups, -1, *seen.shape[2:])
        total = total + np.einsum("ngi...,goi->ngo...", grouped, taps)
    return total.reshape(len(x), len(weight), *total.shape[3:])


def pool(reduce, fill, x, kernel_sizes, strides, pad_type, pad, **options):
    assert not any(options.values())
    found = windows(x, kernel_sizes, strides, pad_type, pad, [1] * len(strides), fill)
    return reduce([seen for _, seen in found], axis=0)


def gather(x, indices, axis, batch_dims, validate_indices):
    assert batch_dims == 0 and indices.min() >= 0 and indices.max() < x.shape[axis]
    return np.take(x, indices, axis)


def slice_by_index(x, begin, end, stride, **masks):
    assert not any(mask.any() for mask in masks.values())
    return x[*map(slice, begin, end, stride)]


def slice_by_size(x, begin, size):
    assert (begin >= 0).all()
    return x[*map(slice, begin, begin + size)]


def pad(x, pad, mode, constant_val):
    return np.pad(x, pad.reshape(x.ndim, 2), mode, constant_values=constant_val)


def concat(values, axis, interleave):
    assert not interleave
    return np.concatenate(values, axis)


def layer_norm(x, axes, gamma, beta, epsilon):
    centred = x - x.mean(tuple(axes), keepdims=True)
    return centred / np.sqrt(x.var(tuple(axes), keepdims=True) + epsilon) * gamma + beta


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def gelu(x, mode):
    tanh = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return x / 2 * (1 + {"EXACT": erf(x / np.sqrt(2)), "TANH_APPROXIMATION": tanh}[mode])


def matmul(x, y, transpose_x, transpose_y):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def positional(function):
    return lambda x, y=None: function(x) if y is None else function(x, y)


def reduction(function):
    return lambda x, axes, keep_dims: function(x, tuple(axes), keepdims=bool(keep_dims))


AS_IN_NUMPY = """abs sign ceil floor round sqrt exp sin cos tan asin acos atan sinh cosh tanh atanh
    add pow maximum minimum logical_not logical_and logical_or logical_xor equal not_equal less
    less_equal greater greater_equal"""
NAMED = conv, gather, slice_by_index, slice_by_size, pad, concat, layer_norm, softmax, gelu, matmul

OPS = {
    **{name: positional(getattr(np, name)) for name in AS_IN_NUMPY.split()},
    **{f"reduce_{name}": reduction(getattr(np, name)) for name in ("sum", "prod", "max", "min")},
    **{function.__name__: function for function in NAMED},
    "sub": positional(np.subtract),
    "mul": positional(np.multiply),
    "real_div": positional(np.divide),
    "erf": positional(erf),
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "log": lambda x, epsilon: np.log(x + epsilon),
    "rsqrt": lambda x, epsilon: 1 / np.sqrt(x + epsilon),
    "select": lambda cond, a, b: np.where(cond, a, b),
    "cast": lambda x, dtype: x.astype(CAST_TYPES[dtype]),
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "tile": lambda x, reps: np.tile(x, reps),
    "reverse": lambda x, axes: np.flip(x, tuple(axes)),
    "max_pool": functools.partial(pool, np.max, -np.inf),
    "avg_pool": functools.partial(pool, np.mean, 0),
}


def feature_type(feature):
    array = feature.type.multiArrayType
    return ARRAY_TYPES[array.ArrayDataType.Name(array.dataType)], tuple(array.shape)


def variable_type(variable):
    return types.nptype_from_builtin(variable.dtype), variable.shape


class Package:
    """A package whose types coremltools has inferred and checked."""

    def __init__(self, path):
        model = coremltools.models.MLModel(str(path), skip_model_load=True)
        self.spec = model.get_spec()
        program = loader.load(self.spec, self.spec.specificationVersion, model.weights_dir)
        program.validate(check_essential_scope=False)
        program._check_invalid_tensor_rank()
        self.main = program.functions["main"]
        self.ops = [op for op in self.main.operations if op.op_type != "const"]
        self.check_features()
        self.check_ops()

    def check_features(self):
        inputs, outputs = self.spec.description.input, self.spec.description.output
        names = [feature.name for feature in [*inputs, *outputs]]
        variables = [*self.main.inputs.values(), *self.main.outputs]
        assert inputs and outputs and len(set(names)) == len(names)
        assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in names)
        assert all(variable.child_ops for variable in self.main.inputs.values())
        for feature, variable in zip([*inputs, *outputs], variables, strict=True):
            assert (feature.name, feature_type(feature)) == (variable.name, variable_type(variable))

    def check_ops(self):
        """As in coremltools' own packages, no default is left for the runtime to fill in."""
        block = self.spec.mlProgram.functions["main"].block_specializations["CoreML7"]
        written = [op for op in block.operations if op.type != "const"]
        for op, message in zip(self.ops, written, strict=True):
            assert set(op.inputs) == set(message.inputs), op
            if op.op_type.startswith("reduce_") and op.x.op:
                assert op.x.op.op_type != "transpose"

    def predict(self, inputs):
        values = {self.main.inputs[name]: value for name, value in inputs.items()}

        def read(variable):
            if isinstance(variable, list | tuple):
                return [read(item) for item in variable]
            return values.get(variable, variable.val)

        for op in self.ops:
            with np.errstate(all="ignore"):
                result = OPS[op.op_type](**{key: read(item) for key, item in op.inputs.items()})
            dtype, shape = variable_type(op.outputs[0])
            assert result.shape == shape, op
            values[op.outputs[0]] = result.astype(dtype)
        return {variable.name: values[variable] for variable in self.main.outputs}


def as_port(array, port):
    kind, bits = port["dtype"][0], port["dtype"][1:]
    return array.astype(PLAN_TYPES[kind] + bits if kind in PLAN_TYPES else bool).reshape(
        port["shape"]
    )


class Plan:
    """An exported folder, which it runs as docs/coreml.md says."""

    def __init__(self, folder):
        self.folder = folder
        self.manifest = json.loads((folder / "plan.json").read_text())
        assert (self.manifest["format"], self.manifest["version"]) == ("trivet-coreml-plan", 1)
        self.segments = self.manifest["segments"]
        self.devices = [segment["device"] for segment in self.segments]
        self.packages = {
            segment["path"]: Package(folder / segment["path"])
            for segment in self.segments
            if segment["device"] == "coreml"
        }
        self.op_types = [op.op_type for package in self.packages.values() for op in package.ops]
        self.host_nodes = [node for segment in self.segments for node in segment.get("nodes", [])]

    def run_package(self, segment, inputs):
        package = self.packages[segment["path"]]
        features = {}
        for port, value in zip(segment["inputs"], inputs, strict=True):
            dtype, shape = variable_type(package.main.inputs[port["name"]])
            features[port["name"]] = value.astype(dtype).reshape(shape)
        results = package.predict(features)
        return [as_port(results[port["name"]], port) for port in segment["outputs"]]

    def run_module(self, segment, inputs):
        scratch = self.folder.parent
        options = []
        for index, value in enumerate(inputs):
            np.save(scratch / f"crossing{index}.npy", value)
            options += ["-i", scratch / f"crossing{index}.npy"]
        listing = trivet("run", self.folder / segment["path"], *options, "-o", scratch / "crossed")
        return [np.load(line.split("  ")[0]) for line in listing.stdout.splitlines()]

    def run(self, inputs):
        ports = self.manifest["inputs"]
        values = {port["value"]: np.asarray(x) for port, x in zip(ports, inputs, strict=True)}
        for segment in self.segments:
            run = self.run_package if segment["device"] == "coreml" else self.run_module
            results = run(segment, [values[port["value"]] for port in segment["inputs"]])
            values.update(zip([port["value"] for port in segment["outputs"]], results, strict=True))
        return [values[port["value"]] for port in self.manifest["outputs"]]
