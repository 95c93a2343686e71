"""Functions of lazy tensors. Each operand may also be a number or an array, which is copied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _ufuncs
from ._tensor import Tensor, spread, tensor, unwrap, wrap
from ._values import apply, convert, floating, promote


def elementwise(ufunc: np.ufunc, *operands: Any) -> Tensor:
    return wrap(_ufuncs.call(ufunc, *map(unwrap, operands)))


def of_floats(op: str, x: Any, *attributes: object) -> Tensor:
    return wrap(apply(op, (floating(unwrap(x)),), *attributes))


def exp(x: Any, /) -> Tensor:
    return elementwise(np.exp, x)


def log(x: Any, /) -> Tensor:
    return elementwise(np.log, x)


def sqrt(x: Any, /) -> Tensor:
    return elementwise(np.sqrt, x)


def sin(x: Any, /) -> Tensor:
    return elementwise(np.sin, x)


def cos(x: Any, /) -> Tensor:
    return elementwise(np.cos, x)


def tanh(x: Any, /) -> Tensor:
    return elementwise(np.tanh, x)


def maximum(a: Any, b: Any, /) -> Tensor:
    return elementwise(np.maximum, a, b)


def minimum(a: Any, b: Any, /) -> Tensor:
    return elementwise(np.minimum, a, b)


def matmul(a: Any, b: Any, /) -> Tensor:
    return elementwise(np.matmul, a, b)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Tensor:
    raised = tensor(x) if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def where(condition: Any, if_true: Any, if_false: Any, /) -> Tensor:
    truth = convert(unwrap(condition), np.dtype(np.bool_))
    return wrap(apply("select", (truth, *promote(unwrap(if_true), unwrap(if_false)))))


def erf(x: Any, /) -> Tensor:
    return of_floats("erf", x)


def sigmoid(x: Any, /) -> Tensor:
    return of_floats("sigmoid", x)


def relu(x: Any, /) -> Tensor:
    return maximum(x, 0)


def silu(x: Any, /) -> Tensor:
    return of_floats("silu", x)


def gelu(x: Any, /) -> Tensor:
    """By the error function, and not its approximation."""
    return of_floats("gelu", x)


def softmax(x: Any, /, axis: int = -1) -> Tensor:
    return wrap(floating(unwrap(x)))._along("softmax", axis)


def log_softmax(x: Any, /, axis: int = -1) -> Tensor:
    return wrap(floating(unwrap(x)))._along("log_softmax", axis)


def layer_norm(x: Any, /, *, epsilon: float = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon), along the last axis."""
    return of_floats("layer_norm", x, epsilon)


def rms_norm(x: Any, /, *, epsilon: float = 1e-5) -> Tensor:
    """x / sqrt(mean(x ** 2) + epsilon), along the last axis."""
    return of_floats("rms_norm", x, epsilon)


def sort(x: Any, /, axis: int = -1, *, descending: bool = False) -> Tensor:
    """Stable, with floats in IEEE 754's total order."""
    return tensor(x)._along("sort", axis, descending)


def argsort(x: Any, /, axis: int = -1, *, descending: bool = False) -> Tensor:
    return tensor(x)._along("argsort", axis, descending)


def broadcast_to(x: Any, /, shape: int | Sequence[int]) -> Tensor:
    return wrap(apply("broadcast", (tensor(x)._value,), spread((shape,))))


def concat(parts: Sequence[Any], /, axis: int = 0) -> Tensor:
    values = promote(*map(unwrap, parts))
    return wrap(apply("concat", values, normalize_axis_index(axis, len(values[0].shape))))


def stack(parts: Sequence[Any], /, axis: int = 0) -> Tensor:
    def with_new_axis(part: Tensor) -> Tensor:
        at = normalize_axis_index(axis, part.ndim + 1)
        return part.reshape(*part.shape[:at], 1, *part.shape[at:])

    return concat([with_new_axis(tensor(part)) for part in parts], axis)
