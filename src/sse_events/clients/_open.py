"""Streams over HTTP responses: the checks before the body, and the drain after `DONE`."""

import threading
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Self, TypedDict, Unpack

from .._http import EVENT_STREAM, is_event_stream
from .._streams._async import AsyncStream
from .._streams._base import OnIncomplete
from .._streams._loops import run_at_most, running_trio
from .._streams._sync import Stream
from ._errors import ResponseError
from ._responses import ClientResponse, Response, adapt, adapt_async

NO_CONTENT = 204
BODY_BYTES = 64 * 1024  # The most that is read of an error's body, or past `DONE`.
ERROR_SECONDS = 1.0
DRAIN_SECONDS = 0.25


class Options(TypedDict, total=False):
    on_incomplete: OnIncomplete
    max_frame_bytes: int | None
    max_line_bytes: int | None


def open_stream(
    response: ClientResponse, *, check_content_type: bool = True, **options: Unpack[Options]
) -> Stream:
    """Take over a response from httpx, httpx2, requests, urllib3 or urllib.request.

    If it is not an event stream, close it and raise `ResponseError`. `options` go to `Stream`.
    """
    return ResponseStream(adapt(response), options).checked(check_content_type)


async def aopen_stream(
    response: ClientResponse, *, check_content_type: bool = True, **options: Unpack[Options]
) -> AsyncStream:
    """Take over an async response from httpx, httpx2 or aiohttp, as `open_stream` does."""
    return await AsyncResponseStream(adapt_async(response), options).checked(check_content_type)


def _why_not_a_stream(response: Response, check_content_type: bool) -> str | None:
    if not 200 <= response.status < 300:
        return f"expected an event stream, got HTTP status {response.status}"
    if response.status == NO_CONTENT:
        return None
    content_type = response.headers.get("content-type", "")
    if check_content_type and not is_event_stream(content_type):
        return f"expected Content-Type {EVENT_STREAM}, got {content_type[:100]!r}"
    encoding = response.headers.get("content-encoding", "")
    if not response.decompresses and encoding.lower() not in ("", "identity"):
        return f"this client cannot decompress Content-Encoding {encoding[:100]!r}"
    return None


def _is_worth_draining(response: Response) -> bool:
    """Whether reading to the body's end would keep the connection, and can be given a deadline."""
    headers = response.headers
    return (
        response.pooled
        and ("transfer-encoding" in headers or "content-length" in headers)
        and "close" not in headers.get("connection", "").lower()
    )


class _BoundedBody:
    """The next bytes of a body, up to a size and a deadline."""

    def __init__(self, seconds: float) -> None:
        self.data = b""
        self._deadline = time.monotonic() + seconds

    def add(self, chunk: Any) -> bool:
        """Keep what fits, and return whether there is room and time for more."""
        self.data += chunk[: BODY_BYTES - len(self.data)]
        return len(self.data) < BODY_BYTES and time.monotonic() < self._deadline


class ResponseStream(Stream):
    def __init__(self, response: Response, options: Options) -> None:
        super().__init__(response.chunks, close=response.close, **options)
        self._response = response
        self.status = response.status
        self._source_name = f"HTTP {response.status}"

    def checked(self, check_content_type: bool) -> Self:
        response = self._response
        if problem := _why_not_a_stream(response, check_content_type):
            with self:
                body = self._read_briefly(ERROR_SECONDS)
                raise ResponseError(problem, response.status, response.headers, body)
        return self

    def _wake(self) -> bool:
        if wake := self._response.wake:
            wake()
        return wake is not None or self._response.multiplexed

    def _drain(self) -> None:
        if _is_worth_draining(self._response):
            self._read_briefly(DRAIN_SECONDS)

    def _read_briefly(self, seconds: float) -> bytes:
        body = _BoundedBody(seconds)
        # A timer, because a socket's timeout bounds only one recv, and httpx resets it each time.
        timer = threading.Timer(seconds, self._wake)
        with suppress(Exception):  # The outcome is settled, and a broken body cannot change it.
            timer.start()
            try:
                while body.add(next(self._chunks)):
                    pass
            finally:
                timer.cancel()
                timer.join()
        return body.data


class AsyncResponseStream(AsyncStream):
    def __init__(self, response: Response, options: Options) -> None:
        super().__init__(response.chunks, close=response.close, **options)
        self._response = response
        self.status = response.status
        self._source_name = f"HTTP {response.status}"

    async def checked(self, check_content_type: bool) -> Self:
        response = self._response
        if problem := _why_not_a_stream(response, check_content_type):
            async with self:
                body = await self._read_briefly(ERROR_SECONDS)
                raise ResponseError(problem, response.status, response.headers, body)
        return self

    async def aclose(self) -> None:
        if self._response.multiplexed and self._reader.reading:
            self._reader.closed = True  # The view closes the response on its way out.
        else:
            await super().aclose()

    async def _drain(self) -> None:
        if _is_worth_draining(self._response):
            await self._read_briefly(DRAIN_SECONDS)

    async def _read_briefly(self, seconds: float) -> bytes:
        body = _BoundedBody(seconds)

        async def read() -> None:
            with suppress(Exception):  # The outcome is settled, and a broken body cannot change it.
                while body.add(await anext(self._chunks)):
                    pass

        await run_at_most(seconds, read)
        return body.data

    async def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        # Closing httpx's outer generator leaves the inner ones to the garbage collector, and trio
        # warns of each. A cancelled read ends them all, once the last read's bytes are used up.
        if self._response.nests_generators and (trio := running_trio()):
            with trio.CancelScope() as scope, suppress(Exception):
                scope.cancel()
                async for _ in generator:
                    pass
        await generator.aclose()
