"""Tokenizers."""

from collections.abc import Iterable
from typing import SupportsIndex

from . import _hub, _native
from ._runtime import PathLike, interruptible, runtime

# Fewer characters than this are encoded before anybody could press Ctrl-C.
LONG_TEXT = 1 << 20


class Tokenizer:
    """Turns text into token ids and back, as the model's own tokenizer does."""

    def __init__(self, model: PathLike, /) -> None:
        """`model` is a Hugging Face folder or id, a tokenizer.json or a GGUF file."""
        path = _hub.find(model, "tokenizer")
        self._handle = interruptible(lambda: _native.tokenizer_open(runtime().handle, path))

    @property
    def vocabulary_size(self) -> int:
        return _native.tokenizer_size(self._handle)

    def encode(
        self, text: str, /, *, add_special_tokens: bool = True, control_tokens: bool = True
    ) -> list[int]:
        """Without `control_tokens`, a name such as `<|im_end|>` is read as ordinary text."""
        return interruptible(
            lambda: _native.tokenizer_encode(
                self._handle, text, add_special_tokens, control_tokens
            ),
            len(text) >= LONG_TEXT,
        )

    def decode(self, tokens: Iterable[SupportsIndex], /, *, control_tokens: bool = True) -> str:
        """Without `control_tokens`, those are left out."""
        return _native.tokenizer_decode(self._handle, tuple(tokens), control_tokens)


def share(handle: _native.Handle) -> Tokenizer:
    made = object.__new__(Tokenizer)
    made._handle = handle
    return made
