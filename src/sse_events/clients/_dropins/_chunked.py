"""Cuts plain HTTP chunks out of a body without asking h11, and leaves all else to it.

While h11 stands between two chunks with nothing buffered, it cannot tell if whole chunks are taken
from under it. A plain chunk is a size in hex, CRLF, that many bytes and CRLF, all in one read. h11
gets the rest: a partial chunk, an extension, the last chunk, trailers and anything malformed. So
the pieces and the errors are those that h11 alone would give.
"""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from ._shortcuts import loop

_CRLF = b"\r\n"


class ChunkedBody:
    """The body of one response, whose head `parser` has just read. It does no I/O.

    Take all of `pieces`. Then `feed` it one read if it `needs_data`, or else call `advance`.
    """

    def __init__(
        self, parser: Any, take_buffered: Callable[[], bytes], error: type[Exception]
    ) -> None:
        self.pieces: deque[bytes] = deque()
        self.needs_data = True
        self.is_between_chunks = True
        self._has_ended = False
        self._failure: BaseException | None = None
        self._h11 = sys.modules["h11"]
        self._parser = parser
        self._take_buffered = take_buffered  # Empties the parser's buffer.
        self._error = error  # What the client raises for a body that h11 refuses.
        if buffered := take_buffered():
            self.feed(buffered)

    def feed(self, data: bytes) -> None:
        """Take in one read. An empty one means that the connection has ended."""
        start = loop.cut_chunks(data, self.pieces) if self.is_between_chunks else 0
        if not 0 < start == len(data):
            self.hand_over(data[start:])

    def hand_over(self, data: bytes) -> None:
        """Give h11 the part of a read that is no plain chunk."""
        self.is_between_chunks = self.needs_data = False
        self._parser.receive_data(data)

    def fail(self, error: BaseException) -> None:
        """Have `advance` raise an error that a shortcut has met."""
        self._failure, self.needs_data = error, False

    def advance(self) -> bool:
        """Have h11 read its next event. Returns False at the end of the body."""
        if self._failure is not None:
            try:
                raise self._failure
            finally:
                self._failure = None
        if self._has_ended:
            return False
        h11 = self._h11
        try:
            event = self._parser.next_event()
        except h11.RemoteProtocolError as error:
            raise self._error(error) from error
        if event is h11.NEED_DATA:
            self.needs_data = True
        elif isinstance(event, h11.Data):
            self.pieces.append(bytes(event.data))
            if event.chunk_end:
                self._take_over()
        else:
            self._has_ended = True
        return not self._has_ended

    def _take_over(self) -> None:
        """h11 has read a chunk's data. If its CRLF is here too, cut the chunks after it."""
        if self._parser.trailing_data[0][:2] != _CRLF:
            return
        rest = self._take_buffered()[2:]
        self._parser.receive_data(_CRLF)
        self._parser.next_event()
        self.is_between_chunks = self.needs_data = True
        if rest:
            self.feed(rest)
