"""Lazy tensors."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _indexing, _native, _ufuncs
from ._values import Value, apply, constant, convert, dense, floating, lift

Axes: TypeAlias = int | tuple[int, ...] | None

# The values of trv_reduction.
SUM, PRODUCT, MAX, MIN, AND, OR = range(6)

DLPACK_CPU = (1, 0)


def unwrap(data: Any) -> Any:
    return data._value if isinstance(data, Tensor) else data


def wrap(value: Value) -> Tensor:
    made = object.__new__(Tensor)
    made._value = value
    return made


def borrow(data: Any) -> _native.Handle:
    """The elements of a Tensor or of any array, for the length of a call."""
    return data._value.read() if isinstance(data, Tensor) else _arrays.borrow(data)


def computed(data: Any) -> Any:
    """`data` with a NumPy array for each Tensor in it."""
    if type(data) in (list, tuple):
        return type(data)(computed(item) for item in data)
    if type(data) is dict:
        return {key: computed(item) for key, item in data.items()}
    return data.numpy() if isinstance(data, Tensor) else data


def unary(ufunc: np.ufunc) -> Callable[[Tensor], Tensor]:
    return lambda self: wrap(_ufuncs.call(ufunc, self._value))


def binary(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        operands = (unwrap(other), self._value) if is_reflected else (self._value, unwrap(other))
        return wrap(_ufuncs.call(ufunc, *operands))

    return method


def both_ways(ufunc: np.ufunc) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    return binary(ufunc), binary(ufunc, is_reflected=True)


def spread(arguments: tuple[Any, ...]) -> list[int]:
    """Takes f(2, 3) and f((2, 3)) alike."""
    is_packed = len(arguments) == 1 and np.ndim(arguments[0]) == 1
    return [operator.index(item) for item in (arguments[0] if is_packed else arguments)]


class Tensor:
    """An immutable array that is computed when it is read, with NumPy's rules for types.

    Operations are checked at once and recorded, and then run as a few fused kernels.
    """

    __slots__ = ("__weakref__", "_value")
    _value: Value

    def __init__(self) -> None:
        raise TypeError("a Tensor comes from trivet.tensor() or trivet.from_dlpack()")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def size(self) -> int:
        return self._value.size

    @property
    def is_sparse(self) -> bool:
        return self._value.is_sparse

    # Reading

    def numpy(self) -> NDArray[Any]:
        """The elements, as a read-only array that shares the tensor's memory."""
        array = _arrays.to_numpy(dense(self._value).read())
        array.flags.writeable = False
        return array

    def scipy(self) -> Any:
        """A copy of a sparse tensor's stored elements, as a SciPy sparse array."""
        if not self.is_sparse:
            raise TypeError("the tensor is dense: use numpy()")
        return _arrays.to_scipy(self._value.read()).copy()

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if self.is_sparse or not self._value.recorder.is_stream:
            kind = "sparse" if self.is_sparse else "captured"
            return f"Tensor({kind}, shape={self.shape}, dtype={self.dtype})"
        text = np.array2string(self.numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({text}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.scipy() if self.is_sparse else self.numpy(),)

    # Other libraries

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc in _ufuncs.RULES:
            return wrap(_ufuncs.call(ufunc, *map(unwrap, inputs)))
        return getattr(ufunc, method)(*computed(inputs), **computed(options))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return function(*computed(arguments), **computed(options))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if stream not in (None, -1) or tuple(dl_device or DLPACK_CPU) != DLPACK_CPU:
            raise BufferError("a Tensor lies on the CPU, and is exported only there")
        elements = _arrays.copy(self.numpy()) if copy else self._value.read()
        is_versioned = max_version is not None and max_version[0] >= 1
        return _native.tensor_to_dlpack(elements, is_versioned, bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    # Operators

    __add__, __radd__ = both_ways(np.add)
    __sub__, __rsub__ = both_ways(np.subtract)
    __mul__, __rmul__ = both_ways(np.multiply)
    __truediv__, __rtruediv__ = both_ways(np.divide)
    __floordiv__, __rfloordiv__ = both_ways(np.floor_divide)
    __mod__, __rmod__ = both_ways(np.remainder)
    __pow__, __rpow__ = both_ways(np.power)
    __matmul__, __rmatmul__ = both_ways(np.matmul)
    __and__, __rand__ = both_ways(np.bitwise_and)
    __or__, __ror__ = both_ways(np.bitwise_or)
    __xor__, __rxor__ = both_ways(np.bitwise_xor)
    __lshift__, __rlshift__ = both_ways(np.left_shift)
    __rshift__, __rrshift__ = both_ways(np.right_shift)
    __lt__, __gt__ = both_ways(np.less)
    __le__, __ge__ = both_ways(np.less_equal)
    __eq__ = binary(np.equal)  # type: ignore[assignment]
    __ne__ = binary(np.not_equal)  # type: ignore[assignment]
    __neg__ = unary(np.negative)
    __pos__ = unary(np.positive)
    __abs__ = unary(np.absolute)
    __invert__ = unary(np.invert)

    def __getitem__(self, key: Any) -> Tensor:
        items = key if isinstance(key, tuple) else (key,)
        return wrap(_indexing.index(self._value, [unwrap(item) for item in items]))

    # Shapes and types

    def astype(self, dtype: DTypeLike) -> Tensor:
        return wrap(convert(self._value, np.dtype(dtype)))

    def to_dense(self) -> Tensor:
        return wrap(dense(self._value))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return wrap(apply("reshape", (self._value,), spread(shape)))

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        order = normalize_axis_tuple(spread(axes) or list(range(self.ndim))[::-1], self.ndim)
        if not self.is_sparse:
            return wrap(apply("transpose", (self._value,), order))
        letters = string.ascii_lowercase[: self.ndim]
        spec = f"{letters}->{''.join(letters[axis] for axis in order)}"
        return wrap(apply("contract", (self._value,), spec)).astype(self.dtype)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    # Reductions

    def _axes(self, axis: Axes) -> tuple[int, ...]:
        return tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)

    def _reduce(self, reduction: int, axis: Axes, keepdims: bool) -> Tensor:
        axes = self._axes(axis)
        if reduction in (MAX, MIN) and any(self.shape[axis] == 0 for axis in axes):
            raise ValueError("an empty axis has no greatest or least element")
        if not self.is_sparse:
            return wrap(apply("reduce", (self._value,), reduction, axes, keepdims))

        result = wrap(dense(apply("reduce_sparse", (self._value,), reduction, axes)))
        kept = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        return result.reshape(kept) if keepdims else result

    def _widened(self) -> Tensor:
        wide = {"b": np.int64, "i": np.int64, "u": np.uint64}
        return self.astype(wide.get(self.dtype.kind, self.dtype))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._widened()._reduce(SUM, axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._widened()._reduce(PRODUCT, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce(MAX, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce(MIN, axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.astype(np.bool_)._reduce(AND, axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.astype(np.bool_)._reduce(OR, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return wrap(apply("mean", (floating(self._value),), self._axes(axis), keepdims))

    def var(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return wrap(apply("variance", (floating(self._value),), self._axes(axis), keepdims))

    def std(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return wrap(apply("sqrt", (self.var(axis, keepdims=keepdims)._value,)))

    def _along(self, op: str, axis: int | None, *attributes: object) -> Tensor:
        """None stands for the one axis of the flattened tensor."""
        x = self.reshape(self.size) if axis is None else self
        return wrap(apply(op, (x._value,), normalize_axis_index(axis or 0, x.ndim), *attributes))

    def argmax(self, axis: int | None = None) -> Tensor:
        return self._along("argmax", axis)

    def argmin(self, axis: int | None = None) -> Tensor:
        return self._along("argmin", axis)

    def cumsum(self, axis: int | None = None) -> Tensor:
        return self._widened()._along("cumsum", axis)


def tensor(data: Any, /, dtype: DTypeLike | None = None) -> Tensor:
    """A copy of numbers, of an array of any library, or of a SciPy sparse array."""
    if dtype is not None and isinstance(data, list | tuple | int | float):
        data = np.array(data, dtype)
    made = wrap(lift(unwrap(data)))
    return made if dtype is None else made.astype(dtype)


def from_dlpack(array: Any, /) -> Tensor:
    """A Tensor that shares the array's memory, unless that is strided or misaligned.

    Trivet never writes to it. Leave it unchanged until what depends on it has been read.
    """
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{type(array).__name__} does not support DLPack")
    return wrap(constant(borrow(array)))
