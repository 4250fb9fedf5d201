"""The two converters. Each joins one protocol's reader to the other's writer."""

import time
from collections.abc import Callable, Mapping
from typing import ClassVar

from msgspec.structs import replace

from .._model import DEFAULT_MAX_FRAME_BYTES
from ._chat._reader import ChatReader
from ._chat._writer import ChatWriter
from ._ending._failure import Failure, FailureError
from ._ending._outcome import Outcome, Reason, check_failure
from ._json._codec import BOM
from ._output._limits import DEFAULT_MAX_OUTPUT_BYTES, OutputLimit
from ._output._options import ReplyOptions
from ._output._writer import WireWriter
from ._reading._conversion import Conversion
from ._reading._payloads import PayloadReader
from ._reading._reader import UpstreamReader
from ._relay import Relay
from ._responses._reader import ResponsesReader
from ._responses._writer import ResponsesWriter

_NO_REQUEST = ReplyOptions()


class Converter(Relay):
    """A subclass names the reader of the upstream's protocol and the writer of the client's."""

    _reader_type: ClassVar[type[UpstreamReader]]
    _writer_type: ClassVar[type[WireWriter]]

    def __init__(
        self,
        max_frame_bytes: int | None,
        max_line_bytes: int | None,
        max_output_bytes: int | None,
        clock: Callable[[], float],
        asked: ReplyOptions | None,
        changes: Mapping[str, bool] | None,
    ) -> None:
        """`asked` is what the request says, if there is one. `changes` override it."""
        options = replace(asked or _NO_REQUEST, **changes) if changes else asked or _NO_REQUEST
        payloads = PayloadReader(self._reader_type.protocol, max_frame_bytes, max_line_bytes, clock)
        if options.one_choice:
            payloads.progress.expect_one_choice()
        limit = OutputLimit(max_output_bytes)
        writer = self._writer_type(options, payloads.progress, limit)
        reader = self._reader_type(options, payloads.progress, limit, writer)
        self.stats = payloads.stats
        self._payloads = payloads
        self._fast = payloads.fast
        self._conversion = Conversion(payloads, reader, writer)
        self._writer = writer
        self._out = writer.out
        # With a request behind it, the upstream may answer with one JSON body and no frames.
        self._may_be_body = asked is not None
        self._body: bytearray | None = None
        self._max_body = limit.room

    @property
    def outcome(self) -> Outcome | None:
        return self._conversion.outcome

    def feed(self, chunk: bytes) -> bytes:
        try:
            if not (self._fast.feed(chunk) or (self._may_be_body and self._collect_body(chunk))):
                self._conversion.convert(self._payloads.feed(chunk))
        except FailureError as error:
            self._conversion.fail_for(error)
        out = self._out  # Most chunks come to one frame or none, which needs no join.
        return out.pop() if len(out) == 1 else self._take() if out else b""

    def finish(self) -> bytes:
        if self._body is not None:
            self._conversion.read_body(bytes(self._body).lstrip(BOM))
        self._conversion.finish()
        return self._take()

    def fail(self, reason: Reason) -> bytes:
        self._conversion.finish(check_failure(reason))
        return self._take()

    def cancel(self) -> None:
        self.settle(Reason.CANCELLED)

    def keepalive(self) -> bytes:
        if self.outcome is None:
            self._writer.keepalive()
        return self._take()

    def settle(self, reason: Reason) -> None:
        self._conversion.stop(reason)

    def _take(self) -> bytes:
        """The bytes written since the last call."""
        out = b"".join(self._out)
        self._out.clear()
        return out

    def _collect_body(self, chunk: bytes) -> bool:
        """Hold the chunk if the upstream is answering with one JSON object."""
        if self._body is None:
            first = bytes(chunk).lstrip(BOM).lstrip()[:1]
            if first != b"{":
                self._may_be_body = not first
                return False
            self._body = bytearray()
            self._payloads.stop_framing()
        self._conversion.convert(self._payloads.feed(chunk))  # This only counts it.
        if len(self._body) + len(chunk) > self._max_body:
            self._conversion.fail(Failure.of(Reason.OUTPUT_LIMIT))
        if self.outcome is None:
            self._body += chunk
        return True


class ChatToResponses(Converter):
    """Converts a Chat Completions stream to a Responses stream.

    With `think_tags`, a `<think>` block that opens the text is reasoning.
    """

    _reader_type = ChatReader
    _writer_type = ResponsesWriter

    def __init__(
        self,
        *,
        think_tags: bool = False,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
        _options: ReplyOptions | None = None,
    ) -> None:
        changes = {"think_tags": True} if think_tags else None
        super().__init__(
            max_frame_bytes, max_line_bytes, max_output_bytes, clock, _options, changes
        )


class ResponsesToChat(Converter):
    """Converts a Responses stream to a Chat Completions stream."""

    _reader_type = ResponsesReader
    _writer_type = ChatWriter

    def __init__(
        self,
        *,
        include_usage: bool = True,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
        max_output_bytes: int | None = DEFAULT_MAX_OUTPUT_BYTES,
        clock: Callable[[], float] = time.monotonic,
        _options: ReplyOptions | None = None,
    ) -> None:
        changes = None if include_usage else {"include_usage": False}
        super().__init__(
            max_frame_bytes, max_line_bytes, max_output_bytes, clock, _options, changes
        )
