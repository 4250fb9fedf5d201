# cython: language_level=3, binding=False, always_allow_keywords=False, auto_pickle=False
# cython: freethreading_compatible=True, embedsignature=True
"""The compiled assembler: the twin of src/sse_events/_pure.py, to be read beside it.

Invariants:
- `_scan` is a state machine over single bytes, so chunking cannot change what it finds.
- The tail holds the first `_held` bytes of the unfinished frame; the rest is in the chunk.
- No search looks at a byte twice, or past the point where the frame would be too large.
- The shortcuts for the middle of a line and for a blank line only skip steps of a scan.
- Every span lies inside its frame, whatever the bytes are: they may change under a scan.
- Methods run in a critical section, and no Python code runs while the state is half updated.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_CheckExact, PyBytes_FromStringAndSize
from cpython.object cimport PyObject_GenericGetAttr
from cpython.ref cimport Py_CLEAR, PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from capi cimport (
    adopt,
    bytes_data,
    bytes_size,
    make_triple,
    new_bytes,
    new_str,
    read_slot,
    resize_bytes,
    set_size,
    str_data,
    str_size,
    tuple_item,
)

import copyreg
from sys import intern

from sse_events._events import Event, EventDecoder
from sse_events._model import (
    DEFAULT_MAX_FRAME_BYTES,
    Disposition,
    Ending,
    Line,
    byte_view,
    check_limit,
    closed_error,
    copy_chunk,
    give_python_a_turn,
    only_frame,
)

cdef enum:
    LF = 10
    CR = 13
    BOM_SIZE = 3
    MAX_RETRY = 0x7FFFFFFF
    SMALL_TAIL = 2048  # A tail of this capacity is kept between frames; a larger one becomes raw.
    SMALL_TEXT = 16384  # Text of this size is still in the cache when it is read a second time.
    SMALL_NAME = 64  # An event name of this size is kept for the next frame.
    READS_IN_A_TURN = 256  # After this many reads with no item, Python gets a turn.

cdef const char *BOM = b"\xef\xbb\xbf"

# Looked up once, because looking up an enum's member may run Python code.
cdef object COMPLETE = Disposition.COMPLETE
cdef object INCOMPLETE = Disposition.INCOMPLETE
cdef object CANCELLED = Disposition.CANCELLED
cdef object SIZE_LIMIT = Disposition.SIZE_LIMIT

# Quicker to reach than globals of the module.
cdef object EVENT_TYPE = Event, LINE_TYPE = Line, LAST_EVENT_ID = EventDecoder.last_event_id

# Interned, as the attribute names in compiled Python code are.
cdef object TEXT = intern("text"), EVENT = intern("event"), DATA = intern("data")

# Where the last byte left the scan.
cdef enum State:
    IN_LINE
    LINE_START
    AFTER_CR  # A CR ended a line: an LF is its other half, and a CR ends the frame at once.
    BLANK_CR  # A CR was the blank line: the next byte decides whether an LF belongs to it.
    STREAM_START  # Every byte so far could be part of a BOM.

# A value's place in its frame. No value starts at 0, so 0 means that the field is absent.
cdef struct Span:
    Py_ssize_t start
    Py_ssize_t size

cdef struct Fields:
    Span event
    Span data  # The first data line; with `more_data`, `size` is that of all of them joined.
    Span id
    int retry
    bint has_retry
    bint more_data
    bint bom  # Whether the frame starts with the stream's BOM.

# A buffer has no LF between the scan's position and `lf`, and no CR between it and `cr`.
cdef struct Cursor:
    Py_ssize_t lf
    Py_ssize_t cr

# A chunk, and how far its scan has come.
cdef struct Scan:
    const char *chunk
    Py_ssize_t size
    void *whole  # The chunk's own object, if a frame may keep that as its raw bytes.
    Py_ssize_t start  # Where the current frame starts: below 0 if it started in an earlier chunk.
    Py_ssize_t pos
    Cursor cursor


cdef inline Py_ssize_t find(
    const char *buf, char byte, Py_ssize_t start, Py_ssize_t stop
) noexcept:
    if start >= stop or buf[start] == byte:
        return start
    cdef const char *found = <const char *>memchr(buf + start, byte, stop - start)
    return found - buf if found else stop


cdef inline Py_ssize_t find_line_end(
    Cursor *cursor, const char *buf, Py_ssize_t pos, Py_ssize_t stop
) noexcept:
    """The first CR or LF from `pos` on, or `stop`, which never decreases for one cursor."""
    cursor.lf = find(buf, LF, max(cursor.lf, pos), stop)
    cursor.cr = find(buf, CR, max(cursor.cr, pos), stop)
    return min(cursor.lf, cursor.cr)


cdef inline Span value_of(
    const char *name, Py_ssize_t name_size, const char *frame, Py_ssize_t start, Py_ssize_t end
) noexcept:
    """The value of the line frame[start:end] if `name` is its name, else an absent span."""
    cdef Py_ssize_t pos = start + name_size
    if pos > end or memcmp(frame + start, name, name_size) != 0:
        return Span(0, 0)
    if pos < end:
        if frame[pos] != c":":
            return Span(0, 0)
        pos += 1
        if pos < end and frame[pos] == c" ":
            pos += 1
    return Span(pos, end - pos)


cdef int parse_retry(const char *value, Py_ssize_t size) noexcept:
    """The value as a number, or -1."""
    cdef long long number = 0
    cdef Py_ssize_t i
    for i in range(size):
        number = number * 10 + (value[i] - c"0")
        if not c"0" <= value[i] <= c"9" or number > MAX_RETRY:
            return -1
    return <int>number if size else -1


cdef inline void read_field(
    Fields *fields, const char *frame, Py_ssize_t start, Py_ssize_t end
) noexcept:
    """Record the line frame[start:end], if it is one of the four known fields."""
    cdef Span value = value_of(b"data", 4, frame, start, end)
    cdef int retry
    if value.start:
        if fields.data.start:
            fields.more_data = True
            fields.data.size += 1 + value.size
        else:
            fields.data = value
        return
    value = value_of(b"event", 5, frame, start, end)
    if value.start:
        fields.event = value
        return
    value = value_of(b"id", 2, frame, start, end)
    if value.start:
        if not memchr(frame + value.start, 0, value.size):
            fields.id = value
        return
    value = value_of(b"retry", 5, frame, start, end)
    retry = parse_retry(frame + value.start, value.size)
    if retry >= 0:
        fields.retry = retry
        fields.has_retry = True


cdef inline bint is_ascii(const char *buf, Py_ssize_t size) noexcept:
    cdef uint64_t word, bits = 0  # Words are copied, since `buf` has any alignment.
    cdef Py_ssize_t i
    if size < 8:
        for i in range(size):
            bits |= <unsigned char>buf[i]
    else:
        memcpy(&bits, buf + size - 8, 8)
        for i in range(size >> 3):
            memcpy(&word, buf + 8 * i, 8)
            bits |= word
    return not bits & 0x8080808080808080ULL


cdef inline decode(const char *value, Py_ssize_t size):
    if size > SMALL_TEXT or not is_ascii(value, size):
        return PyUnicode_DecodeUTF8(value, size, "replace")
    cdef PyObject *text = new_str(size, 127)  # Faster than the decoder's own path for ASCII.
    memcpy(str_data(text), value, size)
    return adopt(text)


cdef bytes join_data(const Fields *fields, const char *frame, Py_ssize_t size):
    cdef Py_ssize_t pos = BOM_SIZE if fields.bom else 0
    cdef Py_ssize_t end, filled = 0
    cdef Cursor cursor = Cursor(0, 0)
    cdef Span value
    cdef bytes joined = PyBytes_FromStringAndSize(NULL, fields.data.size)
    cdef char *out = bytes_data(<void *>joined)
    memset(out, LF, fields.data.size)
    while pos < size:
        end = find_line_end(&cursor, frame, pos, size)
        value = value_of(b"data", 4, frame, pos, end)
        if value.start and filled + value.size <= fields.data.size:
            memcpy(out + filled, frame + value.start, value.size)
            filled += value.size + 1
        pos = end + 1
    return joined


cdef make_line(
    const char *frame, Py_ssize_t raw, Py_ssize_t start, Py_ssize_t end, Py_ssize_t stop
):
    """The line frame[start:end], whose raw bytes are frame[raw:stop]."""
    cdef Py_ssize_t colon = find(frame, c":", start, end)
    cdef Py_ssize_t value = min(colon + 1, end)
    if value < end and frame[value] == c" ":
        value += 1
    name = frame[start:colon] if colon > start else None
    return make_triple(LINE_TYPE, NULL, frame[raw:stop], name, frame[value:end])


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Frame:
    """The bytes of a stream up to and including a blank line."""

    cdef readonly bytes raw
    cdef Fields _fields
    cdef object _name  # The event name if the assembler had it ready, else None.

    def __init__(self, raw):
        cdef Frame frame = only_frame(Assembler(max_frame_bytes=None), raw)
        with cython.critical_section(self):
            if self.raw is not None:
                raise TypeError("a frame is immutable")
            self.raw, self._fields = frame.raw, frame._fields

    def __getattribute__(self, name):
        # The views that are read from every frame skip the search for their property.
        if name is TEXT:
            return self._text()
        if name is EVENT:
            return self._event()
        if name is DATA:
            return self._data()
        return PyObject_GenericGetAttr(self, name)

    @property
    def data(self):
        return self._data()

    @property
    def text(self):
        return self._text()

    @property
    def event(self):
        return self._event()

    @property
    def id(self):
        return self._decode(self._fields.id)

    @property
    def retry(self):
        return self._fields.retry if self._fields.has_retry else None

    @property
    def lines(self):
        return tuple(self._each_line())

    def _each_line(self):
        """One at a time, since a flood of short lines takes many times its size as objects."""
        cdef const char *frame = self._start()
        cdef Py_ssize_t size = len(self.raw), start = 0, end, stop
        cdef Py_ssize_t pos = BOM_SIZE if self._fields.bom else 0  # The line's raw bytes keep it.
        cdef Cursor cursor = Cursor(0, 0)
        while (end := find_line_end(&cursor, frame, pos, size)) < size:
            stop = end + (2 if end + 1 == cursor.lf < size else 1)
            if stop == size:
                break  # The blank line.
            yield make_line(frame, start, pos, end, stop)
            start = pos = stop

    cdef inline const char *_start(self) noexcept:
        return bytes_data(<void *>self.raw)

    cdef inline _decode(self, Span span):
        return decode(self._start() + span.start, span.size) if span.start else None

    cdef inline _data(self):
        cdef Span span = self._fields.data
        if self._fields.more_data:
            return self._join_data()
        if not span.start:
            return None
        return PyBytes_FromStringAndSize(self._start() + span.start, span.size)

    cdef inline _text(self):
        if self._fields.more_data:
            return self._join_data().decode("utf-8", "replace")
        return self._decode(self._fields.data)

    cdef inline _event(self):
        return self._decode(self._fields.event) if self._name is None else self._name

    cdef bytes _join_data(self):
        return join_data(&self._fields, self._start(), len(self.raw))

    @property
    def _identity(self):
        return self.raw, self._fields.bom

    def __eq__(self, other):
        identity = getattr(other, "_identity", None)  # Either backend's frame.
        return NotImplemented if identity is None else self._identity == identity

    def __hash__(self):
        return hash(self.raw)

    def __repr__(self):
        return f"<Frame {self.raw[:200]!r}{'...' if len(self.raw) > 200 else ''}>"


@cython.no_gc
cdef class Assembler:
    """Turns any chunking of a stream into complete frames. A limit of None is no limit."""

    cdef Py_ssize_t _max_frame
    cdef Py_ssize_t _max_line
    cdef PyObject *_tail  # A bytes object that nobody else sees, so it can grow in place.
    cdef Py_ssize_t _held
    cdef State _state
    cdef long long _offset  # Where the current frame starts in the stream.
    cdef Py_ssize_t _line_start  # Where the current line starts in the frame.
    cdef Fields _fields  # What the finished lines of the current frame said.
    cdef object _name  # The last small event name if it was ASCII, else None.
    cdef bint _open
    cdef object _disposition  # CANCELLED while open, which stands if an allocation fails.
    cdef Py_ssize_t _discarded
    cdef tuple _overflow

    def __init__(self, max_frame_bytes=DEFAULT_MAX_FRAME_BYTES, max_line_bytes=None):
        self._start(max_frame_bytes, max_line_bytes)
        if type(self) is not Assembler:
            self.reset()  # A subclass may add to it.

    def __dealloc__(self):
        Py_CLEAR(self._tail)

    @property
    def buffered_bytes(self):
        """The size of the unfinished frame."""
        with cython.critical_section(self):
            return self._held

    @property
    def disposition(self):
        """How the stream ended, or None while it is open."""
        with cython.critical_section(self):
            return None if self._open else self._disposition

    def feed(self, chunk, /):
        """Return the frames that `chunk` completes."""
        if PyBytes_CheckExact(chunk):
            return self._feed(bytes_data(<void *>chunk), len(<bytes>chunk), <void *>chunk)
        return self._feed_buffer(chunk)

    def completion_bytes(self):
        """The fewest bytes that would end the unfinished frame. It stays unfinished here."""
        with cython.critical_section(self):
            if not self._held and not self._discarded:
                return b""
            if self._overflow is not None or self._state in (IN_LINE, STREAM_START):
                return b"\n\n"
            return b"\r" if self._state == AFTER_CR else b"\n"

    def finish(self):
        """End the stream. A partial frame is dropped and counted."""
        cdef list frames = []
        cdef Scan scan
        with cython.critical_section(self):
            if not self._open:
                raise closed_error(self._overflow)
            if self._state == BLANK_CR:
                self._open = False  # As in `_feed`.
                self._begin(&scan, b"", 0, NULL)
                frames.append(self._take_frame(&scan))
            self._close(INCOMPLETE if self._held else COMPLETE, self._held)
            return Ending(frames, self._disposition, self._discarded)

    def cancel(self):
        """Abandon the stream. This never raises; once closed, it repeats how the stream ended."""
        with cython.critical_section(self):
            if self._open:
                self._close(CANCELLED, self._held)
            return Ending([], self._disposition, self._discarded)

    def reset(self):
        """Start a new stream with the same limits."""
        with cython.critical_section(self):
            self._reset()

    def __reduce__(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()

    def __getstate__(self):
        state = object.__getstate__(self)  # What a subclass has added.
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        return attributes, slots | {"_snapshot": self._snapshot}

    @property
    def _snapshot(self):
        """The state as plain values. Setting it scans the tail again, and so trusts no span."""
        with cython.critical_section(self):
            tail = bytes_data(self._tail)[:self._held] if self._held else b""
            ending = self._state, self._disposition, self._discarded, self._overflow
            return self._max_frame, self._max_line, self._offset, tail, not self._open and ending

    @_snapshot.setter
    def _snapshot(self, snapshot):
        max_frame, max_line, offset, tail, ending = snapshot
        self._start(max_frame, max_line)
        if offset:
            self._offset, self._state = offset, LINE_START
        Assembler.feed(self, tail)
        if ending:
            self._close(CANCELLED, 0)
            self._state, self._disposition, self._discarded, self._overflow = ending

    cdef inline int _start(self, max_frame_bytes, max_line_bytes) except -1:
        cdef Py_ssize_t max_frame = check_limit("max_frame_bytes", max_frame_bytes)
        cdef Py_ssize_t max_line = check_limit("max_line_bytes", max_line_bytes)
        with cython.critical_section(self):
            self._max_frame = max_frame
            self._max_line = max_line
            self._reset()
        return 0

    cdef inline void _reset(self) noexcept:
        self._close(CANCELLED, 0)
        self._open = True
        self._state = STREAM_START
        self._offset = 0
        self._line_start = 0
        memset(&self._fields, 0, sizeof(Fields))
        self._name = None
        self._overflow = None

    cdef list _feed_buffer(self, chunk):
        cdef Py_buffer buffer
        with cython.critical_section(self):
            if not self._open:
                raise closed_error(self._overflow)
        with byte_view(chunk) as view:
            PyObject_GetBuffer(view, &buffer, PyBUF_SIMPLE)
            try:
                return self._feed(<const char *>buffer.buf, buffer.len, NULL)
            finally:
                PyBuffer_Release(&buffer)

    cdef inline list _feed(self, const char *chunk, Py_ssize_t size, void *whole):
        cdef list frames = []
        cdef Scan scan
        with cython.critical_section(self):
            if not self._open:
                raise closed_error(self._overflow)
            # Closed until the scan is through: if an allocation fails, bytes are lost, and the
            # stream must not go on as if they were not.
            self._open = False
            self._begin(&scan, chunk, size, whole)
            while scan.pos < size and self._scan(&scan):
                frames.append(self._take_frame(&scan))
            self._open = self._overflow is None
            if not self._open and not frames:
                raise closed_error(self._overflow)
        return frames

    cdef inline int _begin(
        self, Scan *scan, const char *chunk, Py_ssize_t size, void *whole
    ) except -1:
        """Start the scan of a chunk. The middle of a line needs none, and is only kept."""
        scan[0] = Scan(chunk, size, whole, -self._held, 0, Cursor(0, 0))
        if (
            self._state == IN_LINE
            and self._held + size <= min(self._max_frame, self._max_line)
            and find_line_end(&scan.cursor, chunk, 0, size) == size
        ):
            self._hold(chunk, scan.start, size)
            scan.pos = size
        return 0

    cdef inline int _scan(self, Scan *scan) except -1:
        """Go on to the end of a frame and return 1, or to that of the chunk and return 0."""
        cdef const char *chunk = scan.chunk
        cdef Py_ssize_t size = scan.size, start = scan.start, pos = scan.pos, stop
        cdef State state = self._state
        cdef char byte
        while pos < size:
            byte = chunk[pos]
            if state == BLANK_CR and byte != LF:
                pass  # The frame ended with the CR.
            elif pos - start >= self._max_frame:
                return self._refuse("frame_too_large", self._max_frame, 0)
            elif state == STREAM_START:
                if byte != BOM[pos - start]:
                    state = LINE_START if pos == start else IN_LINE
                    continue
                pos += 1
                if pos - start == BOM_SIZE:
                    state, self._fields.bom = LINE_START, True
                continue
            elif state == IN_LINE or (byte != LF and byte != CR):
                if state != IN_LINE:
                    self._line_start = pos - start
                stop = min(start + self._max_frame, size)
                pos = find_line_end(&scan.cursor, chunk, pos, stop)
                if pos - start - self._line_start > self._max_line:
                    return self._refuse("line_too_long", self._max_line, self._line_start)
                if pos == stop:
                    state = IN_LINE
                else:
                    self._end_line(chunk, start, pos)
                    state = LINE_START if pos == scan.cursor.lf else AFTER_CR
                    pos += 1
                    if state == LINE_START and pos < stop and chunk[pos] == LF:
                        self._state, scan.pos = LINE_START, pos + 1  # The usual blank line.
                        return 1
                continue
            else:
                pos += 1
                if state == AFTER_CR and byte == LF:
                    state = LINE_START
                    continue
                if state == LINE_START and byte == CR:
                    state = BLANK_CR
                    continue
            self._state, scan.pos = LINE_START, pos
            return 1

        self._hold(chunk, start, size)
        self._state, scan.pos = state, size
        return 0

    cdef inline int _end_line(self, const char *chunk, Py_ssize_t start, Py_ssize_t end) except -1:
        cdef const char *frame = self._hold(chunk, start, end) if start < 0 else chunk + start
        read_field(&self._fields, frame, self._line_start, end - start)
        return 0

    cdef inline const char *_hold(
        self, const char *chunk, Py_ssize_t start, Py_ssize_t end
    ) except NULL:
        """Extend the tail to the chunk's offset `end`, and return it."""
        cdef Py_ssize_t size = end - start
        if not self._tail:
            self._tail = new_bytes(NULL, max(size, <Py_ssize_t>SMALL_TAIL))
        elif size > bytes_size(self._tail):
            resize_bytes(&self._tail, min(size + (size >> 3), self._max_frame))
        cdef char *tail = bytes_data(self._tail)
        memcpy(tail + self._held, chunk + (start + self._held), size - self._held)
        self._held = size
        return tail

    cdef inline const char *_frame_bytes(self, Scan *scan) except NULL:
        """The frame that the scan has ended, in one piece."""
        if scan.start < 0:
            return self._hold(scan.chunk, scan.start, scan.pos)
        return scan.chunk + scan.start

    cdef inline Frame _take_frame(self, Scan *scan):
        """The frame that the scan has ended. A large tail goes with it."""
        cdef Py_ssize_t size = scan.pos - scan.start
        cdef Frame frame = Frame.__new__(Frame)
        cdef const char *raw = self._frame_bytes(scan)
        if scan.start == 0 and scan.whole and size == scan.size:
            frame.raw = <bytes>scan.whole
        elif scan.start < 0 and bytes_size(self._tail) > SMALL_TAIL:
            # It keeps its spare room, an eighth at most. Shrunk, it would teach glibc to map fresh
            # pages for each large frame, and faulting those in costs more than all the rest.
            set_size(self._tail, size)
            bytes_data(self._tail)[size] = 0
            frame.raw = <bytes>self._tail
            Py_CLEAR(self._tail)
        else:
            frame.raw = PyBytes_FromStringAndSize(raw, size)
        if 0 < self._fields.event.size <= SMALL_NAME:
            frame._name = self._share_name(frame._start(), self._fields.event)
        frame._fields = self._fields
        self._next_frame(scan)
        return frame

    cdef inline _take_event(self, Scan *scan, decoder, void *spare):
        """What `decoder.decode` would make of `_take_frame`, with no frame or copy in between."""
        cdef const char *raw = self._frame_bytes(scan)
        cdef Fields *fields = &self._fields
        name = data = id = retry = None
        if fields.id.start:
            id = decode(raw + fields.id.start, fields.id.size)
        if fields.has_retry:
            retry = fields.retry
        if fields.more_data:
            data = join_data(fields, raw, scan.pos - scan.start).decode("utf-8", "replace")
        elif fields.data.start:
            data = decode(raw + fields.data.start, fields.data.size)
        if not fields.event.size:
            name = "message"
        elif fields.event.size <= SMALL_NAME:
            name = self._share_name(raw, fields.event)
        if name is None:
            name = decode(raw + fields.event.start, fields.event.size)
        if scan.start < 0 and bytes_size(self._tail) > SMALL_TAIL:
            Py_CLEAR(self._tail)
        self._next_frame(scan)

        if id is not None:
            decoder.last_event_id = id
        if retry is not None:
            decoder.retry = retry
        if data is None:
            return None
        return make_triple(EVENT_TYPE, spare, name, data, read_slot(LAST_EVENT_ID, decoder))

    cdef inline void _next_frame(self, Scan *scan) noexcept:
        memset(&self._fields, 0, sizeof(Fields))
        self._held = 0
        self._offset += scan.pos - scan.start
        scan.start = scan.pos

    cdef inline _share_name(self, const char *frame, Span span):
        """The name as a str that a run of frames shares, or None if it is not ASCII."""
        cdef const char *name = frame + span.start
        if (
            self._name is None
            or str_size(<void *>self._name) != span.size
            or memcmp(str_data(<void *>self._name), name, span.size)
        ):
            self._name = decode(name, span.size) if is_ascii(name, span.size) else None
        return self._name

    cdef int _refuse(self, str classification, Py_ssize_t limit, Py_ssize_t start) except -1:
        """Close at the first byte past `limit`, counted from `start` in the frame."""
        self._close(SIZE_LIMIT, start + limit + 1)
        self._overflow = (classification, limit, self._offset)
        return 0

    cdef inline void _close(self, disposition, Py_ssize_t discarded) noexcept:
        self._open = False
        self._disposition = disposition
        self._discarded = discarded
        self._held = 0
        Py_CLEAR(self._tail)


