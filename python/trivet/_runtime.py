"""The process's runtime, and long calls that Ctrl-C can leave."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from . import _native

PathLike: TypeAlias = str | os.PathLike[str]
Result = TypeVar("Result")


class Runtime:
    """A thread pool, with a session for each device that has been used."""

    def __init__(self, threads: int, cache: bytes) -> None:
        self.handle = _native.runtime_create(threads, cache)
        self.sessions: dict[str, _native.Handle] = {}
        self.lock = threading.Lock()

    def session(self, device: str) -> _native.Handle:
        with self.lock:
            if device not in self.sessions:
                self.sessions[device] = _native.session_open(self.handle, device)
            return self.sessions[device]


@dataclass(frozen=True)
class RuntimeInfo:
    threads: int
    isa: str


def cache_folder(cache: PathLike | bool) -> bytes:
    """The command's, by default. Empty for none."""
    if not isinstance(cache, bool):
        return os.fsencode(os.path.abspath(cache))

    home = os.environ.get("HOME")
    shared = os.environ.get("XDG_CACHE_HOME") or (home and f"{home}/.cache")
    folder = os.environ.get("TRIVET_CACHE") or (shared and f"{shared}/trivet")
    return os.fsencode(folder) if cache and folder else b""


_lock = threading.Lock()
_settings: tuple[int, PathLike | bool] = (0, True)
_current: Runtime | None = None


def runtime() -> Runtime:
    global _current
    if current := _current:
        return current
    with _lock:
        _current = _current or Runtime(_settings[0], cache_folder(_settings[1]))
        return _current


def configure(*, threads: int | None = None, cache: PathLike | bool = True) -> None:
    """Sets up the runtime of what is made from now on. Older objects keep theirs.

    `threads` is by default as many as the process may use. `cache` is the folder for packed
    weights, True for the command's, or False for none.
    """
    global _current, _settings
    made = Runtime(threads or 0, cache_folder(cache))
    with _lock:
        _current, _settings = made, (threads or 0, cache)


def runtime_info() -> RuntimeInfo:
    """The number of threads, and the kernel tier in use."""
    return RuntimeInfo(*_native.runtime_describe(runtime().handle))


def forget_parent() -> None:
    global _current, _lock
    _current, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=forget_parent)


def interruptible(call: Callable[[], Result], is_long: bool = True) -> Result:
    """Makes a call that cannot be stopped, such that Ctrl-C ends the wait for it.

    The call then finishes on its own thread, and its result is dropped.
    """
    if not is_long or threading.current_thread() is not threading.main_thread():
        return call()

    results: list[Result] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(call())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="trivet", daemon=True)
    thread.start()

    # A signal that another thread receives does not wake this one.
    while thread.is_alive():
        thread.join(0.1)
    if errors:
        raise errors.pop()
    return results.pop()
