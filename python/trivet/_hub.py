"""From a model's name to its path, through the command's downloader."""

import os
import re
import subprocess
from typing import Literal

from . import _native
from ._errors import NotFoundError, UnsupportedError
from ._runtime import PathLike

COMMAND = os.path.join(os.path.dirname(__file__), "trivet")


def find(name: PathLike, part: Literal["model", "tokenizer"] = "model") -> bytes:
    """A path stays as it is. A Hugging Face id is downloaded unless the cache has it."""
    if not hasattr(_native, "model_load"):
        raise UnsupportedError("this package was built without text models (TRIVET_TEXT=OFF)")
    if not isinstance(name, str) or os.path.exists(name) or not re.match(r"\w[^/]*/[^/]+$", name):
        return os.fsencode(name)
    if not os.path.exists(COMMAND):
        raise NotFoundError(f"{name} is not a file, and this package cannot download")

    # On a terminal, the command shows its progress and its errors itself.
    result = subprocess.run(
        [COMMAND, "pull", "--missing", part, name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if os.isatty(2) else subprocess.PIPE,
    )
    if result.returncode != 0:
        lines = (result.stderr or b"").decode(errors="replace").splitlines()
        reason = lines[-1] if lines else f"{name} is not a file, and cannot be downloaded"
        raise NotFoundError(reason.removeprefix("trivet: "))
    return result.stdout.removesuffix(b"\n")
