"""The route that passes a request on as it is. It watches an answer, to log how that ended.

The only bytes that it ever changes are those of the gateway's own secrets, in an error.
"""

import asyncio
import re
from codecs import BOM_UTF8
from contextlib import suppress
from functools import partial

from aiohttp.web import BaseRequest

from ..._backend import Assembler
from ..._http import is_event_stream
from ...llm import BrokenStreamError, Passthrough, Reason, translate_error
from ...llm._watcher import Watcher
from .._errors import RefusalError
from .._settings import Settings
from .._transport._body import decompress
from .._transport._download import Consumer, Download
from ._compressed import READABLE, CompressedBody
from ._forwarding import MAX_ERROR_BYTES, MAX_INLINE_BYTES, ForwardingRoute
from ._headers import BODY_HEADERS, Headers
from ._model_name import model_name, model_name_near_an_end
from ._screen import Screen

_SNIFF_BYTES = 64
_FIRST_LINES = {b"data", b"event", b"id", b"retry", None}  # None is a comment.
# Some servers send an error with the status 200. Its JSON has this word before anything nested.
_ERROR_OPENING = re.compile(rb'\s*\{[^{[]{0,64}"error"(?!\s*:\s*null)')


def _begins_as_a_stream(head: bytes) -> bool:
    frames = Assembler().feed(head + b"\n\n")
    names = (line.name for frame in frames for line in frame.lines)
    return next(names, b"") in _FIRST_LINES