@cython.final
cdef class Reader:
    """Gives the frames of one chunk after another, one at a time. With a decoder, their events.

    It is the only user of its assembler, and the assembler's critical section guards both.
    """

    cdef readonly Assembler assembler
    cdef public object decoder
    cdef bint _closed
    cdef bint _reading
    cdef bytes _chunk  # Keeps the scan's bytes alive.
    cdef Scan _scan
    # The last two events. The caller's loop variable still holds the newer, but the older's tuple
    # can usually be refilled, which saves an allocation.
    cdef object _newer, _older

    def __cinit__(self, Assembler assembler not None):
        self.assembler = assembler

    @property
    def closed(self):
        with cython.critical_section(self.assembler):
            return self._closed

    @closed.setter
    def closed(self, bint closed):
        with cython.critical_section(self.assembler):
            self._closed = closed

    @property
    def reading(self):
        with cython.critical_section(self.assembler):
            return self._reading

    @reading.setter
    def reading(self, bint reading):
        with cython.critical_section(self.assembler):
            self._reading = reading

    def push(self, chunk, /):
        """Take the chunk that a read gave, and return what `pull` does."""
        return self._push(chunk)

    def pull(self):
        """The chunk's next item, or None when it is time to read again."""
        with cython.critical_section(self.assembler):
            return self._pull()

    def poll(self):
        """`pull`, or False if a read is under way."""
        with cython.critical_section(self.assembler):
            return False if self._reading else self._pull()

    def view(self, chunks, guard, last):
        """Inside the context manager `guard`, yield the items of `chunks` and then `last`."""
        cdef unsigned int reads = 0
        with guard:
            self.pull()
            for chunk in chunks:
                item = self._push(chunk)
                reads = reads + 1 if item is None else 0
                if reads == READS_IN_A_TURN:
                    # With a compiled source and no item, Python has had no turn to run a signal
                    # handler or another thread, which may want to close the stream.
                    reads = 0
                    give_python_a_turn()
                while item is not None:
                    yield item
                    with cython.critical_section(self.assembler):
                        item = self._pull()
            yield from last

    cdef inline _push(self, chunk):
        cdef void *whole
        if not PyBytes_CheckExact(chunk):
            chunk = copy_chunk(chunk)
        whole = <void *>chunk
        with cython.critical_section(self.assembler):
            self._reading = False
            self._chunk = <bytes>chunk
            self.assembler._begin(&self._scan, bytes_data(whole), bytes_size(whole), whole)
            return self._pull()

    cdef inline _pull(self):
        cdef Scan *scan = &self._scan
        if self._closed or not self.assembler._open:
            raise closed_error(self.assembler._overflow)
        while scan.pos < scan.size and self.assembler._scan(scan):
            if self.decoder is None:
                return self.assembler._take_frame(scan)
            event = self.assembler._take_event(scan, self.decoder, <void *>self._older)
            if event is not None:
                self._older = self._newer
                self._newer = event if str_size(tuple_item(<void *>event, 1)) < SMALL_TEXT else None
                return event
        if not self.assembler._open:  # A size limit, which must not wait for another read.
            raise closed_error(self.assembler._overflow)
        self._reading = True
        return None
