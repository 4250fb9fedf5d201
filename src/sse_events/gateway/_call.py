"""One request, from its first byte to its log line.

Invariants:
- Every path leaves through `run`, which writes the one log line.
- aiohttp cancels `run` when the client leaves, and leaving closes the upstream's response.
- An error before the headers is an HTTP error. After them it is the converter's to tell, or else
  the connection is cut: a body never ends cleanly unless the upstream's did.
"""

import asyncio
import socket
import struct
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress

from aiohttp import ClientResponse, ClientSession, HttpVersion11, web

from ..llm import (
    BrokenStreamError,
    Passthrough,
    Reason,
    Relay,
    RequestError,
    pump,
    translate_request,
)
from . import _upstream
from ._body import read_body
from ._guard import admit
from ._headers import Headers, for_client, for_upstream
from ._log import Record, describe
from ._refusal import RefusalError
from ._settings import Settings

_ENDPOINTS = {"chat": "/chat/completions", "responses": "/responses"}
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


def _route(request: web.BaseRequest, protocol: str) -> str:
    path = request.rel_url.raw_path.rstrip("/")
    if not f"{path}/".startswith("/v1/"):
        return "local"
    foreign = (f"/v1{endpoint}" for name, endpoint in _ENDPOINTS.items() if name != protocol)
    return "converted" if request.method == "POST" and path in foreign else "transparent"


