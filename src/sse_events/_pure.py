"""The assembler in pure Python: the twin of sse_native/_native.pyx, to be read beside it.

Invariants:
- `_scan` is a state machine over single bytes, so chunking cannot change what it finds.
- `_tail` holds exactly the bytes of the unfinished frame that came in earlier chunks.
- A search resumes where the last one stopped, and nothing is copied before the limits allow it.
- The shortcuts for the middle of a line and for whole frames only skip steps of a scan.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast, final

from ._errors import Classification
from ._events import Event, EventDecoder
from ._model import (
    DEFAULT_MAX_FRAME_BYTES,
    MAX_RETRY,
    Disposition,
    Ending,
    Line,
    byte_view,
    check_limit,
    closed_error,
    copy_chunk,
    only_frame,
)

LF, CR = 10, 13
BOM = b"\xef\xbb\xbf"
SMALL_TAIL = 2048  # A tail of this size may be read again from its start; a larger one never is.
SLICE = 16384  # A reader feeds this much at a time, so that few frames are held at once.
CANCELLED = Disposition.CANCELLED

# Where the last byte left the scan.
IN_LINE = 0
LINE_START = 1
AFTER_CR = 2  # A CR ended a line: an LF is its other half, and a CR ends the frame at once.
BLANK_CR = 3  # A CR was the blank line: the next byte decides whether an LF belongs to it.
STREAM_START = 4  # Every byte so far could be part of a BOM.

# One match cuts a short frame whose lines all end alike, unless it may start with a BOM. Nearly
# every frame is an optional name and one line of data, which the match reads too. `.` is several
# times faster than a character class, but takes a CR as well, so the caller looks for one.
# `(x|)` is `(x)?` without the allocation that `re` makes for a repeat.
_match_lf = re.compile(rb"(?:event: (.*+)\n|)data: (.*+)\n\n|(?!\xef)(?:.++\n){0,64}\n").match
_match_crlf = re.compile(
    rb"(?:event: ([^\r\n]*+)\r\n|)data: (.*)\r\n\r\n|(?!\xef)(?:[^\r\n]++\r\n){0,64}\r\n"
).match
_match_name = re.compile(rb"(data|event|id|retry)(?:: ?|(?=\n))").match
_match_line = re.compile(rb"([^\r\n]++)(?:\r\n?|\n)").match
_BYTE = {LF: re.compile(rb"\n"), CR: re.compile(rb"\r")}

Fields = tuple[bytes | None, bytes | None, bytes | None, int | None]  # event, data, id, retry


def _find_in_view(view: memoryview, byte: int, start: int, stop: int) -> int:
    """`bytes.find` for a memoryview, which has none."""
    match = _BYTE[byte].search(view, start, stop)
    return match.start() if match else -1


def _parse_retry(value: bytes) -> int | None:
    digits = value.lstrip(b"0") or b"0"
    if value.isdigit() and len(digits) <= 10 and int(digits) <= MAX_RETRY:
        return int(digits)
    return None


@final
class Frame:
    """The bytes of a stream up to and including a blank line."""

    __slots__ = ("_bom", "_fields", "_raw")
    _raw: bytes
    _bom: bool
    _fields: Fields | None  # None until a view is read.

    def __init__(self, raw: bytes) -> None:
        frame = only_frame(Assembler(max_frame_bytes=None), raw)
        if hasattr(self, "_raw"):
            raise TypeError("a frame is immutable")
        self._raw, self._bom, self._fields = frame._raw, frame._bom, frame._fields

    @property
    def raw(self) -> bytes:
        return self._raw

    @property
    def data(self) -> bytes | None:
        return (self._fields or self._read_fields())[1]

    @property
    def text(self) -> str | None:
        data = (self._fields or self._read_fields())[1]
        return None if data is None else data.decode("utf-8", "replace")

    @property
    def event(self) -> str | None:
        event = (self._fields or self._read_fields())[0]
        return None if event is None else event.decode("utf-8", "replace")

    @property
    def id(self) -> str | None:
        id = (self._fields or self._read_fields())[2]
        return None if id is None else id.decode("utf-8", "replace")

    @property
    def retry(self) -> int | None:
        return (self._fields or self._read_fields())[3]

    @property
    def lines(self) -> tuple[Line, ...]:
        return tuple(self._each_line())

    def _each_line(self) -> Iterator[Line]:
        """One at a time, since a flood of short lines takes many times its size as objects."""
        start = 0
        pos = len(BOM) if self._bom else 0  # The line's raw bytes keep it.
        while line := _match_line(self._raw, pos):
            name, _, value = line[1].partition(b":")
            yield Line(self._raw[start : line.end()], name or None, value.removeprefix(b" "))
            start = pos = line.end()

    def _read_fields(self) -> Fields:
        raw = self._raw.replace(b"\r", b"\n")  # The empty lines that this makes mean nothing.
        event = data = id = retry = None
        more_data = bytearray()
        start = len(BOM) if self._bom else 0
        while (end := raw.find(LF, start)) >= 0:
            if end > start and (field := _match_name(raw, start)):
                name, value = field[1], raw[field.end() : end]
                if name == b"data" and data is None:
                    data = value
                elif name == b"data":
                    more_data += b"\n" + value
                elif name == b"event":
                    event = value
                elif name == b"id" and 0 not in value:
                    id = value
                elif name == b"retry" and (parsed := _parse_retry(value)) is not None:
                    retry = parsed
            start = end + 1
        if data is not None and more_data:
            data += more_data
        fields = self._fields = event, data, id, retry
        return fields

    @property
    def _identity(self) -> tuple[bytes, bool]:
        return self._raw, self._bom

    def __eq__(self, other: object) -> bool:
        identity = getattr(other, "_identity", None)  # Either backend's frame.
        return NotImplemented if identity is None else bool(self._identity == identity)

    def __hash__(self) -> int:
        return hash(self._raw)

    def __repr__(self) -> str:
        return f"<Frame {self._raw[:200]!r}{'...' if len(self._raw) > 200 else ''}>"


_new_frame = partial(object.__new__, Frame)


class Assembler:
    """Turns any chunking of a stream into complete frames. A limit of None is no limit."""

    __slots__ = (
        "_bom",
        "_discarded",
        "_disposition",
        "_line_start",
        "_max_frame",
        "_max_line",
        "_offset",
        "_overflow",
        "_safe",
        "_state",
        "_tail",
    )
    _disposition: Disposition | None
    _offset: int
    _state: int

    def __init__(
        self,
        max_frame_bytes: int | None = DEFAULT_MAX_FRAME_BYTES,
        max_line_bytes: int | None = None,
    ) -> None:
        self._max_frame = check_limit("max_frame_bytes", max_frame_bytes)
        self._max_line = check_limit("max_line_bytes", max_line_bytes)
        self._safe = min(self._max_frame, self._max_line)  # A frame this small breaks no limit.
        self.reset()

    @property
    def buffered_bytes(self) -> int:
        """The size of the unfinished frame."""
        return len(self._tail)

    @property
    def disposition(self) -> Disposition | None:
        """How the stream ended, or None while it is open."""
        return self._disposition

    def feed(self, chunk: bytes, /) -> list[Frame]:
        """Return the frames that `chunk` completes."""
        if self._disposition is not None:
            raise closed_error(self._overflow)
        if type(chunk) is not bytes:
            with byte_view(chunk) as view:
                return self._scan([], view, partial(_find_in_view, view))
        tail = self._tail
        size = len(tail) + len(chunk)
        if size > self._safe:
            return self._scan([], chunk, chunk.find)
        try:  # No limit can be reached below. It is one block, because calls would slow it down.
            if not tail:
                buffer = chunk
            elif LF not in chunk and CR not in chunk and self._state == IN_LINE:
                tail += chunk  # The middle of a line.
                return []
            elif len(tail) <= SMALL_TAIL:
                buffer = b"".join((tail, chunk))
            else:
                return self._scan([], chunk, chunk.find)

            frames: list[Frame] = []
            match = _match_crlf if CR in buffer else _match_lf
            pos = 0
            while found := match(buffer, pos):
                data = found[2]
                if data and CR in data:
                    break
                frame = _new_frame()
                frame._raw = found[0]
                frame._bom = False
                frame._fields = (found[1], data, None, None) if data else None
                frames.append(frame)
                if (pos := found.end()) == size:
                    break
            if not pos:
                return self._scan(frames, chunk, chunk.find)
            self._offset += pos
            self._state = LINE_START
            if tail:
                tail.clear()
            if pos < size:
                rest = buffer[pos:]
                if LF in rest or CR in rest:
                    return self._scan(frames, rest, rest.find)
                tail += rest
                self._state, self._line_start = IN_LINE, 0
            return frames
        except BaseException:
            self._disposition = CANCELLED  # Bytes were lost, so the stream must not go on.
            raise

    def completion_bytes(self) -> bytes:
        """The fewest bytes that would end the unfinished frame. It stays unfinished here."""
        if not self._tail and not self._discarded:
            return b""
        if self._overflow is not None or self._state in (IN_LINE, STREAM_START):
            return b"\n\n"
        return b"\r" if self._state == AFTER_CR else b"\n"

    def finish(self) -> Ending:
        """End the stream. A partial frame is dropped and counted."""
        if self._disposition is not None:
            raise closed_error(self._overflow)
        self._disposition = CANCELLED  # As in `_scan`.
        frames: list[Any] = [self._take_frame(b"")] if self._state == BLANK_CR else []
        disposition = Disposition.INCOMPLETE if self._tail else Disposition.COMPLETE
        self._close(disposition, len(self._tail))
        return Ending(frames, disposition, self._discarded)

    def cancel(self) -> Ending:
        """Abandon the stream. This never raises; once closed, it repeats how the stream ended."""
        if self._disposition is None:
            self._close(CANCELLED, len(self._tail))
        return Ending([], self._disposition or CANCELLED, self._discarded)

    def reset(self) -> None:
        """Start a new stream with the same limits."""
        self._tail = bytearray()
        self._state = STREAM_START
        self._offset = 0  # Where the current frame starts in the stream.
        self._line_start = 0  # Where the current line starts in the frame.
        self._bom = False  # Whether the current frame starts with the stream's BOM.
        self._disposition = None
        self._discarded = 0
        self._overflow: tuple[Classification, int, int] | None = None

    def __getstate__(self) -> object:
        attributes, slots = cast(Any, super().__getstate__())
        return attributes, slots | {"_tail": self._tail.copy()}  # A copy must not share it.

    def _scan(
        self, frames: list[Frame], chunk: bytes | memoryview, find: Callable[[int, int, int], int]
    ) -> list[Frame]:
        state = self._state
        size = len(chunk)
        start = -len(self._tail)  # Where the current frame starts in the chunk.
        pos = 0
        lf = cr = 0  # The chunk has no LF in [pos, lf) and no CR in [pos, cr).
        # Closed until the scan is through: if an allocation fails, bytes are lost, and the
        # stream must not go on as if they were not.
        self._disposition = CANCELLED
        while pos < size:
            byte = chunk[pos]
            if state == BLANK_CR and byte != LF:
                pass  # The frame ended with the CR.
            elif pos - start >= self._max_frame:
                return self._refuse(frames, "frame_too_large", self._max_frame, 0)
            elif state == STREAM_START:
                if byte != BOM[pos - start]:
                    state = LINE_START if pos == start else IN_LINE
                    continue
                pos += 1
                if pos - start == len(BOM):
                    state, self._bom = LINE_START, True
                continue
            elif state == IN_LINE or (byte != LF and byte != CR):
                if state != IN_LINE:
                    self._line_start = pos - start
                stop = start + self._max_frame
                if stop > size:
                    stop = size
                if (lf := find(LF, lf if lf > pos else pos, stop)) < 0:
                    lf = stop
                if (cr := find(CR, cr if cr > pos else pos, stop)) < 0:
                    cr = stop
                pos = lf if lf < cr else cr
                if pos - start - self._line_start > self._max_line:
                    return self._refuse(frames, "line_too_long", self._max_line, self._line_start)
                if pos == stop:
                    state = IN_LINE
                else:
                    state = LINE_START if pos == lf else AFTER_CR
                    pos += 1
                continue
            else:
                pos += 1
                if state == AFTER_CR and byte == LF:
                    state = LINE_START
                    continue
                if state == LINE_START and byte == CR:
                    state = BLANK_CR
                    continue
            frames.append(self._take_frame(chunk[start if start > 0 else 0 : pos]))
            state, start = LINE_START, pos

        if start < size:
            self._tail += chunk[start if start > 0 else 0 :]
        self._state = state
        self._disposition = None
        return frames

    def _take_frame(self, last: bytes | memoryview) -> Frame:
        """The frame made of the tail and its `last` bytes. The tail's buffer is given back."""
        frame = _new_frame()
        if self._tail:
            frame._raw = b"".join((self._tail, last))
            self._tail.clear()
        else:
            frame._raw = bytes(last)
        frame._bom = self._bom
        frame._fields = None
        self._offset += len(frame._raw)
        self._bom = False
        return frame

    def _refuse(
        self, frames: list[Frame], classification: Classification, limit: int, start: int
    ) -> list[Frame]:
        """Close at the first byte past `limit`, counted from `start` in the frame."""
        self._overflow = (classification, limit, self._offset)
        self._close(Disposition.SIZE_LIMIT, start + limit + 1)
        if not frames:
            raise closed_error(self._overflow)
        return frames

    def _close(self, disposition: Disposition, discarded: int) -> None:
        self._disposition = disposition
        self._discarded = discarded
        self._tail.clear()


