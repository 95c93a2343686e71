"""Embeddings and reranking."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _hub, _native
from ._runtime import PathLike, interruptible, runtime
from ._tokenizer import Tokenizer, share


class Encoder:
    """A model of the BERT families, which embeds texts or scores them against a query."""

    def __init__(
        self,
        model: PathLike,
        /,
        *,
        quant: str | None = None,
        max_tokens: int | None = None,
        device: str = "cpu",
    ) -> None:
        """`model` is a Hugging Face folder or id. Texts are cut at `max_tokens`, or its limit."""
        path, owner = _hub.find(model), runtime()
        self._handle = interruptible(
            lambda: _native.encoder_load(owner.session(device), path, quant, max_tokens or 0)
        )
        self._architecture, self._size, self._limit, handle = _native.encoder_describe(self._handle)
        self._tokenizer = share(handle)

    @property
    def architecture(self) -> str:
        return self._architecture

    @property
    def embedding_size(self) -> int:
        """0 for a reranker."""
        return self._size

    @property
    def max_tokens(self) -> int:
        return self._limit

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    def embed(
        self,
        texts: str | Iterable[str],
        /,
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
        truncate: bool = True,
    ) -> NDArray[np.float32]:
        """A row for each text, or one vector for a str.

        `prompt`, or the model's own of that name, goes before each text. Without `truncate`, a text
        over the limit is an error.
        """
        listed = (texts,) if isinstance(texts, str) else tuple(texts)
        rows: NDArray[np.float32] = np.empty((len(listed), self._size), np.float32)
        results = _arrays.from_numpy(rows)
        _native.encoder_run(self._handle, None, listed, prompt, prompt_name, truncate, results)
        return rows[0] if isinstance(texts, str) else rows

    def rerank(
        self, query: str, documents: Iterable[str], /, *, truncate: bool = True
    ) -> NDArray[np.float32]:
        """A score for each document, in their order. The best answer has the highest."""
        if isinstance(documents, str) or not isinstance(query, str):
            raise TypeError("rerank takes a str and a list of them")

        listed = tuple(documents)
        scores: NDArray[np.float32] = np.empty(len(listed), np.float32)
        results = _arrays.from_numpy(scores)
        _native.encoder_run(self._handle, query, listed, None, None, truncate, results)
        return scores
