"""One request, from its first byte to its log line.

Invariants:
- Every path leaves through `run`, which writes the one log line and gives back what was claimed.
- aiohttp cancels `run` when the client leaves, and leaving closes the upstream's response.
- An error before the headers is an HTTP error. After them it is the converter's to tell, or else
  the connection is cut: a body never ends cleanly unless the upstream's did.
"""

import asyncio
from contextlib import closing, suppress
from functools import partial

from aiohttp import ClientResponse, web

from ..llm import BrokenStreamError, Reason
from ._body import compression, receive
from ._budget import Claim
from ._converted import Converted
from ._download import Download
from ._guard import check_client, check_target
from ._headers import Headers
from ._log import describe
from ._record import Record
from ._refusal import RefusalError
from ._reply import Reply
from ._route import Route
from ._services import Services
from ._transparent import Transparent
from ._upstream import Upload

# A larger body takes long enough to translate that every stream would feel it.
MAX_INLINE_BYTES = 256 * 1024
_ENDPOINTS = {"chat": "/chat/completions", "responses": "/responses"}


def _route_name(request: web.BaseRequest, protocol: str) -> str:
    path = request.rel_url.raw_path.rstrip("/")
    if not f"{path}/".startswith("/v1/"):
        return "local"
    foreign = _ENDPOINTS["responses" if protocol == "chat" else "chat"]
    return "converted" if request.method == "POST" and path == f"/v1{foreign}" else "transparent"


class Call:
    def __init__(self, request: web.BaseRequest, services: Services) -> None:
        self._request, self._services, self._settings = request, services, services.settings
        name = _route_name(request, services.settings.protocol)
        self.record = Record(name, request.method, request.rel_url.raw_path)
        self.reply = Reply(request, self.record, services.settings.idle_timeout)
        self._claim = Claim(services.budget)
        # Ends the wait for the upstream's headers: for silence, or at once for a shutdown.
        self._deadline: asyncio.Timeout | None = None
        self._interrupted = False
        self._upload: Upload | None = None
        self._download: Download | None = None

    async def run(self) -> web.StreamResponse:
        record, reply = self.record, self.reply
        try:
            try:
                await self._serve()
            except RefusalError as refusal:
                await self._refuse(refusal)
        except BrokenStreamError as error:
            record.settle(504 if error.reason is Reason.TIMEOUT else 502, error.reason)
            await reply.cut()
        except ConnectionError:
            pass  # The client left or stalled, and a write found out first.
        except Exception as error:
            record.overrule(500, "internal_error", describe(error))
            if reply.response is None:
                with suppress(ConnectionError):
                    await self._refuse(RefusalError(500, "internal_error", "The gateway failed."))
            else:
                await reply.cut()
        finally:
            self._let_go()
            record.settle(499, Reason.CANCELLED)
            self._services.report(record)
            if reply.capture:
                reply.capture.end(self._services.log.request_line(record))
        return web.Response() if reply.response is None else reply.response

    def interrupt(self) -> None:
        """Fail the request for a shutdown, in the way that its client can understand."""
        self._interrupted = True
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)
        elif self._download:
            self._download.fail(Reason.SHUTDOWN)

    def abandon(self) -> None:
        """Drop a client that has not read the failure that `interrupt` sent."""
        self.record.overrule(502, Reason.SHUTDOWN)
        self.reply.abort()

    async def _serve(self) -> None:
        request, services, record = self._request, self._services, self.record
        if record.path == "/healthz":
            record.settle(200, Reason.COMPLETED)
            return await self.reply.send(200, Headers(), b'{"status":"ok"}')
        check_client(request, self._settings)
        if record.path == "/metrics" and (metrics := services.metrics):
            record.settle(200, Reason.COMPLETED)
            return await self.reply.send(200, Headers(), metrics.render(), metrics.content_type)
        check_target(request, self._settings)

        if services.captures:
            self.reply.capture_to(services.captures.begin(record, request.headers))
        kind = Converted if record.route == "converted" else Transparent
        route = kind(self._settings, record, self.reply)
        answer = await self._get_answer(route)
        self._download = Download(answer, self._settings.idle_timeout, self.reply.capture)
        with closing(self._download):
            record.see_answer(answer)
            headers = services.header_rules[record.route].for_client(answer.headers)
            await route.answer(self._download, headers)

    async def _get_answer(self, route: Route) -> ClientResponse:
        try:
            async with asyncio.timeout(None) as self._deadline:
                self._upload = await self._prepare(route)
                if not self._interrupted:
                    now = asyncio.get_running_loop().time()
                    self._deadline.reschedule(now + self._settings.idle_timeout)
                return await self._ask(self._upload)
        except TimeoutError:
            if self._interrupted:
                raise RefusalError(503, Reason.SHUTDOWN, "The gateway is shutting down.") from None
            message = "The upstream did not answer in time."
            raise RefusalError(504, Reason.TIMEOUT, message) from None
        finally:
            self._deadline = None

    async def _prepare(self, route: Route) -> Upload:
        """Make the upstream's body. The client's body is freed when this returns."""
        claim = self._claim
        body = await receive(self._request, self._settings, claim)
        encoding = compression(self._request) if body else None
        if encoding or (len(body) > MAX_INLINE_BYTES and isinstance(route, Converted)):
            body = await self._services.worker.run(partial(route.prepare, body, encoding, claim))
        else:
            body = route.prepare(body, None, claim)
        claim.resize(max(len(body), route.kept_bytes))
        if capture := self.reply.capture:
            capture.save("upstream-request", body)
        return Upload(body, on_sent=partial(claim.shrink, route.kept_bytes))

    async def _ask(self, upload: Upload) -> ClientResponse:
        request, services, name = self._request, self._services, self.record.route
        converted, url = name == "converted", request.rel_url
        path = _ENDPOINTS[self._settings.protocol] if converted else url.raw_path[len("/v1") :]
        headers = services.header_rules[name].for_upstream(request.headers)
        return await services.upstream.send(
            request.method, path, url.raw_query_string, headers, upload, decode=converted
        )

    def _let_go(self) -> None:
        if self._upload:
            self._upload.let_go()
        self._claim.shrink(0)

    async def _refuse(self, refusal: RefusalError) -> None:
        self.record.settle(refusal.status, refusal.reason, refusal.detail)
        if refusal.reason in ("no_descriptors", "no_websocket"):
            self.reply.close_afterwards()
        await self.reply.send(refusal.status, Headers(refusal.headers), refusal.body())
