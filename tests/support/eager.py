"""Calls the shared library's op functions on a stream, with NumPy arrays for values."""

import ctypes as c

import numpy as np
from harness import BUILD

# In the order of trv_dtype. NumPy has no bf16.
NAMES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8"]
DTYPES = {np.dtype(name): number for number, name in enumerate(NAMES, 1)}


class Ints(c.Structure):
    _fields_ = [("count", c.c_int), ("values", c.c_int64 * 8)]


class Type(c.Structure):
    _fields_ = [
        ("dtype", c.c_int),
        ("storage", c.c_int),
        ("rank", c.c_int),
        ("dims", c.c_int64 * 8),
    ]


def ints(*values):
    return Ints(len(values), (c.c_int64 * 8)(*values))


def type_of(dtype, *dims):
    return Type(DTYPES[np.dtype(dtype)], 0, len(dims), (c.c_int64 * 8)(*dims))


class Stream:
    """`stream.add(a, b)` calls trv_add. A tuple is a trv_ints, and a list an array of values."""

    def __init__(self, device="cpu"):
        self.library = c.CDLL(str(BUILD / "libtrivet.so"))
        self.runtime, self.session, self.stream = c.c_void_p(), c.c_void_p(), c.c_void_p()
        self.check("runtime_create", None, c.byref(self.runtime))
        self.check("session_open", self.runtime, device.encode(), c.byref(self.session))
        self.check("stream_create", self.session, None, c.byref(self.stream))
        self.builder = self.call("stream_builder", self.stream)

    def close(self):
        self.call("stream_release", self.stream)
        self.call("session_release", self.session)
        self.call("runtime_release", self.runtime)

    def call(self, name, *arguments):
        function = getattr(self.library, f"trv_{name}")
        function.restype = c.c_void_p
        return c.c_void_p(function(*arguments))

    def check(self, name, *arguments):
        status = self.call(name, *arguments)
        if status:
            message = c.string_at(self.call("status_message", status)).decode()
            self.call("status_release", status)
            raise ValueError(message)

    def argument(self, value):
        if isinstance(value, np.ndarray | np.generic):
            data, tensor = value.tobytes(), c.c_void_p()
            shape, size = type_of(value.dtype, *value.shape), c.c_size_t(len(data))
            self.check("tensor_create", self.runtime, shape, data, size, c.byref(tensor))
            constant = self.call("constant", self.builder, tensor)
            self.call("tensor_release", tensor)
            return constant
        if isinstance(value, list):
            return (c.c_void_p * len(value))(*map(self.argument, value))
        if isinstance(value, type | np.dtype):
            return DTYPES[np.dtype(value)]
        if isinstance(value, tuple):
            return ints(*value)
        if isinstance(value, int):
            return c.c_int64(value)
        return c.c_double(value) if isinstance(value, float) else value

    def __getattr__(self, name):
        return lambda *values: self.call(
            name.rstrip("_"), self.builder, *map(self.argument, values)
        )

    def read(self, value):
        tensor = c.c_void_p()
        self.check("stream_read", self.stream, value, c.byref(tensor))
        shape = Type.from_address(self.call("tensor_type", tensor).value)
        dtype = next(dtype for dtype, number in DTYPES.items() if number == shape.dtype)
        data = c.string_at(
            self.call("tensor_data", tensor), self.call("tensor_size", tensor).value or 0
        )
        array = np.frombuffer(data, dtype).reshape(shape.dims[: shape.rank])
        self.call("tensor_release", tensor)
        return array
