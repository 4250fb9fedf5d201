"""The route for a client that speaks the other protocol."""

import asyncio
from functools import partial

from aiohttp.web import BaseRequest

from ..._deadline import Deadline
from ..._http import EVENT_STREAM, is_event_stream
from ...llm import (
    BrokenStreamError,
    Reason,
    Relay,
    RequestError,
    translate_error,
    translate_request,
)
from .._errors import RefusalError
from .._settings import Settings
from .._transport._body import decompress
from .._transport._download import Download
from ._forwarding import MAX_INLINE_BYTES, ForwardingRoute
from ._headers import BODY_HEADERS, Headers

# A response repeats its request's instructions and tools, so a stream holds them to its end. This
# much is a stream's ordinary cost, and only the rest counts as pending.
FREE_ECHO_BYTES = 256 * 1024
_STREAM_HEADERS = {
    "Content-Type": f"{EVENT_STREAM}; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
# Both are keyed by the upstream's protocol.
_CLIENT_PATHS = {"chat": "/v1/responses", "responses": "/v1/chat/completions"}
_UPSTREAM_PATHS = {"chat": "/chat/completions", "responses": "/responses"}
_REQUEST_HEADERS = {"Content-Type": "application/json", "Accept": EVENT_STREAM}
_EMPTY_STREAM = (
    "It sent no events. Some servers, such as llama-cpp-python, report their errors only when they "
    "do not stream: try --set stream=false --set stream_options=null, and see docs/codex.md."
)


class ConvertedRoute(ForwardingRoute):
    name = "converted"
    added_headers = _REQUEST_HEADERS
    dropped_headers = BODY_HEADERS
    decompresses_response = True

    _relay: Relay
    _streams: bool  # Whether the client asked for a stream.
    _quiet: Deadline  # When the next keep-alive is due.

    @staticmethod
    def matches(request: BaseRequest, settings: Settings) -> bool:
        path = request.rel_url.raw_path.rstrip("/")
        return request.method == "POST" and path == _CLIENT_PATHS[settings.protocol]

    def _upstream_path(self) -> str:
        return _UPSTREAM_PATHS[self._settings.protocol]

    def _is_slow_to_prepare(self, body: bytes) -> bool:
        return len(body) > MAX_INLINE_BYTES

    def _decode(self, body: bytes, encoding: str) -> bytes:
        plain = decompress(body, encoding, self._settings.max_body_bytes)
        self._reservation.check(len(plain))  # Before the work of translating it.
        return plain

    def _prepare(self, body: bytes) -> bytes:
        settings = self._settings
        try:
            exchange = translate_request(
                body,
                to=settings.protocol,
                keep=settings.passed,
                rename=settings.renames,
                overrides=settings.overrides,
            )
        except RequestError as error:
            raise RefusalError(400, "bad_request", str(error), param=error.param) from None
        del body  # Freed before the upstream's body is encoded, to lower the peak of memory.
        self._record.set_request(exchange.body.get("model"), exchange.dropped)
        self._streams = exchange.stream
        self._kept_bytes = max(exchange.echo_bytes - FREE_ECHO_BYTES, 0)
        self._relay = exchange.relay(
            think_tags=settings.think_tags,
            max_frame_bytes=settings.max_frame_bytes,
            max_output_bytes=settings.max_output_bytes,
        )
        return exchange.encode()

    async def _respond(self, download: Download, headers: Headers) -> None:
        if download.response.status >= 400:
            return await self._pass_error(download, headers)
        if download.response.status >= 300:
            # A client that followed it would speak the wrong protocol there.
            raise RefusalError(502, "redirected", "The upstream redirected: check its base URL.")
        self._record.set_stats(self._relay.stats, streaming=self._streams)
        download.stats = self._relay.stats
        if self._streams:
            headers.update(_STREAM_HEADERS)
        try:
            if self._streams and not download.is_short:
                await self._stream(download, headers)
            else:
                await self._send_whole(download, headers)
        except (asyncio.CancelledError, ConnectionError):
            await self._after_client_left(self._relay, download)
            raise

    async def _pass_error(self, download: Download, headers: Headers) -> None:
        body, _ = await self._read_error(download)
        redacted = self._settings.secrets.redact_bytes(body, download.response.status)
        error = translate_error(download.response.status, redacted)
        self._record.set_error_code(error.code)
        self._record.set_outcome(error.status, Reason.UPSTREAM_ERROR)
        await self._reply.send(error.status, headers, error.body)

    async def _send_whole(self, download: Download, headers: Headers) -> None:
        relay, parts = self._relay, []

        def collect(chunk: bytes) -> bool:
            if out := relay.feed(chunk):
                parts.append(out)
            return relay.outcome is None

        try:
            await download.feed(collect)
        except BrokenStreamError as error:
            parts.append(relay.fail(error.reason))
        body = self._for_client(b"".join([*parts, relay.finish()]), download)
        await self._finish(download)
        if self._streams:
            await self._reply.send_whole(200, headers, body)
        else:
            await self._reply.send(self._record.status or 200, headers, body)

    async def _stream(self, download: Download, headers: Headers) -> None:
        relay, reply, loop = self._relay, self._reply, asyncio.get_running_loop()
        last, period = b"", self._settings.keepalive

        def convert(chunk: bytes) -> bool:
            nonlocal last
            out = relay.feed(chunk)
            if relay.outcome:
                last = out
                return False
            if not out:
                return True
            quiet.at = loop.time() + period
            return reply.write(out)

        await reply.start(200, headers)
        self._quiet = quiet = Deadline(loop, partial(self._keep_alive, download))
        quiet.set(loop.time() + period)
        try:
            while await download.feed(convert) and not relay.outcome:
                await reply.drain()
            last = last or relay.finish()
        except BrokenStreamError as error:
            last = relay.fail(error.reason)
        finally:
            quiet.cancel()
            del self._quiet  # It refers to this route, and a cycle would keep the answer in memory.
        last = self._for_client(last, download)
        if not download.has_ended:  # The client does not wait while the upstream's body ends.
            reply.write(last)
            last = b""
            await reply.drain()
        await self._finish(download)
        await reply.end(last)

    def _keep_alive(self, download: Download) -> None:
        # It may repeat the request's instructions and tools, and so be large enough to wait.
        if self._reply.is_caught_up and not self._reply.write(self._relay.keepalive()):
            download.pause()  # So that `_stream` drains it.
        self._quiet.set(asyncio.get_running_loop().time() + self._settings.keepalive)

    def _for_client(self, last_output: bytes, download: Download) -> bytes:
        """A failure gains the gateway's advice, and loses any key that the upstream quoted."""
        outcome = self._relay.outcome
        if outcome is None or outcome.message is None:
            return last_output
        if advice := self._advice(download):
            message = outcome.message.encode()
            last_output = last_output.replace(message, b"%b %b" % (message, advice.encode()))
        return self._settings.secrets.redact_bytes(last_output)

    def _advice(self, download: Download) -> str | None:
        """What the operator can do about a failed response that had no events at all."""
        outcome = self._relay.outcome
        if self._relay.stats.events or outcome is None or outcome.status == 200:
            return None
        # Servers mislabel good streams, so Content-Type only explains a failure, and causes none.
        if (label := download.response.content_type) == "text/html":
            return "The upstream sent a web page: check its base URL."
        is_cut = outcome.reason in (Reason.TRUNCATED, Reason.BROKEN)
        return _EMPTY_STREAM if is_cut and is_event_stream(label) else None

    async def _finish(self, download: Download) -> None:
        relay = self._relay
        self._record_outcome(relay, self._advice(download))
        if self._record.status == 200:
            await download.linger(lambda chunk: not relay.feed(chunk))
