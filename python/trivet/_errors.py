"""An exception for each status code of the C API."""


class Error(Exception):
    """What every failure inside the library raises. Most are also a built-in exception."""


class InvalidArgumentError(Error, ValueError):
    """The call is wrong: a shape, a type, a count or an option."""


class InvalidDataError(Error, ValueError):
    """A file or a text is malformed, cut off or inconsistent."""


class UnsupportedError(Error, NotImplementedError):
    """The input is well formed, but not something that Trivet does."""


class NotFoundError(Error, FileNotFoundError):
    """A file, a model or a part of one is missing."""


class OutOfRangeError(Error, ValueError):
    """An index or a size is past its limit."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class SystemFailureError(Error, OSError):
    """The operating system, a plugin or a device failed."""


class CheckFailedError(Error):
    """A check in a graph or a chat template did not hold."""


BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidDataError,
    3: UnsupportedError,
    4: NotFoundError,
    5: OutOfRangeError,
    6: OutOfMemoryError,
    8: SystemFailureError,
    9: CheckFailedError,
}


def from_status(code: int, message: bytes) -> Error:
    return BY_CODE.get(code, Error)(message.decode(errors="backslashreplace"))