def _take_event(frame: Frame, decoder: EventDecoder) -> Event | None:
    """What `decoder.decode` would make of the frame, without a call for each of its views."""
    name, data, id, retry = frame._fields or frame._read_fields()
    if id is not None:
        decoder.last_event_id = id.decode("utf-8", "replace")
    if retry is not None:
        decoder.retry = retry
    if data is None:
        return None
    kind = name.decode("utf-8", "replace") if name else "message"
    return tuple.__new__(Event, (kind, data.decode("utf-8", "replace"), decoder.last_event_id))


@final
class Reader:
    """Gives the frames of one chunk after another, one at a time. With a decoder, their events."""

    __slots__ = ("_chunk", "_frames", "_pos", "assembler", "closed", "decoder", "reading")

    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.decoder: EventDecoder | None = None
        self.closed = False
        self.reading = False
        self._chunk = b""
        self._pos = 0  # How much of the chunk the assembler has had.
        self._frames: list[Frame] = []  # Not yet handed out, in reverse order.

    def push(self, chunk: bytes, /) -> Any:
        """Take the chunk that a read gave, and return what `pull` does."""
        self.reading = False
        if type(chunk) is bytes and len(chunk) <= SLICE:
            self._frames = self.assembler.feed(chunk)[::-1]
        else:
            self._chunk = chunk if type(chunk) is bytes else copy_chunk(chunk)
            self._pos = 0
        return self.pull()

    def pull(self) -> Any:
        """The chunk's next item, or None when it is time to read again."""
        assembler = self.assembler
        while not self.closed:
            if self._frames:
                if self.decoder is None:
                    return self._frames.pop()
                if event := _take_event(self._frames.pop(), self.decoder):
                    return event
            elif assembler._disposition is not None:
                break  # A size limit, which must not wait for another read.
            elif (pos := self._pos) < len(self._chunk):
                self._pos = pos + SLICE
                self._frames = assembler.feed(self._chunk[pos : self._pos])[::-1]
            else:
                self.reading = True
                if not self.closed:  # Another thread may have closed since the last test.
                    return None
        raise closed_error(assembler._overflow)

    def poll(self) -> Any:
        """`pull`, or False if a read is under way."""
        return False if self.reading else self.pull()

    def view(
        self, chunks: Iterator[bytes], guard: AbstractContextManager[object], last: Iterable[Any]
    ) -> Generator[Any, None, None]:
        """Inside the context manager `guard`, yield the items of `chunks` and then `last`."""
        with guard:
            self.pull()
            for chunk in chunks:
                item = self.push(chunk)
                while item is not None:
                    yield item
                    item = self.pull()
            yield from last