class Call:
    def __init__(self, request: web.BaseRequest, session: ClientSession, settings: Settings):
        self._request, self._session, self._settings = request, session, settings
        route = _route(request, settings.protocol)
        self._record = Record(route, request.method, request.rel_url.raw_path)
        self._converted = route == "converted"
        self._last = False  # Whether its connection closes after it.
        self._asking: asyncio.Timeout | None = None  # Set until the upstream's headers come.
        self._answer: ClientResponse | None = None
        self._response: web.StreamResponse | None = None  # Set once the status cannot change.

    async def run(self) -> web.StreamResponse:
        record = self._record
        try:
            try:
                await self._serve()
            except RefusalError as refusal:
                await self._refuse(refusal)
        except BrokenStreamError as error:
            record.settle(504 if error.reason is Reason.TIMEOUT else 502, error.reason)
            await self._cut()
        except ConnectionError:
            pass  # The client left, and a write found out first.
        except Exception as error:
            record.status = None  # A relay takes any early exit for the client's leaving.
            record.settle(500, "internal_error", describe(error))
            if self._response is None:
                with suppress(ConnectionError):
                    await self._refuse(RefusalError(500, "internal_error", "The gateway failed."))
            else:
                await self._cut()
        finally:
            record.settle(499, Reason.CANCELLED)
            record.write()
        return web.Response() if self._response is None else self._response

    def close_afterwards(self) -> None:
        """Let no other request follow this one on its connection."""
        self._last = True
        if self._response is not None:
            self._response.force_close()

    def interrupt(self) -> None:
        """Fail the request for a shutdown, in the way that its client can understand."""
        if self._asking:
            self._asking.reschedule(0)
        elif self._answer and not self._answer.content.is_eof():
            self._answer.content.set_exception(BrokenStreamError(Reason.SHUTDOWN))

    def abandon(self) -> None:
        """Drop a client that has not even read that failure."""
        self._record.settle(502, Reason.SHUTDOWN)
        if transport := self._request.transport:
            self._reset_on_close()
            transport.abort()

    async def _serve(self) -> None:
        if self._record.path == "/healthz":
            await self._reply(200, Headers(), b'{"status":"ok"}')
            return self._record.settle(200, Reason.COMPLETED)
        admit(self._request, self._settings)
        try:
            async with asyncio.timeout(None) as self._asking:
                answer, relay, streams = await self._ask()
                self._answer = answer
        except TimeoutError:  # Only `interrupt` sets that timer.
            raise RefusalError(503, Reason.SHUTDOWN, "The gateway is shutting down.") from None
        finally:
            self._asking = None
        self._record.upstream_status = answer.status
        self._record.time_to_headers = self._record.elapsed()
        headers = for_client(answer.headers, converted=self._converted)
        with closing(answer):  # A body that reached its end has already gone back to the pool.
            if self._converted:
                await self._convert(answer, headers, relay, streams)
            else:
                await self._forward(answer, headers, relay)

    async def _ask(self) -> tuple[ClientResponse, Relay, bool]:
        """Send the request on. Its body, which can be large, lives no longer than this."""
        request, settings, converted = self._request, self._settings, self._converted
        body = await read_body(request, settings, decode=converted)
        relay: Relay
        if converted:
            try:
                exchange = translate_request(body, to=settings.protocol)
            except RequestError as error:
                raise RefusalError(400, "bad_request", str(error), param=error.param) from None
            self._record.dropped = exchange.dropped
            body = exchange.encode()
            path, streams = _ENDPOINTS[settings.protocol], exchange.stream
            relay = exchange.relay(
                max_frame_bytes=settings.max_frame_bytes, max_output_bytes=settings.max_output_bytes
            )
        else:
            path, streams = request.rel_url.raw_path.removeprefix("/v1"), True
            relay = Passthrough(max_frame_bytes=settings.max_frame_bytes)
        target = f"{path}?{request.rel_url.raw_query_string}"
        headers = for_upstream(request.headers, settings, converted=converted)
        answer = await _upstream.send(
            self._session, settings, request.method, target, headers, body, decode=converted
        )
        return answer, relay, streams

    async def _forward(self, answer: ClientResponse, headers: Headers, relay: Relay) -> None:
        response = await self._start(answer.status, headers)
        if (
            answer.status == 200
            and answer.method != "HEAD"
            and answer.content_type == "text/event-stream"
            and answer.headers.get("Content-Encoding", "identity").lower() == "identity"
        ):
            await self._stream(answer, relay, response)
            if self._record.reason is Reason.TRUNCATED and _upstream.ends_by_closing(answer):
                raise BrokenStreamError(Reason.TRUNCATED)
        else:
            async with aclosing(
                _upstream.timed_chunks(answer, self._settings.idle_timeout)
            ) as body:
                async for chunk in body:
                    await response.write(chunk)
        await response.write_eof()
        self._record.settle(answer.status, Reason.COMPLETED if answer.ok else Reason.UPSTREAM_ERROR)

    async def _convert(
        self, answer: ClientResponse, headers: Headers, relay: Relay, streams: bool
    ) -> None:
        if answer.status >= 400:
            error = await _upstream.read_error(answer, self._settings.idle_timeout)
            await self._reply(error.status, headers, error.body)
            self._record.settle(error.status, Reason.UPSTREAM_ERROR)
        elif answer.status >= 300:
            # A client that followed it would speak the wrong protocol there.
            raise RefusalError(502, "redirected", "The upstream redirected: check its base URL.")
        elif streams:
            headers.update(_STREAM_HEADERS)
            response = await self._start(200, headers)
            await self._stream(answer, relay, response)
            await response.write_eof()
        else:
            async with self._pump(answer, relay) as output:
                body = b"".join([part async for part in output])
            assert relay.outcome
            await self._reply(relay.outcome.status, headers, body)
            self._settle(answer, relay)

    def _pump(self, answer: ClientResponse, relay: Relay) -> aclosing[AsyncGenerator[bytes, None]]:
        self._record.stats = relay.stats
        keepalive = self._settings.keepalive if self._converted else None
        chunks, idle_timeout = _upstream.chunks(answer), self._settings.idle_timeout
        return aclosing(pump(relay, chunks, keepalive=keepalive, idle_timeout=idle_timeout))

    async def _stream(
        self, answer: ClientResponse, relay: Relay, response: web.StreamResponse
    ) -> None:
        try:
            async with self._pump(answer, relay) as output:
                async for part in output:
                    await response.write(part)
        except (asyncio.CancelledError, ConnectionError):
            # Clients hang up on reading the terminal, often just before the upstream's body ends.
            if relay.outcome and relay.outcome.status == 200:
                await _upstream.linger(answer)
            raise
        finally:
            self._settle(answer, relay)

    def _settle(self, answer: ClientResponse, relay: Relay) -> None:
        if outcome := relay.outcome:
            # Servers mislabel good streams, so the type explains a failure but is never one.
            is_page = answer.content_type == "text/html" and not relay.stats.events
            detail = "The upstream sent a web page: check its base URL." if is_page else None
            self._record.settle(*outcome, detail)

    async def _refuse(self, refusal: RefusalError) -> None:
        self._record.settle(refusal.status, refusal.reason, refusal.detail)
        headers = Headers({"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {})
        await self._reply(refusal.status, headers, refusal.body())

    async def _reply(self, status: int, headers: Headers, body: bytes) -> None:
        headers.update({"Content-Type": "application/json", "Content-Length": str(len(body))})
        response = await self._start(status, headers)
        await response.write_eof(b"" if self._request.method == "HEAD" else body)

    async def _start(self, status: int, headers: Headers) -> web.StreamResponse:
        request = self._request
        self._response = response = web.StreamResponse(status=status, headers=headers)
        if self._last or not request.content.is_eof():
            response.force_close()
        if request.transport:
            # Draining then means that the system has every byte, so an exit loses none.
            request.transport.set_write_buffer_limits(0)
        await response.prepare(request)
        return response

    async def _cut(self) -> None:
        """Deliver what was written, then end the connection without ending the body."""
        with suppress(ConnectionError):
            await self._request.writer.drain()
        if transport := self._request.transport:
            if self._request.version < HttpVersion11:  # There, a plain close is a clean end.
                self._reset_on_close()
            transport.close()

    def _reset_on_close(self) -> None:
        with suppress(OSError):
            if sock := self._request.get_extra_info("socket"):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