class TransparentRoute(ForwardingRoute):
    name = "transparent"
    decompresses_response = False

    _relay: Passthrough
    _head: bytes | None = None  # The start of the body, until that shows what the body is.
    _is_watched = True
    _screen: Screen | None = None
    _compressed: CompressedBody | None = None

    @staticmethod
    def matches(request: BaseRequest, settings: Settings) -> bool:
        return f"{request.rel_url.raw_path}/".startswith("/v1/")

    def _upstream_path(self) -> str:
        return self._request.rel_url.raw_path.removeprefix("/v1")

    def _is_slow_to_prepare(self, body: bytes) -> bool:
        is_large = len(body) > MAX_INLINE_BYTES
        return is_large and self._asks_a_model and not model_name_near_an_end(body)

    def _decode(self, body: bytes, encoding: str) -> bytes:
        # The body goes on compressed, but the limit holds for what the upstream will unpack.
        self._record_model(decompress(body, encoding, self._settings.max_body_bytes))
        return body

    def _prepare(self, body: bytes) -> bytes:
        self._record_model(body)
        self._relay = Passthrough(
            path=self._post_path, max_frame_bytes=self._settings.max_frame_bytes
        )
        return body

    async def _respond(self, download: Download, headers: Headers) -> None:
        response, record, reply, relay = download.response, self._record, self._reply, self._relay
        has_body = response.method != "HEAD" and response.status != 304
        has_secrets = bool(self._settings.secrets.values)
        may_leak = has_secrets and response.content_type.endswith("json")
        is_packed_json = may_leak and download.is_compressed and "Content-Length" in headers
        if download.is_compressed:  # A capture could not redact these bytes.
            download.tap = reply.tap = None
        first: bytes | None = b""
        if has_body and (response.status >= 300 or is_packed_json):
            first = await self._intercept_error(download, headers)
        if first is None:
            return
        label = response.headers.get("Content-Type", "")
        # A stored file may look like anything, so a GET is read only where it must be.
        is_read = is_event_stream(label) or not label or response.method == "POST" or may_leak
        consume: Consumer = reply.write
        is_success = response.status == 200 or (has_secrets and response.status in (201, 202, 203))
        if has_body and is_success and is_read:
            consume = self._reader(download, label)

        await reply.start(response.status, headers)
        try:
            if first and not consume(first):
                await reply.drain()
            while await download.feed(consume):
                await reply.drain()
        except BrokenStreamError as error:
            relay.fail(error.reason)
            self._record_outcome(relay)
            self._flush_screen()
            # A stall after a whole answer is no failure, unless the client expects more bytes.
            is_whole = record.status == 200 and "Content-Length" not in headers
            if not (is_whole and error.reason is Reason.TIMEOUT):
                raise
        except (asyncio.CancelledError, ConnectionError):
            await self._after_client_left(relay, download)
            raise
        else:
            self._see_end(download, is_labelled=bool(label))
        await reply.drain()
        record.set_outcome(
            response.status, Reason.COMPLETED if response.ok else Reason.UPSTREAM_ERROR
        )
        await reply.end()

    def _reader(self, download: Download, label: str) -> Consumer:
        """A consumer that watches the body as it passes it on."""
        has_secrets = bool(self._settings.secrets.values)
        if download.is_compressed and download.encoding not in READABLE:
            if not has_secrets:
                return self._reply.write
            message = "The upstream's compression is not gzip or deflate, so it could hide a key."
            raise RefusalError(502, "bad_encoding", message, detail=download.encoding)
        read: Consumer = self._watch
        if is_event_stream(label):
            self._see_stream(download)
        else:
            self._head, download.stats = b"", self._relay.stats
            read = partial(self._sniff, download)
        if not download.is_compressed:
            return read

        def read_copy(plain: bytes) -> bool:
            if self._capture:
                self._capture.append("upstream-response", plain)
            return read(plain)

        self._compressed = CompressedBody(read_copy, self._reply.write, has_secrets=has_secrets)
        return self._compressed.feed

    async def _intercept_error(self, download: Download, headers: Headers) -> bytes | None:
        """Reply, if the body is an error that may quote a secret. If not, return what was read."""
        status = download.response.status
        body, is_whole = await self._read_error(download)
        plain: bytes | None = body
        if download.is_compressed:
            plain = None
            with suppress(KeyError, RefusalError):
                plain = decompress(body, download.encoding, MAX_ERROR_BYTES)
        redacted, is_clean = plain or b"", True
        if status >= 300 or _ERROR_OPENING.match(redacted):
            redacted = self._settings.secrets.redact_bytes(redacted, status)
            error = translate_error(status, redacted)
            self._record.set_error_code(error.code)
            is_clean = (redacted == plain and is_whole) or not self._settings.secrets.values
        if download.is_compressed and not (is_clean and status < 300):  # `_reader` captures that.
            self._captured("upstream-response", redacted)
        if is_clean:
            return body
        reason = Reason.COMPLETED if 300 <= status < 400 else Reason.UPSTREAM_ERROR
        self._record.set_outcome(502 if status < 300 else status, reason)
        # What could not be read could not be redacted, so only its message goes on.
        is_read = is_whole and plain is not None
        label = headers.get("Content-Type", "text/plain") if is_read else "application/json"
        kept = Headers([(n, v) for n, v in headers.items() if n.lower() not in BODY_HEADERS])
        await self._reply.send(status, kept, redacted if is_read else error.body, label)
        return None

    def _see_stream(self, download: Download) -> None:
        self._record.set_stats(self._relay.stats, streaming=True)
        self._head, download.stats = None, self._relay.stats
        self._start_screen(download)

    def _see_end(self, download: Download, *, is_labelled: bool) -> None:
        """The body ended by itself."""
        record, relay, response = self._record, self._relay, download.response
        if self._head == b"" and not is_labelled and response.method == "POST":
            self._see_stream(download)  # It may have been cut before it began.
        relay.finish()
        # An answer or an error may also have come as one JSON body.
        if record.streaming or relay.stats.protocol or relay.stats.saw_error:
            record.set_stats(relay.stats, streaming=record.streaming)
            self._record_outcome(relay)
        self._flush_screen()
        if record.reason is Reason.TRUNCATED and download.ends_by_closing:
            raise BrokenStreamError(Reason.TRUNCATED)

    def _start_screen(self, download: Download, *, is_error: bool = False) -> None:
        if (secrets := self._settings.secrets).values:
            has_length = "Content-Length" in download.response.headers
            self._screen = Screen(secrets, self._relay, has_length=has_length, is_error=is_error)

    def _flush_screen(self) -> None:
        if self._screen:
            self._pass_on(self._screen.flush())

    @property
    def _post_path(self) -> str | None:
        return self._request.rel_url.raw_path if self._request.method == "POST" else None

    @property
    def _asks_a_model(self) -> bool:
        return Watcher(self._post_path).is_answer

    def _record_model(self, body: bytes) -> None:
        name = self._record.model or model_name_near_an_end(body)  # `_decode` may have found it.
        if not name and self._asks_a_model:
            name = model_name(body)
        self._record.set_request(name)

    def _watch(self, chunk: bytes) -> bool:
        self._relay.feed(chunk)
        return self._pass_on(self._screen.feed(chunk) if self._screen else chunk)

    def _pass_on(self, data: bytes) -> bool:
        return self._compressed.pass_on(data) if self._compressed else self._reply.write(data)

    def _sniff(self, download: Download, chunk: bytes) -> bool:
        """Servers mislabel their streams, so the first bytes of a body say what it is."""
        if self._head is not None:
            self._head = head = (self._head + chunk).lstrip(BOM_UTF8).lstrip()[:_SNIFF_BYTES]
            if _begins_as_a_stream(head):
                self._see_stream(download)
            elif (head.startswith(b"{") and b":" in head) or len(head) == _SNIFF_BYTES:
                self._head = download.stats = None
                is_error = bool(_ERROR_OPENING.match(head))
                self._is_watched = is_error or (head.startswith(b"{") and self._asks_a_model)
                # Lines of JSON under another label may be a stream, which must not be held.
                is_one_value = download.response.content_type == "application/json"
                if is_error or (self._is_watched and is_one_value):
                    self._start_screen(download, is_error=is_error)
        return self._watch(chunk) if self._is_watched else self._pass_on(chunk)
