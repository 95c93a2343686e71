"""Trivet, a tensor compiler and runtime: graphs, lazy tensors, sparse arrays and text models.

The public interface is what this module lists.
"""

from . import _native
from ._einsum import einsum
from ._encoder import Encoder
from ._errors import (
    CheckFailedError,
    Error,
    InvalidArgumentError,
    InvalidDataError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    SystemFailureError,
    UnsupportedError,
)
from ._functions import (
    argsort,
    broadcast_to,
    clip,
    concat,
    cos,
    erf,
    exp,
    gelu,
    layer_norm,
    log,
    log_softmax,
    matmul,
    maximum,
    minimum,
    relu,
    rms_norm,
    sigmoid,
    silu,
    sin,
    softmax,
    sort,
    sqrt,
    stack,
    tanh,
    where,
)
from ._graph import Graph, Port, capture, load
from ._language_model import Generation, GenerationOptions, LanguageModel
from ._runtime import RuntimeInfo, configure, runtime_info
from ._tensor import Tensor, from_dlpack, tensor
from ._tokenizer import Tokenizer

__version__: str = _native.VERSION

__all__ = [
    "CheckFailedError",
    "Encoder",
    "Error",
    "Generation",
    "GenerationOptions",
    "Graph",
    "InvalidArgumentError",
    "InvalidDataError",
    "LanguageModel",
    "NotFoundError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Port",
    "RuntimeInfo",
    "SystemFailureError",
    "Tensor",
    "Tokenizer",
    "UnsupportedError",
    "argsort",
    "broadcast_to",
    "capture",
    "clip",
    "concat",
    "configure",
    "cos",
    "einsum",
    "erf",
    "exp",
    "from_dlpack",
    "gelu",
    "layer_norm",
    "load",
    "log",
    "log_softmax",
    "matmul",
    "maximum",
    "minimum",
    "relu",
    "rms_norm",
    "runtime_info",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "sort",
    "sqrt",
    "stack",
    "tanh",
    "tensor",
    "where",
]

# Tracebacks and pickles then name what will stay, and not a private module.
for _name in __all__:
    globals()[_name].__module__ = __name__
