"""Speeds up one client of an SDK that is generated as openai's is, and patches nothing else."""

import sys
from collections.abc import AsyncIterator, Iterator
from functools import wraps
from importlib import import_module
from types import MethodType
from typing import Any, TypeVar, Unpack

from ..._model import DEFAULT_MAX_FRAME_BYTES
from ..._streams._sync import Stream
from .._errors import UnsupportedClientError
from .._open import Options
from ._patch import sdk_of
from ._sdk_parsers import TolerantParser
from ._sdks import MODEL_HOOK, model_hook

Client = TypeVar("Client")

_DECODER_HOOK = "_make_sse_decoder"


def accelerate(client: Client, *, strict: bool = False, **options: Unpack[Options]) -> Client:
    """Make a client of an SDK built like openai's, and its copies, read streams faster.

    The client is changed in place and returned. `options` are those of `Stream`. With `strict`,
    a stream that ends before its answer does raises `IncompleteStreamError`. That needs `[llm]`.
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
    Stream((), **options)  # Refuse a bad option now, rather than in the first request.
    options = {"on_incomplete": "raise", "max_frame_bytes": DEFAULT_MAX_FRAME_BYTES, **options}
    ours = _Decoder(sdk, options, strict)

    def make_decoder(*args: Any, **kwargs: Any) -> Any:
        decoder = hook(client, *args, **kwargs)
        # Any other decoder reads another format, as Bedrock's does, or is the user's own.
        return ours if type(decoder) is stock else decoder

    def accelerating(copy: Any) -> Any:
        @wraps(copy)
        def accelerated_copy(*args: Any, **kwargs: Any) -> Any:
            return accelerate(copy(*args, **kwargs), strict=strict, **options)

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

    def __init__(self, sdk: str, options: Options, strict: bool) -> None:
        self._sdk = sdk
        self._options = options
        # Without the extra [llm], this raises and says so.
        self._strict = import_module("._strict", __package__) if strict else None

    def iter_bytes(self, iterator: Iterator[bytes]) -> Iterator[Any]:
        chunks = self._strict.watch(iterator, needs_event=True) if self._strict else iterator
        return TolerantParser(self._sdk, **self._options).read(chunks)

    def aiter_bytes(self, iterator: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        chunks = self._strict.awatch(iterator, needs_event=True) if self._strict else iterator
        return TolerantParser(self._sdk, **self._options).aread(chunks)
