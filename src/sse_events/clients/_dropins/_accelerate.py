"""Guards and speeds up one client of an SDK built like openai's, and patches nothing else."""

import sys
from collections.abc import AsyncIterator, Iterator
from functools import wraps
from types import MethodType
from typing import Any, TypeVar, Unpack

from ..._http import IDLE_TIMEOUT
from ..._model import DEFAULT_MAX_FRAME_BYTES
from ..._streams._sync import Stream
from .._errors import UnsupportedClientError
from .._open import Options
from ._guarded import aguarded, guard_of, guarded, prepare_guard
from ._patch import sdk_of
from ._sdk_parsers import TolerantParser
from ._sdks import MODEL_HOOK, model_hook

Client = TypeVar("Client")

_DECODER_HOOK = "_make_sse_decoder"


def accelerate(
    client: Client,
    *,
    strict: bool = True,
    idle_timeout: float | None = IDLE_TIMEOUT,
    **options: Unpack[Options],
) -> Client:
    """Guard and speed up the streams of one client of an SDK built like openai's, and its copies.

    The client is changed in place and returned. `strict` and `idle_timeout` are those of
    `install`, and `options` are those of `Stream`.
    """
    kind = type(client)
    sdk = next(filter(None, (sdk_of(base.__module__) for base in kind.__mro__)), None)
    if sdk is None:
        raise UnsupportedClientError(
            f"accelerate takes an openai or anthropic client, not {kind.__qualname__}; "
            "an SDK that is built like them, such as groq or together, will do too"
        )
    stock = getattr(sys.modules.get(f"{sdk}._streaming"), "SSEDecoder", None)
    hook: Any = getattr(kind, _DECODER_HOOK, None)
    if stock is None or hook is None:
        raise UnsupportedClientError(
            f"{kind.__qualname__} has no {_DECODER_HOOK} hook: either it is not a client, "
            f"or this version of {sdk} cannot be accelerated"
        )
    if strict:
        prepare_guard(idle_timeout)
    Stream((), **options)  # Refuse a bad option now, rather than in the first request.
    options = {"on_incomplete": "raise", "max_frame_bytes": DEFAULT_MAX_FRAME_BYTES, **options}

    def make_decoder(*args: Any, **kwargs: Any) -> Any:
        decoder = hook(client, *args, **kwargs)
        # Any other decoder reads another format, as Bedrock's does, or is the user's own.
        if type(decoder) is not stock:
            return decoder
        # The SDK's stream makes its decoder, and does not pass the response on.
        response = sys._getframe(1).f_locals.get("response")
        is_guarded = strict and hasattr(type(response), "iter_raw")  # A mock's class has none.
        return _Decoder(sdk, options, response if is_guarded else None, idle_timeout)

    def accelerating(copy: Any) -> Any:
        @wraps(copy)
        def accelerated_copy(*args: Any, **kwargs: Any) -> Any:
            twin = copy(*args, **kwargs)
            return accelerate(twin, strict=strict, idle_timeout=idle_timeout, **options)

        return accelerated_copy

    # On the instance, not by a subclass: the SDKs test a client's exact type.
    setattr(client, _DECODER_HOOK, make_decoder)
    for name in ("copy", "with_options"):
        # From the class, so that accelerating twice does not wrap twice.
        setattr(client, name, accelerating(getattr(kind, name).__get__(client)))
    if process := model_hook(sdk, kind):
        vars(client).setdefault(MODEL_HOOK, MethodType(process, client))
    return client


class _Decoder:
    """The SDKs' `SSEBytesDecoder` protocol, for an accelerated client."""

    def __init__(
        self, sdk: str, options: Options, response: Any, idle_timeout: float | None
    ) -> None:
        self._sdk = sdk
        self._options = options
        self._response = response  # None if it is not to be guarded.
        self._idle_timeout = idle_timeout

    def iter_bytes(self, chunks: Iterator[bytes]) -> Iterator[Any]:
        if self._response is not None:
            chunks = guarded(self._response, chunks, self._idle_timeout)
        return self._parser().read(chunks)

    def aiter_bytes(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        if self._response is not None:
            chunks = aguarded(self._response, chunks, self._idle_timeout)
        return self._parser().aread(chunks)

    def _parser(self) -> TolerantParser:
        return _Parser(self._sdk, self._response, self._options)


class _Parser(TolerantParser):
    def __init__(self, sdk: str, response: Any, options: Options) -> None:
        super().__init__(sdk, **options)
        self._response = response

    def flush(self) -> Iterator[Any]:
        """An answer that the guard has let pass is whole, even if its last frame is not."""
        guard = self._response and guard_of(self._response)
        if guard and guard.has_answer:
            self._on_incomplete = "discard"
        return super().flush()
