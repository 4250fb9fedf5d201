"""The assembler behind the openai and anthropic SDKs: for one client, or for them all."""

import json
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from types import MethodType
from typing import Any, TypeVar, Unpack

from ..._backend import Frame
from ..._model import DEFAULT_MAX_FRAME_BYTES
from ..._streams._sync import Stream
from .._errors import UnsupportedClientError
from .._open import Options
from ._models import with_builders
from ._parser import Parser
from ._patch import Patch, method_of

Client = TypeVar("Client")

_SDKS = ("openai", "anthropic")
_DECODER_HOOK = "_make_sse_decoder"
_MODEL_HOOK = "_process_response_data"


def accelerate(client: Client, **options: Unpack[Options]) -> Client:
    """Make an openai or anthropic client, and its copies, read streams and build models faster.

    The client is changed in place and returned. `options` are those of `Stream`.
    """
    kind = type(client)
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    sdk = next((package for package in packages if package in _SDKS), None)
    if sdk is None:
        raise UnsupportedClientError(
            f"accelerate takes an openai or anthropic client, not {kind.__qualname__}"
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

    def make_decoder(*args: Any, **kwargs: Any) -> Any:
        decoder = hook(client, *args, **kwargs)
        # Any other decoder reads another format, as Bedrock's does, or is the user's own.
        return _Decoder(sdk, options) if type(decoder) is stock else decoder

    def accelerating(copy: Any) -> Any:
        return wraps(copy)(lambda *args, **kwargs: accelerate(copy(*args, **kwargs), **options))

    # On the instance, not by a subclass: the SDKs test a client's exact type.
    setattr(client, _DECODER_HOOK, make_decoder)
    for name in ("copy", "with_options"):
        # From the class, so that accelerating twice does not wrap twice.
        setattr(client, name, accelerating(getattr(kind, name).__get__(client)))
    if patch := _model_patch(sdk, kind):
        vars(client).setdefault(patch.name, MethodType(patch.method, client))
    return client


def sdk_patches(sdk: str) -> list[Patch]:
    stock = import_module(f"{sdk}._streaming").SSEDecoder
    known = {"event", "data", "id", "retry", "raw", "json"}
    if unknown := {name for name in dir(_event_class(sdk)) if name[0] != "_"} - known:
        raise AttributeError(f"ServerSentEvent has more than expected: {', '.join(unknown)}")

    def patch(name: str, read: Any) -> Patch:
        own = method_of(stock, name, "iterator")

        @wraps(own)
        def method(self: Any, iterator: Any) -> Any:
            # A subclass may have a `decode` of its own.
            return read(_SdkParser(sdk), iterator) if type(self) is stock else own(self, iterator)

        return Patch(stock, name, method)

    patches = [patch("iter_bytes", Parser.read), patch("aiter_bytes", Parser.aread)]
    if model_patch := _model_patch(sdk):
        patches.append(model_patch)
    return patches


def _model_patch(sdk: str, kind: type | None = None) -> Patch | None:
    """None where the hook is not the SDK's own: any other has to see every payload."""
    with suppress(ImportError, AttributeError):
        base = import_module(f"{sdk}._base_client").BaseClient
        method = _model_hook(base)
        if getattr(kind or base, _MODEL_HOOK) in (method, method.__wrapped__):
            return Patch(base, _MODEL_HOOK, method)
    return None


@cache
def _model_hook(base: type) -> Any:
    return with_builders(method_of(base, _MODEL_HOOK, "data", "cast_to", "response"))


@cache
def _event_class(sdk: str) -> Any:
    """The SDK's `ServerSentEvent`, with plain attributes and a faster `json`."""
    base = import_module(f"{sdk}._streaming").ServerSentEvent
    from_json = json.loads
    with suppress(ImportError):  # Both SDKs depend on jiter, but for their oldest versions.
        from_json = import_module("jiter").from_json

    class ServerSentEvent(base):  # type: ignore[misc, valid-type]
        __slots__ = ("_frame", "data", "event", "id")

        def __init__(self, frame: Frame, data: str, id: str | None) -> None:
            self._frame = frame
            self.event = frame.event or None
            self.data = data
            self.id = id

        @property
        def retry(self) -> int | None:
            return self._frame.retry

        @property
        def raw(self) -> list[str]:
            """The frame's lines without their ends, which anthropic's middleware sends on."""
            lines = self._frame.lines
            return [line.raw.decode("utf-8", "replace").rstrip("\r\n") for line in lines]

        def json(self) -> Any:
            try:
                return from_json(self.data.encode())
            except ValueError:  # `json` takes more, such as a lone surrogate, and has the error.
                return json.loads(self.data)

    return ServerSentEvent


class _SdkParser(Parser):
    """Gives the events, and raises the errors, that the SDK's own decoder would."""

    def __init__(self, sdk: str) -> None:
        super().__init__()
        self._event_class = _event_class(sdk)
        self._last_id: str | None = None

    def to_event(self, frame: Frame) -> Any:
        if (id := frame.id) is not None:
            self._last_id = id
        if not (raw := frame.raw).isascii():
            raw.decode()  # The SDKs raise for invalid UTF-8, wherever it is.
        data = frame.text
        if data is not None or frame.event or self._last_id or frame.retry is not None:
            return self._event_class(frame, data or "", self._last_id)
        return None

    def flush(self) -> Iterator[Any]:
        self.unfinished().decode()  # They raise for a body that is cut inside a character, too.
        return super().flush()


class _TolerantParser(Parser):
    """Replaces invalid UTF-8, and skips the frames that the SDK has no use for."""

    def __init__(self, sdk: str, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self._event_class = _event_class(sdk)
        self._last_id: str | None = None
        # openai parses every event as JSON. anthropic goes by the name, and raises for an
        # `error` event even when it has no data.
        self._name_is_enough = sdk == "anthropic"

    def to_event(self, frame: Frame) -> Any:
        if (id := frame.id) is not None:
            self._last_id = id
        data = frame.text
        if data or (self._name_is_enough and frame.event):
            return self._event_class(frame, data or "", self._last_id)
        return None


class _Decoder:
    """The SDKs' `SSEBytesDecoder` protocol, for an accelerated client."""

    def __init__(self, sdk: str, options: Options) -> None:
        self._sdk = sdk
        self._options = options

    def iter_bytes(self, iterator: Iterator[bytes]) -> Iterator[Any]:
        return _TolerantParser(self._sdk, **self._options).read(iterator)

    def aiter_bytes(self, iterator: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        return _TolerantParser(self._sdk, **self._options).aread(iterator)
