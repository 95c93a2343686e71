"""Graphs, loaded from a file or captured from a function."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _arrays, _native
from ._errors import InvalidArgumentError, NotFoundError
from ._runtime import PathLike, interruptible, runtime
from ._tensor import Tensor, borrow, tensor, wrap
from ._values import Recorder

FORMATS = {b".json": "json", b".mlir": "stablehlo", b".dot": "dot"}


@dataclass(frozen=True)
class Port:
    """An input or an output. The name may be empty, and None is a size that may vary."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name}{': ' if self.name else ''}{self.dtype}[{sizes}]"


def ports_of(function: _native.Handle, wants_outputs: bool) -> tuple[Port, ...]:
    return tuple(
        Port(name, _arrays.numpy_dtype(dtype), shape)
        for name, (dtype, shape, _) in _native.function_ports(function, wants_outputs)
    )


def typed_for(port: Port, data: Any) -> Any:
    """Python's own numbers and lists take the port's type. An array must have it."""
    if type(data) not in (bool, int, float, list, tuple):
        return data
    found = np.asarray(data)
    if found.size and found.dtype.kind == "f" and port.dtype.kind in "biu":
        raise TypeError(f"expected {port}, found floats")
    return np.asarray(data, port.dtype)


class Graph:
    """A function from arrays to arrays. It is compiled by its first call."""

    def __init__(self, function: _native.Handle, session: _native.Handle) -> None:
        """Use trivet.load() or trivet.capture()."""
        self._function = function
        self._session = session
        self._inputs = ports_of(function, wants_outputs=False)
        self._outputs = ports_of(function, wants_outputs=True)
        self._places = {port.name: i for i, port in enumerate(self._inputs) if port.name}

        # By which inputs are sparse.
        self._executables: dict[tuple[bool, ...], _native.Handle] = {}

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._outputs

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self._inputs, self._outputs))
        return f"<Graph ({inputs}) -> ({outputs})>"

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the graph. One output comes as an array, and several as a tuple."""
        given = self._arrange(dict(enumerate(inputs)), named)
        if len(given) < len(self._inputs):
            missing = [port.name or str(i) for i, port in enumerate(self._inputs) if i not in given]
            raise TypeError(f"{self} lacks its input {', '.join(missing)}")

        tensors = tuple([borrow(given[i]) for i in range(len(given))])
        storages = tuple([_native.tensor_type(x)[2] for x in tensors])
        executable = self._executables.get(storages) or self._compile(storages)
        made = _native.executable_run(executable, tensors, len(self._outputs))

        # A sparse result may be an input or a constant itself.
        results = [_arrays.to_python(x) for x in made]
        results = [x if isinstance(x, np.ndarray) else x.copy() for x in results]
        return results[0] if len(results) == 1 else tuple(results)

    def bind(self, constants: Mapping[Any, Any], /) -> "Graph":
        """A graph in which these inputs, by name or position, are constants.

        They are copied, and packed like weights.
        """
        given = self._arrange({}, constants)
        copies = {
            place: borrow(data) if isinstance(data, Tensor) else _arrays.copy(data)
            for place, data in given.items()
        }
        tensors = tuple(copies.get(place) for place in range(len(self._inputs)))
        return Graph(_native.function_bind(self._function, tensors), self._session)

    def save(
        self, path: PathLike, /, format: Literal["json", "stablehlo", "coreml", "dot"] | None = None
    ) -> None:
        """Writes the graph. trivet.load(), the command and the C API read the first two formats.

        Without `format`, the path must end in .json, .mlir or .dot.
        """
        name = os.fsencode(path)
        chosen = format or FORMATS.get(os.path.splitext(name)[1].lower())
        if chosen is None:
            raise ValueError(
                f"{os.fspath(path)} does not end in .json, .mlir or .dot: give a format"
            )
        interruptible(lambda: _native.function_save(self._function, chosen, name))

    def _arrange(self, given: dict[int, Any], named: Mapping[Any, Any]) -> dict[int, Any]:
        count = len(self._inputs)
        if len(given) > count:
            raise TypeError(f"{self} was given {len(given)} inputs")

        for key, data in named.items():
            place = key if key in range(count) else self._places.get(key)
            if place is None:
                raise TypeError(f"{self} has no input {key!r}")
            if place in given:
                raise TypeError(f"the input {key!r} was given twice")
            given[place] = data
        return {place: typed_for(self._inputs[place], data) for place, data in given.items()}

    def _compile(self, storages: tuple[bool, ...]) -> _native.Handle:
        def work() -> _native.Handle:
            function = self._function
            if any(storages):
                function = _native.function_with_sparse_inputs(function, storages)
            executable = _native.function_compile(self._session, function)
            return self._executables.setdefault(storages, executable)

        return interruptible(work)


def load(path: PathLike, /, *, device: str = "cpu", function: str | None = None) -> Graph:
    """Reads an ONNX model, StableHLO text, or what Graph.save() wrote.

    `device` is "cpu", "cuda[:N]" or "pjrt[:PLUGIN.so]". `function` names another function of the
    module than its main one.
    """
    name = os.fsencode(path)
    if os.path.isdir(name) or name.endswith((b".gguf", b".safetensors")):
        raise InvalidArgumentError(
            f"{os.fspath(path)} is no graph: use trivet.LanguageModel or trivet.Encoder"
        )

    owner = runtime()
    loaded = interruptible(lambda: _native.function_load(owner.handle, name, function))
    if loaded is None:
        raise NotFoundError(f"{os.fspath(path)} has no function {function or 'main'!r}")
    return Graph(loaded, interruptible(lambda: owner.session(device)))


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [""] * count)[:count]


def capture(function: Callable[..., Any], /, *examples: Any, device: str = "cpu") -> Graph:
    """Calls `function` once, on tensors with the examples' types and shapes, and keeps the graph.

    The function gives a Tensor or a tuple of them. Every other array that it uses is a constant.
    """
    owner = runtime()
    recorder = Recorder(owner, is_stream=False)
    inputs = []
    for name, example in zip(parameter_names(function, len(examples)), examples, strict=True):
        dtype, shape, is_sparse = _native.tensor_type(borrow(example))
        inputs.append(wrap(recorder.record("input", (), name, dtype, shape, is_sparse)))

    try:
        returned = function(*inputs)
        results = returned if isinstance(returned, tuple | list) else [returned]
        outputs = [recorder.adopt(tensor(result)._value).handle for result in results]
    finally:
        recorder.is_open = False
    return Graph(_native.builder_finish(recorder.handle, tuple(outputs)), owner.session(device))
