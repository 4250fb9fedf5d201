"""Puts the assembler behind the openai and anthropic SDKs, through their private decoder hook."""

import json
import sys
from collections.abc import AsyncIterator, Iterator
from functools import wraps
from typing import Any, TypeVar, Unpack

from .._backend import Frame
from .._streams._async import AsyncStream
from .._streams._sync import Stream
from ._errors import UnsupportedClientError
from ._open import Options

Client = TypeVar("Client")

_SDKS = ("openai", "anthropic")
_HOOK = "_make_sse_decoder"


def accelerate(client: Client, **options: Unpack[Options]) -> Client:
    """Make an openai or anthropic client, and its copies, read streams through the assembler.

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
    hook: Any = getattr(kind, _HOOK, None)
    if stock is None or hook is None:
        raise UnsupportedClientError(
            f"{kind.__qualname__} has no {_HOOK} hook: either it is not a client, "
            f"or this version of {sdk} cannot be accelerated"
        )
    Stream((), **options)  # Refuse a bad option now, rather than in the first request.

    def make_decoder(*args: Any, **kwargs: Any) -> Any:
        decoder = hook(client, *args, **kwargs)
        # Any other decoder reads another format, as Bedrock's does, or is the user's own.
        return _Decoder(sdk, options) if type(decoder) is stock else decoder

    def accelerating(copy: Any) -> Any:
        return wraps(copy)(lambda *args, **kwargs: accelerate(copy(*args, **kwargs), **options))

    # On the instance, not by a subclass: the SDKs test a client's exact type.
    setattr(client, _HOOK, make_decoder)
    for name in ("copy", "with_options"):
        # From the class, so that accelerating twice does not wrap twice.
        setattr(client, name, accelerating(getattr(kind, name).__get__(client)))
    return client


class _Event:
    """What the SDKs read of their own `ServerSentEvent`."""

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
        return [line.raw.decode("utf-8", "replace").rstrip("\r\n") for line in self._frame.lines]

    def json(self) -> Any:
        return json.loads(self.data)


class _Decoder:
    """The SDKs' `SSEBytesDecoder` protocol, for one response."""

    def __init__(self, sdk: str, options: Options) -> None:
        self._options = options
        self._last_event_id: str | None = None
        # openai parses every event as JSON. anthropic goes by the name, and raises for an
        # `error` event even when it has no data.
        self._name_is_enough = sdk == "anthropic"

    def iter_bytes(self, iterator: Iterator[bytes]) -> Iterator[_Event]:
        with Stream(iterator, **self._options) as stream:
            yield from filter(None, map(self._decode, stream))

    async def aiter_bytes(self, iterator: AsyncIterator[bytes]) -> AsyncIterator[_Event]:
        async with AsyncStream(iterator, **self._options) as stream:
            async for frame in stream:
                if event := self._decode(frame):
                    yield event

    def _decode(self, frame: Frame) -> _Event | None:
        if (id := frame.id) is not None:
            self._last_event_id = id
        data = frame.text
        if data or (self._name_is_enough and frame.event):
            return _Event(frame, data or "", self._last_event_id)
        return None
