"""NumPy's ufuncs as ops, with NumPy's choice of types."""

import functools
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import DType
from ._values import Value, apply, convert, is_number, lift, stand_ins


def op(name: str) -> Callable[..., Value]:
    return lambda *operands: apply(name, operands)


def unless(kinds: str, name: str) -> Callable[[Value], Value]:
    """An op that leaves those kinds of type as they are."""
    return lambda x: x if x.dtype.kind in kinds else apply(name, (x,))


def logical(name: str) -> Callable[..., Value]:
    return lambda *operands: apply(name, [convert(x, np.dtype(np.bool_)) for x in operands])


def floor_divide(a: Value, b: Value) -> Value:
    """The truncated quotient, less one where the two kinds of remainder differ."""
    remainder, quotient = apply("rem", (a, b)), apply("div", (a, b))
    if a.dtype.kind not in "iu":
        whole = apply("round_even", (apply("div", (apply("sub", (a, remainder)), b)),))
        quotient = apply("select", (apply("equal", (b, convert(0, b.dtype))), quotient, whole))
    differs = apply("not_equal", (remainder, apply("mod", (a, b))))
    return apply("sub", (quotient, convert(differs, a.dtype)))


def is_finite(x: Value) -> Value:
    return apply("equal", (x, x)) if x.dtype.kind in "biu" else apply("is_finite", (x,))


def shift_right(a: Value, b: Value) -> Value:
    return apply("shift_right_logical" if a.dtype.kind == "u" else "shift_right_arithmetic", (a, b))


SAME_NAMES = "sign sqrt cbrt exp expm1 log log1p sin cos tan sinh cosh tanh matmul equal not_equal"
SAME_NAMES += " less less_equal greater greater_equal asin acos atan asinh acosh atanh atan2"

RULES: dict[Any, Callable[..., Value]] = {
    **{getattr(np, name): op(name) for name in SAME_NAMES.split()},
    np.add: op("add"),
    np.subtract: op("sub"),
    np.multiply: op("mul"),
    np.divide: op("div"),
    np.floor_divide: floor_divide,
    np.remainder: op("mod"),
    np.fmod: op("rem"),
    np.power: op("pow"),
    np.square: lambda x: apply("mul", (x, x)),
    np.maximum: op("max"),
    np.minimum: op("min"),
    np.negative: op("neg"),
    np.positive: lambda x: x,
    np.absolute: unless("bu", "abs"),
    np.floor: unless("biu", "floor"),
    np.ceil: unless("biu", "ceil"),
    np.rint: op("round_even"),
    np.isfinite: is_finite,
    np.isnan: lambda x: apply("not_equal", (x, x)),
    np.bitwise_and: op("and"),
    np.bitwise_or: op("or"),
    np.bitwise_xor: op("xor"),
    np.invert: op("not"),
    np.left_shift: op("shift_left"),
    np.right_shift: shift_right,
    np.logical_and: logical("and"),
    np.logical_or: logical("or"),
    np.logical_xor: logical("xor"),
    np.logical_not: logical("not"),
}

COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}

# The values of trv_combiner.
UNIONS: dict[Any, int] = {np.add: 0, np.maximum: 2, np.minimum: 3, np.subtract: 6}
MULTIPLY = 1


@functools.lru_cache(maxsize=None, typed=True)
def operand_dtype(ufunc: Any, *dtypes: Any) -> DType:
    asked, meanings = stand_ins(dtypes)
    dtype = np.result_type(*ufunc.resolve_dtypes((*asked, None))[:-1])
    return meanings.get(dtype, dtype)


def scale(x: Value, factor: Value) -> Value:
    letters = string.ascii_lowercase[: len(x.shape)]
    return apply("contract", (x, factor), f"{letters},->{letters}")


def call_sparse(ufunc: Any, operands: list[Value]) -> Value:
    """Only what keeps the elements that are not stored at 0."""
    a, b = operands[0], operands[-1]
    if ufunc is np.matmul:
        return apply("matmul", operands)
    if ufunc is np.negative:
        return scale(a, convert(-1, a.dtype))
    if ufunc is np.multiply and not (a.shape and b.shape):
        return scale(a, b) if a.shape else scale(b, a)
    if ufunc is np.divide and not b.shape:
        return scale(a, apply("div", (convert(1, b.dtype), b)))
    if ufunc is np.multiply:
        return apply("intersect", operands, MULTIPLY)
    if ufunc in UNIONS:
        return apply("union", operands, UNIONS[ufunc])
    raise TypeError(f"{ufunc.__name__} does not take a sparse tensor: use to_dense() first")


def is_integer(x: Any) -> bool:
    return x.dtype.kind in "iu" if isinstance(x, Value) else type(x) is int


def compare_integers(ufunc: Any, a: Any, b: Any) -> Value | None:
    """NumPy compares integers exactly, even if no type holds both. None if one does."""

    def in_order(mine: Any, other: Any, is_first: bool) -> tuple[Any, Any]:
        return (mine, other) if is_first else (other, mine)

    for x, other, is_first in ((a, b, True), (b, a, False)):
        if not isinstance(x, Value):
            continue
        if not isinstance(other, Value):
            if not np.iinfo(x.dtype).min <= other <= np.iinfo(x.dtype).max:
                always = lift(ufunc(*in_order(x.dtype.type(0), other, is_first)))
                return apply("broadcast", (always,), x.shape)
        elif x.dtype.kind == "i" and other.dtype == np.uint64:
            if_negative = lift(ufunc(*in_order(-1, 0, is_first)))
            otherwise = call(ufunc, *in_order(convert(x, other.dtype), other, is_first))
            return apply("select", (call(np.less, x, 0), if_negative, otherwise))
    return None


def call(ufunc: Any, *inputs: Any) -> Value:
    lifted = [x if is_number(x) else lift(x) for x in inputs]
    compares_integers = ufunc in COMPARISONS and all(map(is_integer, lifted))
    if compares_integers and (exact := compare_integers(ufunc, *lifted)):
        return exact

    dtypes: list[Any] = [x.dtype if isinstance(x, Value) else type(x) for x in lifted]
    dtype = operand_dtype(ufunc, *dtypes)
    if ufunc is np.power and is_number(inputs[1]) and inputs[1] == 2:
        return call(np.multiply, *[convert(lifted[0], dtype)] * 2)

    operands = [convert(x, dtype) for x in lifted]
    if operands[0].is_sparse or operands[-1].is_sparse:
        return call_sparse(ufunc, operands)
    return RULES[ufunc](*operands)
