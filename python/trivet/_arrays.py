"""The arrays of NumPy, SciPy and DLPack as tensors of the library, and back."""

import importlib
import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import UnsupportedError
from ._runtime import runtime

DType: TypeAlias = np.dtype[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES: dict[str, DType] = {
    "bool": np.dtype(np.bool_),
    "bf16": BFLOAT16,
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}

SPARSE_DTYPES = [DTYPES[name] for name in ("bool", "i32", "i64", "f32", "f64")]
SCHEMES = ("csr", "csc", "coo")


def dtype_name(dtype: DType) -> str:
    if dtype not in NAMES:
        raise TypeError(f"Trivet has no tensors of {dtype}")
    return NAMES[dtype]


def numpy_dtype(name: str) -> DType:
    if name not in DTYPES:
        raise UnsupportedError(f"NumPy has no arrays of {name}")
    return DTYPES[name]


def is_scipy(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def from_numpy(array: NDArray[Any]) -> _native.Handle:
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return _native.tensor_from_buffer(runtime().handle, array, dtype_name(array.dtype))


def from_dlpack(source: Any) -> _native.Handle:
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = source.__dlpack__()
    return _native.tensor_from_dlpack(runtime().handle, capsule)


def from_scipy(matrix: Any) -> _native.Handle:
    if matrix.format != "coo" and (matrix.ndim != 2 or matrix.format not in SCHEMES):
        matrix = matrix.tocsr() if matrix.ndim == 2 else matrix.tocoo()

    # SciPy's flag does not tell whether coordinates are sorted by row.
    if matrix.format == "coo" or not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.has_canonical_format = False
        matrix.sum_duplicates()

    if matrix.format == "coo":
        indices = [None, *matrix.coords]
    elif matrix.format == "csr":
        indices = [matrix.indptr, None, matrix.indices[: matrix.nnz]]
    else:
        indices = [matrix.indptr, matrix.indices[: matrix.nnz], None]

    index_dtype = np.result_type(np.int32, *(part for part in indices if part is not None))
    dtype = next((dtype for dtype in SPARSE_DTYPES if np.can_cast(matrix.dtype, dtype)), None)
    parts = (
        from_numpy(np.asarray(matrix.data[: matrix.nnz], dtype)),
        *(None if part is None else from_numpy(np.asarray(part, index_dtype)) for part in indices),
    )
    scheme = SCHEMES.index(matrix.format)
    return _native.sparse_from_parts(runtime().handle, scheme, matrix.shape, parts)


def borrow(data: Any) -> _native.Handle:
    """A tensor over the same memory, wherever the layout allows it."""
    if isinstance(data, np.ndarray):
        return from_numpy(data)
    if hasattr(data, "__dlpack__"):
        return from_dlpack(data)
    return from_scipy(data) if is_scipy(data) else from_numpy(np.asarray(data))


def copy(data: Any) -> _native.Handle:
    """A tensor that later changes to `data` leave alone."""
    if is_scipy(data):
        return from_scipy(data.copy())
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        data = to_numpy(from_dlpack(data))
    return from_numpy(np.array(data, order="C"))


def to_numpy(tensor: _native.Handle) -> NDArray[Any]:
    """A writable view of a dense tensor, which it keeps alive."""
    name, shape, _ = _native.tensor_type(tensor)
    return np.ndarray(shape, numpy_dtype(name), tensor)


def to_scipy(tensor: _native.Handle) -> Any:
    """A SciPy array that may share the tensor's memory."""
    sparse = importlib.import_module("scipy.sparse")
    name, shape, _ = _native.tensor_type(tensor)
    scheme, count, parts = _native.sparse_to_parts(runtime().handle, tensor)
    values, *indices = [None if part is None else to_numpy(part) for part in parts]
    values = np.ones(count, numpy_dtype(name)) if values is None else values
    indices = [part for part in indices if part is not None]

    if SCHEMES[scheme] == "coo":
        return sparse.coo_array((values, tuple(indices)), shape=shape)
    make = sparse.csr_array if SCHEMES[scheme] == "csr" else sparse.csc_array
    return make((values, indices[1], indices[0]), shape=shape)


def to_python(tensor: _native.Handle) -> Any:
    return to_scipy(tensor) if _native.tensor_type(tensor)[2] else to_numpy(tensor)
