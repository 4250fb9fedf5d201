"""The route that changes no byte. It watches an event stream, to say in the log how it ended."""

import asyncio

from .._backend import Assembler
from ..llm import BrokenStreamError, Passthrough, Reason, translate_error
from ._body import decompress
from ._budget import Claim
from ._download import Consumer, Download
from ._headers import Headers
from ._route import MAX_ERROR_BYTES, Route

_SNIFF_BYTES = 64
_ANSWER_PATHS = ("/completions", "/responses", "/messages")
_FIRST_LINES = {b"data", b"event", b"id", b"retry", None}  # None is a comment.


def _begins_as_a_stream(head: bytes) -> bool:
    frames = Assembler().feed(head + b"\n\n")
    names = (line.name for frame in frames for line in frame.lines)
    return next(names, b"") in _FIRST_LINES


class Transparent(Route):
    _relay: Passthrough
    _head: bytes  # The start of a body that may yet prove to be a stream.
    _error: bytearray  # The start of an HTTP error's body.

    def prepare(self, body: bytes, encoding: str | None, claim: Claim) -> bytes:
        if encoding:  # The limit holds for what the upstream will unpack, too.
            decompress(body, encoding, self._settings.max_body_bytes)
        if capture := self._reply.capture:
            capture.save("client-request", body)
        self._relay = Passthrough(max_frame_bytes=self._settings.max_frame_bytes)
        return body

    async def answer(self, download: Download, headers: Headers) -> None:
        answer, record, reply, relay = download.answer, self._record, self._reply, self._relay
        label = answer.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        is_readable = answer.method != "HEAD" and not download.is_compressed
        self._head, self._error = b"", bytearray()
        consume: Consumer = reply.write
        if is_readable and not answer.ok:
            consume = self._keep_error
        elif is_readable and answer.status == 200:
            if label == "text/event-stream":
                record.see_relay(relay.stats, streaming=True)
                consume = self._watch
            elif not label or answer.method == "POST":  # A stored file may look like anything.
                consume = self._sniff

        await reply.start(answer.status, headers)
        try:
            while await download.feed(consume):
                await reply.drain()
        except BrokenStreamError as error:
            relay.fail(error.reason)
            self._settle(relay)
            raise
        except (asyncio.CancelledError, ConnectionError):
            await self._after_client_left(relay, download)
            raise
        if consume == self._sniff and not (label or self._head.strip()) and answer.method == "POST":
            record.see_relay(relay.stats, streaming=True)  # It may have been cut before it began.
        if record.streaming:
            if answer.method == "POST" and self._lacks_its_answer():
                relay.settle(Reason.TRUNCATED)
            relay.finish()
            self._settle(relay)
            if record.reason is Reason.TRUNCATED and download.ends_by_closing:
                raise BrokenStreamError(Reason.TRUNCATED)
        elif self._error:
            record.see_error_code(translate_error(answer.status, bytes(self._error)).code)
        await reply.drain()
        record.settle(answer.status, Reason.COMPLETED if answer.ok else Reason.UPSTREAM_ERROR)
        await reply.end()

    def _lacks_its_answer(self) -> bool:
        """Whether an LLM's stream is empty. Other feeds may be, and only the path tells which."""
        stats, path = self._relay.stats, self._record.path or ""
        is_empty = not (stats.events or stats.saw_error or stats.stopped_watching)
        return is_empty and path.rstrip("/").endswith(_ANSWER_PATHS)

    def _watch(self, chunk: bytes) -> bool:
        return self._reply.write(self._relay.feed(chunk))

    def _sniff(self, chunk: bytes) -> bool:
        record = self._record
        if record.streaming:
            return self._watch(chunk)
        if len(self._head) < _SNIFF_BYTES:
            start = self._head + chunk
            self._head = start[:_SNIFF_BYTES]
            if _begins_as_a_stream(self._head):
                record.see_relay(self._relay.stats, streaming=True)
                self._relay.feed(start)
        return self._reply.write(chunk)

    def _keep_error(self, chunk: bytes) -> bool:
        if len(self._error) <= MAX_ERROR_BYTES:
            self._error += chunk
        return self._reply.write(chunk)
