"""The API of httpx-sse 0.4 on this assembler. docs/drop-ins.md lists where the two differ."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx

from .. import _errors
from .._backend import Frame
from .._http import EVENT_STREAM, is_event_stream
from .._model import DEFAULT_MAX_FRAME_BYTES
from .._streams._sync import Stream
from ._open import AsyncResponseStream, Options
from ._responses import from_async_httpx, read_httpx

__all__ = ["EventSource", "SSEError", "ServerSentEvent", "aconnect_sse", "connect_sse"]


class SSEError(httpx.TransportError, _errors.SSEError):
    """The response is not an event stream."""


class ServerSentEvent:
    """One event. `id` is the last that the stream set; `retry` is this frame's own."""

    def __init__(
        self,
        event: str | None = None,
        data: str | None = None,
        id: str | None = None,
        retry: int | None = None,
    ) -> None:
        self.event = event or "message"
        self.data = data or ""
        self.id = id or ""
        self.retry = retry

    def json(self) -> Any:
        """The data, parsed as JSON."""
        return json.loads(self.data)

    def __repr__(self) -> str:
        fields = ((name, getattr(self, name)) for name in ("event", "data", "id", "retry"))
        shown = (f"{name}={value!r}" for name, value in fields if value not in ("", None))
        return f"ServerSentEvent({', '.join(shown)})"


class _Decoder:
    """Unlike a browser, httpx-sse also reports a frame with only a name, an id or a retry time."""

    def __init__(self) -> None:
        self._last_event_id = ""

    def decode(self, frame: Frame) -> ServerSentEvent | None:
        event, data, id, retry = frame.event, frame.text, frame.id, frame.retry
        if id is not None:
            self._last_event_id = id
        if data is not None or event or id or retry is not None:
            return ServerSentEvent(event, data, self._last_event_id, retry)
        return None


class EventSource:
    """The events of an httpx response."""

    def __init__(
        self, response: httpx.Response, *, max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES
    ) -> None:
        self._response = response
        self._options: Options = {"max_frame_bytes": max_frame_bytes, "on_incomplete": "discard"}
        self._generators: list[AsyncGenerator[ServerSentEvent, None]] = []

    @property
    def response(self) -> httpx.Response:
        return self._response

    def iter_sse(self) -> Iterator[ServerSentEvent]:
        self._require_event_stream()
        decode = _Decoder().decode
        response = self._response
        with Stream(read_httpx(response), close=response.close, **self._options) as stream:
            yield from filter(None, map(decode, stream))

    def aiter_sse(self) -> AsyncGenerator[ServerSentEvent, None]:
        generator = self._aiter_sse()
        self._generators.append(generator)  # For `aconnect_sse` to close after a `break`.
        return generator

    async def _aiter_sse(self) -> AsyncGenerator[ServerSentEvent, None]:
        self._require_event_stream()
        decode = _Decoder().decode
        async with AsyncResponseStream(from_async_httpx(self._response), self._options) as stream:
            async for frame in stream:
                if (event := decode(frame)) is not None:
                    yield event

    def _require_event_stream(self) -> None:
        media_type = self._response.headers.get("content-type", "").split(";")[0]
        if not is_event_stream(media_type):
            raise SSEError(f"expected Content-Type {EVENT_STREAM}, got {media_type[:100]!r}")


def _with_sse_headers(kwargs: dict[str, Any]) -> dict[str, Any]:
    headers = httpx.Headers(kwargs.get("headers"))
    headers.update({"Accept": EVENT_STREAM, "Cache-Control": "no-store"})
    return {**kwargs, "headers": headers}


@contextmanager
def connect_sse(
    client: httpx.Client,
    method: str,
    url: httpx.URL | str,
    *,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    **kwargs: Any,
) -> Iterator[EventSource]:
    """Send a request for an event stream. `kwargs` go to `client.stream`."""
    with client.stream(method, url, **_with_sse_headers(kwargs)) as response:
        yield EventSource(response, max_frame_bytes=max_frame_bytes)


@asynccontextmanager
async def aconnect_sse(
    client: httpx.AsyncClient,
    method: str,
    url: httpx.URL | str,
    *,
    max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
    **kwargs: Any,
) -> AsyncIterator[EventSource]:
    """The async twin of `connect_sse`, for asyncio and trio."""
    async with client.stream(method, url, **_with_sse_headers(kwargs)) as response:
        source = EventSource(response, max_frame_bytes=max_frame_bytes)
        try:
            yield source
        finally:
            for generator in source._generators:
                if not getattr(generator, "ag_running", False):  # Another task may be reading.
                    await generator.aclose()
