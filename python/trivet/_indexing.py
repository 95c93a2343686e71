"""NumPy's indexing, as slices and one gather."""

import math
import operator
from typing import Any

import numpy as np

from . import _arrays
from ._ufuncs import call
from ._values import Value, apply, convert, lift

INT64 = np.dtype(np.int64)


def read_item(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, a NumPy array, or a Value of integers."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return operator.index(item)
    if isinstance(item, Value) and item.dtype.kind in "iu":
        return item

    array = _arrays.to_numpy(item.read()) if isinstance(item, Value) else np.asarray(item)
    if array.size == 0 and not hasattr(item, "dtype"):
        return array.astype(INT64)
    if array.dtype.kind not in "biu" or (array.dtype.kind == "b" and array.ndim == 0):
        raise IndexError("an index is an integer, a slice, None, ..., or an array of ints or bools")
    return array


def is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b"


def spell_out(items: list[Any], shape: tuple[int, ...]) -> list[Any]:
    """An item for each axis and each None, with masks turned into indices."""
    used = sum(x.ndim if is_mask(x) else x is not None and x is not Ellipsis for x in items)
    ellipses = sum(x is Ellipsis for x in items)
    if used > len(shape) or ellipses > 1:
        raise IndexError(f"too many indices for a tensor of shape {shape}")

    spelled: list[Any] = []
    for item in items if ellipses else [*items, Ellipsis]:
        axis = sum(x is not None for x in spelled)
        if item is Ellipsis:
            spelled += [slice(None)] * (len(shape) - used)
        elif not is_mask(item):
            spelled.append(item)
        elif item.shape == shape[axis : axis + item.ndim]:
            spelled += item.nonzero()
        else:
            raise IndexError(f"a mask of shape {item.shape} does not fit axis {axis} of {shape}")
    return spelled


def check_bounds(item: Any, size: int, axis: int) -> None:
    outside = np.extract((item < -size) | (item >= size), item)
    if outside.size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {size}")


def take_ranges(x: Value, ranges: list[range]) -> Value:
    forward = [(r if r.step > 0 else r[::-1]) or range(0) for r in ranges]
    if forward != [range(size) for size in x.shape]:
        starts = [r.start for r in forward]
        limits = [r[-1] + 1 if r else 0 for r in forward]
        x = apply("slice", (x,), starts, limits, [r.step if len(r) > 1 else 1 for r in forward])

    backward = [axis for axis, r in enumerate(ranges) if r.step < 0]
    return apply("reverse", (x,), backward) if backward else x


def gather(x: Value, picks: dict[int, Any], place: int) -> Value:
    """Merges the picked axes into one at `place` among the others, and takes along it."""
    flat: Any = 0
    for axis, pick in picks.items():
        size, places = x.shape[axis], convert(lift(pick), INT64)
        wrapped = apply("select", (call(np.less, places, 0), call(np.add, places, size), places))
        clamped = call(np.minimum, call(np.maximum, wrapped, 0), size - 1)
        flat = call(np.add, call(np.multiply, flat, size), clamped)

    others = [axis for axis in range(len(x.shape)) if axis not in picks]
    sizes = [x.shape[axis] for axis in others]
    sizes.insert(place, math.prod(x.shape[axis] for axis in picks))
    ordered = apply("transpose", (x,), [*others[:place], *picks, *others[place:]])
    return apply("take", (apply("reshape", (ordered,), sizes), flat), place)


def index(x: Value, key: list[Any]) -> Value:
    given = [read_item(item) for item in key]
    ranges: list[range] = []
    shape: list[int] = []
    picks: dict[int, Any] = {}
    place = None

    for item in spell_out(given, x.shape):
        if item is None:
            shape.append(1)
            continue

        size = x.shape[len(ranges)]
        if isinstance(item, slice):
            ranges.append(range(size)[item])
            shape.append(len(ranges[-1]))
            continue

        place = len(shape) if place is None else place
        if not isinstance(item, Value):
            check_bounds(item, size, len(ranges))
        if isinstance(item, int):
            ranges.append(range(item % size, item % size + 1))
        else:
            picks[len(shape)] = item
            ranges.append(range(size))
            shape.append(size)

    x = take_ranges(x, ranges)
    x = x if tuple(shape) == x.shape else apply("reshape", (x,), shape)
    if place is None or not picks:
        return x

    # The axes of the indices come first unless the arrays and integers stand side by side.
    picking = [i for i, item in enumerate(given) if isinstance(item, int | np.ndarray | Value)]
    return gather(x, picks, place if picking[-1] - picking[0] < len(picking) else 0)
