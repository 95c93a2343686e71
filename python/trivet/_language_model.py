"""Language models, and their answers as iterators."""

import json
import os
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, SupportsIndex, TypedDict, Unpack

from . import _hub, _native
from ._errors import InvalidArgumentError, NotFoundError
from ._runtime import PathLike, interruptible, runtime
from ._tokenizer import Tokenizer, share


class GenerationOptions(TypedDict, total=False):
    """What generate() and chat() take. One that is absent or None keeps the model's default."""

    max_tokens: int | None
    stop: str | Sequence[str] | None
    json_schema: Mapping[str, Any] | str | None
    seed: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    penalty_window: int | None


class Generation:
    """An answer that is computed as it is read. Iterating gives its text in pieces."""

    def __init__(
        self,
        handle: _native.Handle,
        context: _native.Handle,
        idle: list[_native.Handle],
        prompt: list[int],
    ) -> None:
        """Use LanguageModel.generate() or LanguageModel.chat()."""
        self._running: tuple[_native.Handle, _native.Handle] | None = (handle, context)
        self._idle = idle
        self._lock = threading.RLock()
        self._is_computing = False
        self._pieces: list[str] = []

        self.prompt_tokens: list[int] = prompt
        self.reused_tokens: int = 0
        """How many of the prompt's tokens an earlier answer had left in the KV cache."""
        self.tokens: list[int] = []
        """Those generated so far, a stop token included."""
        self.finish_reason: Literal["stop", "length", "cancelled"] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        text = ""
        while not text:
            with self._lock:
                if self._running is None:
                    raise StopIteration
                text = self._advance(self._running[0])
        return text

    def text(self) -> str:
        """Computes the rest, and gives the whole answer."""
        for _ in self:
            pass
        return "".join(self._pieces)

    def close(self) -> None:
        """Ends the answer early, and leaves its KV cache to the next."""
        with self._lock:
            running, self._running = self._running, None
            self.finish_reason = self.finish_reason or "cancelled"

            # A signal handler may get here while the context is in use.
            if running and not self._is_computing:
                self._idle[:] = [running[1]]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _advance(self, handle: _native.Handle) -> str:
        if self._is_computing:
            raise RuntimeError("a signal handler cannot read the answer that it interrupted")
        try:
            self._is_computing = True
            piece = _native.generation_next(handle)
        finally:
            self._is_computing = False

        token, text, reason, self.reused_tokens = piece or (-1, "", "cancelled", self.reused_tokens)
        if token >= 0:
            self.tokens.append(token)
        self._pieces.append(text)
        if reason:
            self.finish_reason = reason
            self.close()
        return text


class LanguageModel:
    """A model that generates text. Any number of answers may be under way, on any threads."""

    def __init__(
        self,
        model: PathLike,
        /,
        *,
        quant: str | None = None,
        kv: Literal["f32", "f16", "q8_0"] = "f16",
        context_length: int | None = None,
        draft: "Literal['ngram'] | LanguageModel | None" = None,
        device: str = "cpu",
    ) -> None:
        """`model` is a Hugging Face folder or id, or a GGUF file.

        `quant` converts the weights, as to "q8_0" or "q4_0". `draft` guesses tokens ahead, which
        changes the speed and nothing else.
        """
        if not (draft in (None, "ngram") or isinstance(draft, LanguageModel)):
            raise TypeError(f"draft is 'ngram' or a LanguageModel, not {draft!r}")

        path, owner, length = _hub.find(model), runtime(), context_length or 0
        self._handle: _native.Handle = interruptible(
            lambda: _native.model_load(owner.session(device), path, quant, kv, length)
        )
        self._architecture, self._length, tokenizer = _native.model_describe(self._handle)
        self._tokenizer = None if tokenizer is None else share(tokenizer)
        self._drafter = draft._handle if isinstance(draft, LanguageModel) else draft and True

        # The context of the answer that ended last, for the start that the next prompt shares.
        self._idle: list[_native.Handle] = []

    @property
    def architecture(self) -> str:
        return self._architecture

    @property
    def context_length(self) -> int:
        return self._length

    @property
    def tokenizer(self) -> Tokenizer:
        if self._tokenizer is None:
            raise NotFoundError("the model has no tokenizer, so it takes only token ids")
        return self._tokenizer

    def generate(
        self, prompt: str | Iterable[SupportsIndex], /, **options: Unpack[GenerationOptions]
    ) -> Generation:
        """Continues a text or a list of token ids as it stands, without the chat template."""
        if isinstance(prompt, bytes | bytearray):
            raise TypeError("the prompt is a str or token ids, not bytes")
        tokens = tuple(self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt)
        if not tokens:
            raise InvalidArgumentError("the prompt is empty")

        settings: dict[str, Any] = {key: it for key, it in options.items() if it is not None}
        settings.setdefault("seed", int.from_bytes(os.urandom(8)))
        max_tokens = settings.pop("max_tokens", sys.maxsize)
        stop = settings.pop("stop", ())
        schema = settings.pop("json_schema", None)

        context = self._take_context()
        _native.context_set_sampling(context, settings)
        handle = _native.generation_create(
            context,
            tokens,
            max_tokens,
            (stop,) if isinstance(stop, str) else tuple(stop),
            schema if schema is None or isinstance(schema, str) else json.dumps(schema),
        )
        return Generation(handle, context, self._idle, [int(token) for token in tokens])

    def chat(
        self,
        messages: str | Iterable[Mapping[str, Any]],
        /,
        *,
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
        **options: Unpack[GenerationOptions],
    ) -> Generation:
        """Answers a user's message, or a list such as [{"role": "user", "content": "Hello"}].

        `template` replaces the model's chat template, and `variables` are further ones for it, such
        as `tools` or `enable_thinking`.
        """
        if isinstance(messages, Mapping):
            raise TypeError("chat takes a str or a list of messages, not one message")
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        texts = tuple(json.dumps(dict(message)) for message in listed)
        tokens = _native.chat_render(self._handle, texts, json.dumps(variables or {}), template)
        return self.generate(tokens, **options)

    def _take_context(self) -> _native.Handle:
        try:
            return self._idle.pop()
        except IndexError:
            return _native.context_create(self._handle, self._drafter)
