"""Values of a stream or of a graph that is being captured, and recording ops on them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arrays, _native
from ._arrays import BFLOAT16, DType
from ._errors import InvalidArgumentError
from ._runtime import Runtime, interruptible, runtime

# A stream runs by itself once so many ops wait.
QUEUE_LIMIT = 512

# Ops that name fewer elements than this are done before anybody could press Ctrl-C.
LONG_WORK = 1 << 24


class Recorder:
    """A stream, or the builder of a capture."""

    def __init__(self, owner: Runtime, is_stream: bool) -> None:
        self.runtime = owner
        self.handle = _native.builder_create(owner.session("cpu"), is_stream)
        self.is_stream = is_stream
        self.is_open = True
        self.waiting = 0
        self.work = 0

    def record(self, op: str, operands: Sequence["Value"], *attributes: object) -> "Value":
        if not self.is_open:
            raise InvalidArgumentError("this tensor belongs to a capture that has ended")

        own = [self.adopt(x) for x in operands]
        handles = tuple([x.handle for x in own])
        result = Value(self, *_native.apply(self.handle, op, handles, attributes))
        self.waiting += 1
        self.work += result.size + sum([x.size for x in own])
        if self.is_stream and self.waiting >= QUEUE_LIMIT:
            interruptible(lambda: _native.stream_flush(self.handle), self.take_queue())
        return result

    def adopt(self, value: "Value") -> "Value":
        """A value of another recorder is computed, and becomes a constant."""
        return value if value.recorder is self else self.record("constant", (), value.read())

    def take_queue(self) -> bool:
        """Whether what waits may take long."""
        is_long, self.waiting, self.work = self.work >= LONG_WORK, 0, 0
        return is_long


class Value:
    __slots__ = ("dtype", "handle", "is_sparse", "recorder", "shape", "size")

    def __init__(
        self, recorder: Recorder, handle: _native.Handle, facts: tuple[str, tuple[int, ...], bool]
    ) -> None:
        self.recorder = recorder
        self.handle = handle
        name, self.shape, self.is_sparse = facts
        self.dtype = _arrays.DTYPES[name]
        self.size = math.prod(self.shape)

    def read(self) -> _native.Handle:
        owner = self.recorder
        if not owner.is_stream:
            raise InvalidArgumentError(
                "this tensor depends on an input of a capture, and has no elements"
            )
        return interruptible(
            lambda: _native.stream_read(owner.handle, self.handle), owner.take_queue()
        )


_stream: Recorder | None = None


def stream() -> Recorder:
    """The stream of the current runtime. If threads race to make it, values cross over."""
    global _stream
    if _stream is None or _stream.runtime is not runtime():
        _stream = Recorder(runtime(), is_stream=True)
    return _stream


def apply(op: str, operands: Sequence[Value], *attributes: object) -> Value:
    """Records an op in the capture that an operand belongs to, or else in the stream."""
    for operand in operands:
        if not operand.recorder.is_stream:
            return operand.recorder.record(op, operands, *attributes)
    return stream().record(op, operands, *attributes)


def constant(tensor: _native.Handle) -> Value:
    return apply("constant", (), tensor)


def is_number(data: object) -> bool:
    """Python's own numbers take the type of what they meet, as in NumPy."""
    return type(data) in (int, float)


def lift(data: Any) -> Value:
    return data if isinstance(data, Value) else constant(_arrays.copy(data))


def convert(data: Any, dtype: DType) -> Value:
    name = _arrays.dtype_name(dtype)
    if is_number(data) and dtype.kind in "biu":
        number = int(dtype.type(data))
        return apply("integer", (), name, number - (number >> 63 > 0) * (1 << 64))
    if is_number(data):
        return apply("scalar", (), name, data)

    value = lift(data)
    if value.dtype == dtype:
        return value
    return apply("convert_sparse" if value.is_sparse else "convert", (value,), name)


def dense(value: Value) -> Value:
    return apply("densify", (value,)) if value.is_sparse else value


def stand_ins(dtypes: Sequence[Any]) -> tuple[list[Any], dict[DType, DType]]:
    """NumPy's rules do not know bfloat16, so float16 plays its part.

    Gives the types to ask NumPy about, and how to read its answer.
    """
    half = np.dtype(np.float16)
    is_bfloat = [dtype is BFLOAT16 for dtype in dtypes]
    if not any(is_bfloat):
        return list(dtypes), {}
    other = np.dtype(np.float32) if any(dtype is half for dtype in dtypes) else half
    return [other if it else d for it, d in zip(is_bfloat, dtypes, strict=True)], {half: BFLOAT16}


def promote(*operands: Any) -> list[Value]:
    """The operands in the type that NumPy would give them together."""
    lifted = [x if is_number(x) else lift(x) for x in operands]
    asked, meanings = stand_ins([x.dtype if isinstance(x, Value) else x for x in lifted])
    dtype = np.result_type(*asked)
    return [convert(x, meanings.get(dtype, dtype)) for x in lifted]


def floating(data: Any) -> Value:
    value = lift(data)
    return convert(value, np.dtype(np.float64)) if value.dtype.kind in "biu" else value
