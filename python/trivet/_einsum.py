"""Einsum over any mix of sparse and dense operands."""

import math
import re
from typing import Any, Literal

from . import _arrays, _native
from ._runtime import interruptible
from ._tensor import Tensor, borrow, unwrap, wrap
from ._values import Value, apply, constant, promote

Semiring = Literal["plus.times", "min.plus", "max.times", "max.min", "or.and"]

# Fewer terms than this are summed before anybody could press Ctrl-C.
LONG_WORK = 10**8


def most_terms(spec: str, operands: tuple[Any, ...]) -> float:
    """A bound: no more than one operand stores, times every index that it does not have."""
    terms = spec.replace(" ", "").partition("->")[0].split(",")
    shapes = [getattr(x, "shape", ()) for x in operands]
    pairs = list(zip(terms, shapes, strict=False))
    sizes = {c: size for term, shape in pairs for c, size in zip(term, shape, strict=False)}
    bounds = [
        getattr(x, "nnz", math.prod(shape)) * math.prod(sizes[c] for c in sizes if c not in term)
        for x, (term, shape) in zip(operands, pairs, strict=False)
    ]
    return min(bounds, default=0)


def as_matrix_product(spec: str, values: list[Value]) -> Value | None:
    """The dense kernels take two operands in which each letter is shared or kept."""
    match = re.fullmatch(r"([a-zA-Z]*),([a-zA-Z]*)->([a-zA-Z]*)", spec.replace(" ", ""))
    if not match or [len(x.shape) for x in values if not x.is_sparse] != [
        len(match[1]),
        len(match[2]),
    ]:
        return None

    a, b, result = match.groups()
    batch = [c for c in a if c in b and c in result]
    summed = [c for c in a if c in b and c not in result]
    made = batch + [c for c in a if c not in b] + [c for c in b if c not in a]
    has_repeats = len(set(a)) < len(a) or len(set(b)) < len(b)
    if len(values) != 2 or has_repeats or sorted(made) != sorted(result):
        return None

    axes = [[term.index(c) for c in letters] for letters in (batch, summed) for term in (a, b)]
    return apply("transpose", (apply("dot", values, *axes),), [made.index(c) for c in result])


def einsum(
    spec: str, /, *operands: Any, semiring: Semiring = "plus.times", mask: Any = None
) -> Any:
    """NumPy's einsum without the ellipsis, for SciPy's sparse arrays too.

    It gives a Tensor if an operand is one, and otherwise a NumPy or a SciPy array. What a sparse
    operand or result does not store is the semiring's zero. With a `mask`, only the elements that
    the mask stores are computed.
    """
    is_lazy = any(isinstance(x, Tensor) for x in operands)
    if is_lazy and semiring == "plus.times" and mask is None:
        values = promote(*map(unwrap, operands))
        product = None if values[0].dtype.kind == "b" else as_matrix_product(spec, values)
        return wrap(product or apply("contract", values, spec))

    tensors = tuple(borrow(x) for x in operands)
    chosen = None if mask is None else borrow(mask)
    result = interruptible(
        lambda: _native.einsum(spec, tensors, semiring, chosen),
        most_terms(spec, operands) >= LONG_WORK,
    )
    return wrap(constant(result)) if is_lazy else _arrays.to_python(result)
