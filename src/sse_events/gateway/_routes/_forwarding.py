"""The steps that the converted and the transparent route share.

Read the client's body, make the upstream's, send it, and wait for the response's headers. All
four bodies pass here, so this is also where a capture taps them.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping, Set
from contextlib import closing, suppress
from functools import cache, partial
from typing import ClassVar

from aiohttp import ClientResponse
from aiohttp.web import BaseRequest

from ...llm import BrokenStreamError, Reason, Relay
from .._errors import RefusalError
from .._telemetry._capture import Body, Capture
from .._telemetry._record import Record
from .._transport._body import compression, receive
from .._transport._budget import Reservation
from .._transport._download import Download
from .._transport._reply import Reply
from .._transport._upstream import Upload
from ._guard import check_client, check_target
from ._headers import HeaderRules, Headers, client_keys, request_id
from ._route import Route, Services

# A larger body takes long enough to parse that other streams would stall.
MAX_INLINE_BYTES = 256 * 1024
# No more than this is read of an HTTP error's body, for its message and code.
MAX_ERROR_BYTES = 1024 * 1024


class ForwardingRoute(Route):
    added_headers: ClassVar[Mapping[str, str]] = {}  # To each request for the upstream.
    dropped_headers: ClassVar[Set[str]] = frozenset()  # In both directions.
    decompresses_response: ClassVar[bool]

    _kept_bytes = 0  # How much of the request still counts as pending once it is sent.
    _capture: Capture | None = None
    _upload: Upload | None = None
    _download: Download | None = None
    # Ends the wait for the upstream's headers: after a silence, or at once for a shutdown.
    _deadline: asyncio.Timeout | None = None
    _interrupted = False

    def __init__(self, request: BaseRequest, services: Services, record: Record, reply: Reply):
        super().__init__(request, services, record, reply)
        self._reservation = Reservation(services.budget)

    @abstractmethod
    def _upstream_path(self) -> str:
        """What follows the upstream's base URL."""

    @abstractmethod
    def _is_slow_to_prepare(self, body: bytes) -> bool:
        """Whether `_prepare` would hold up other streams, and so must run in the worker thread."""

    @abstractmethod
    def _decode(self, body: bytes, encoding: str) -> bytes:
        """A compressed request body, in the form that `_prepare` takes."""

    @abstractmethod
    def _prepare(self, body: bytes) -> bytes:
        """The upstream's request body."""

    @abstractmethod
    async def _respond(self, download: Download, headers: Headers) -> None:
        """Pass the upstream's response to the client, and record the outcome."""

    async def serve(self) -> None:
        request, services, record = self._request, self._services, self._record
        check_client(request, self._settings)
        check_target(request, self._settings)
        if services.captures:
            self._capture = services.captures.begin(record, client_keys(request.headers))
            self._reply.tap = partial(self._capture.append, "client-response")
        rules = _header_rules(type(self), services)
        response = await self._forward(rules.for_upstream(request.headers))
        self._download = download = Download(response, self._settings.idle_timeout)
        if self._capture:
            download.tap = partial(self._capture.append, "upstream-response")
        with closing(download):
            sent_keys = client_keys(response.request_info.headers)
            record.set_response(response.status, request_id(response.headers), sent_keys)
            await self._respond(download, rules.for_client(response.headers, response.status))

    def interrupt(self) -> None:
        self._interrupted = True
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)
        elif self._download:
            self._download.fail(Reason.SHUTDOWN)

    def close(self) -> None:
        if self._upload:
            self._upload.release()
        self._reservation.shrink(0)
        if self._capture:
            self._capture.end(self._services.log.request_line(self._record))

    async def _forward(self, headers: Headers) -> ClientResponse:
        request = self._request
        try:
            async with asyncio.timeout(None) as self._deadline:
                self._upload = await self._read_request()
                if not self._interrupted:
                    now = asyncio.get_running_loop().time()
                    self._deadline.reschedule(now + self._settings.idle_timeout)
                return await self._services.upstream.send(
                    request.method,
                    self._upstream_path(),
                    request.rel_url.raw_query_string,
                    headers,
                    self._upload,
                    decompress=self.decompresses_response,
                )
        except TimeoutError:
            if self._interrupted:
                raise RefusalError(503, Reason.SHUTDOWN, "The gateway is shutting down.") from None
            message = "The upstream did not answer in time."
            raise RefusalError(504, Reason.TIMEOUT, message) from None
        finally:
            self._deadline = None

    async def _read_request(self) -> Upload:
        """Make the upstream's body. The client's body is freed when this returns."""
        reservation = self._reservation
        body = await receive(self._request, self._settings, reservation)
        encoding = compression(self._request) if body else None
        if encoding or self._is_slow_to_prepare(body):
            body = await self._services.worker.run(partial(self._upstream_body, body, encoding))
        else:
            body = self._upstream_body(body, None)
        reservation.resize(max(len(body), self._kept_bytes))
        on_sent = partial(reservation.shrink, self._kept_bytes)
        return Upload(self._captured("upstream-request", body), on_sent)

    def _upstream_body(self, body: bytes, encoding: str | None) -> bytes:
        # No variable holds the decoded body, so that `_prepare` can free it early.
        return self._prepare(
            self._captured("client-request", self._decode(body, encoding) if encoding else body)
        )

    def _captured(self, name: Body, body: bytes) -> bytes:
        if self._capture:
            self._capture.save(name, body)
        return body

    async def _read_error(self, download: Download) -> tuple[bytes, bool]:
        """The start of an HTTP error's body, and whether that is all of it."""
        body = bytearray()

        def collect(chunk: bytes) -> bool:
            body.extend(chunk)
            return len(body) <= MAX_ERROR_BYTES

        with suppress(BrokenStreamError):  # The status is worth more than the rest of the message.
            has_more = await download.feed(collect)
            return bytes(body), not has_more
        return bytes(body), False

    def _record_outcome(self, relay: Relay, detail: str | None = None) -> None:
        """Record how the relay ended. If it has not ended, its client has left."""
        relay.cancel()
        assert relay.outcome
        self._record.set_outcome(relay.outcome.status, relay.outcome.reason, detail)

    async def _after_client_left(self, relay: Relay, download: Download) -> None:
        """Clients hang up on reading the last event, often just before the upstream's body ends."""
        self._record_outcome(relay)
        if self._record.status == 200:
            await download.linger(lambda _: True)


@cache
def _header_rules(route: type[ForwardingRoute], services: Services) -> HeaderRules:
    return HeaderRules(services.settings, route.added_headers, route.dropped_headers)
