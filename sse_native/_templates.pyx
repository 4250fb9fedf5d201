# cython: language_level=3, binding=False, auto_pickle=False
# cython: freethreading_compatible=True, embedsignature=True
"""The relays' fast path. Nearly every frame of an LLM stream repeats the one before it, but for a
few JSON scalars. A template is such a payload, as fixed runs of bytes with holes between them.

Invariants:
- A payload fits only if it is valid JSON of the template's own structure: every key and bracket
  that a reader looks at is in a fixed run, and a hole takes one strictly checked value.
- No protocol is known here. A `Shape` says which scalars may be holes.
- What does not fit, or what a hook refuses, is not counted, and the caller reads it in full.
- A template never changes once it is learnt, and only `bytes`, which cannot either, are matched.
"""

cimport cython
from cpython.bytes cimport PyBytes_CheckExact, PyBytes_FromStringAndSize
from libc.math cimport INFINITY
from libc.string cimport memchr, memcmp

from capi cimport bytes_data, bytes_size
from scalars cimport (
    BACKSLASH,
    QUOTE,
    Bytes,
    integer_end,
    is_blank,
    is_filled,
    number_end,
    spaces_end,
    string_end,
    string_value,
)
from slots cimport read, slot_of, write

cdef enum:
    MAX_FRAME = 4096  # A larger frame is no delta, and a decoder scans it faster.
    MAX_DEPTH = 16
    MAX_HOLES = 32
    KEPT_HOLES = 8  # Of those, reserved for text and hooked values.
    MAX_HOOKED = 2
    MAX_TEMPLATES = 16  # Held at once, as for interleaved calls.
    PATIENCE = 4  # After this many unused templates in a row, learning slows down.
    RETRY_EVERY = 16  # It then tries one frame in this many, until a template is used.

cdef enum Role:
    UNLISTED
    FIXED
    FREE
    FILLED
    HOOKED  # From here on, the value is passed on. The two roles of text come last.
    TEXT
    TEXT_OR_EMPTY

cdef dict ROLES = {
    "fixed": FIXED, "free": FREE, "filled": FILLED, "text": TEXT, "text or empty": TEXT_OR_EMPTY
}

cdef enum Syntax:
    STRING
    INTEGER
    NUMBER
    SPACES
    VALUE  # Any at all, for a field that nobody reads.

cdef struct Hole:
    Py_ssize_t start  # Where it is in the payload that was learnt from.
    Py_ssize_t end
    Syntax syntax
    bint is_text
    bint is_hooked
    bint keeps_truth  # Whether `is_filled` must give the same for a new value as for this one.
    bint filled

cdef struct Span:
    Bytes start
    Bytes end

cdef struct Found:  # What a payload that fits has in its holes.
    Span text
    Span hooked[MAX_HOOKED]


cdef inline Span span_of(bytes value) noexcept:
    cdef Bytes start = <Bytes>bytes_data(<void *>value)
    return Span(start, start + bytes_size(<void *>value))


cdef inline Bytes run_end(Bytes pos, Bytes stop, Bytes run, Py_ssize_t size) noexcept:
    """Where `run` ends if it stands at `pos`, else NULL."""
    if size > stop - pos or (size and (pos[0] != run[0] or memcmp(pos, run, size))):
        return NULL
    return pos + size


cdef inline Bytes mark_end(Bytes pos, Bytes stop, unsigned char mark) noexcept:
    """Where a mark and the spaces around it end. NULL if it is not there, or if `pos` is NULL."""
    pos = spaces_end(pos, stop) if pos else stop
    return spaces_end(pos + 1, stop) if pos < stop and pos[0] == mark else NULL


cdef inline Bytes literal_end(Bytes pos, Bytes stop) noexcept:
    if pos[0] == c"f":
        return run_end(pos, stop, <Bytes>b"false", 5)
    return run_end(pos, stop, <Bytes>b"null" if pos[0] == c"n" else <Bytes>b"true", 4)


cdef Bytes value_end(Bytes pos, Bytes stop, int depth) noexcept:
    """Where any JSON value ends, or NULL."""
    if pos == stop or depth > MAX_DEPTH:
        return NULL
    if pos[0] == QUOTE:
        return string_end(pos, stop)
    if pos[0] != c"{" and pos[0] != c"[":
        return literal_end(pos, stop) if pos[0] > c"9" else number_end(pos, stop)
    cdef unsigned char closer = c"}" if pos[0] == c"{" else c"]"
    pos = spaces_end(pos + 1, stop)
    if pos < stop and pos[0] == closer:
        return pos + 1
    while True:
        if closer == c"}":
            pos = mark_end(string_end(pos, stop), stop, c":")
        pos = value_end(pos, stop, depth + 1) if pos else NULL
        if mark_end(pos, stop, closer):
            return spaces_end(pos, stop) + 1
        pos = mark_end(pos, stop, c",")
        if not pos:
            return NULL


cdef inline Bytes hole_end(Syntax syntax, Bytes pos, Bytes stop) noexcept:
    if syntax == VALUE:
        return value_end(pos, stop, 0)
    if syntax == STRING:
        return string_end(pos, stop)
    if syntax == INTEGER:
        return integer_end(pos, stop)
    return number_end(pos, stop) if syntax == NUMBER else spaces_end(pos, stop)


@cython.final
cdef class Shape:
    """The role of each scalar in a protocol's payloads, as a tree of keys."""

    cdef dict _members
    cdef Role _role
    cdef str _path

    def __cinit__(self, roles):
        cdef Shape node
        self._members = {}
        for path, role in roles.items():
            if role not in ROLES:
                raise ValueError(f"a role must be one of {', '.join(ROLES)}, not {role!r}")
            node = self
            for key in path.encode().split(b"."):
                above = node._path
                node = node._members.setdefault(key, Shape({}))
                node._path = f"{above}.{key.decode()}" if above else key.decode()
            node._role = ROLES[role]


cdef Shape NO_SHAPE = Shape({})


@cython.final
@cython.internal
cdef class Template:
    cdef bytes payload
    cdef Hole holes[MAX_HOLES]
    cdef int hole_count

    cdef object event  # The frame's event name.
    cdef bytes raw  # The whole frame, or None if its chunks must go through the assembler.
    cdef Py_ssize_t head  # Where the payload starts in it.

    # How a frame that fits is counted, and where its values go.
    cdef object event_type
    cdef Py_ssize_t skipped
    cdef bint has_progress  # It moves the answer on, whatever its text is.
    cdef bint counts_text
    cdef object sink
    cdef dict hooks  # By path, or None.
    cdef list hooked  # Those paths, in the order of their holes.

    cdef int held  # How many interleaved templates there are from this one on, or 0.
    cdef Template older  # The next of them.

    cdef bint fits(self, Bytes pos, Bytes stop, Found *found) noexcept:
        """Whether the bytes are this payload with other values in its holes."""
        cdef Span *text = &found.text
        cdef Span *hooked = found.hooked
        cdef Bytes own = span_of(self.payload).start
        cdef Bytes start
        cdef Py_ssize_t done = 0
        cdef Hole *hole
        cdef int i
        text.start = NULL
        for i in range(self.hole_count):
            hole = &self.holes[i]
            # Most values do repeat, and then need no check. The byte after one shows that it ended.
            if not (hole.is_text or hole.is_hooked or hole.syntax == SPACES):
                start = run_end(pos, stop, own + done, hole.end + 1 - done)
                if start:
                    pos, done = start - 1, hole.end
                    continue
            start = run_end(pos, stop, own + done, hole.start - done)
            if not start:
                return False
            if hole.is_text and text.start:
                pos = run_end(start, stop, text.start, text.end - text.start)
            else:
                pos = hole_end(hole.syntax, start, stop)
            if not pos or (hole.keeps_truth and is_filled(start, pos) != hole.filled):
                return False
            if hole.is_text:
                text[0] = Span(start, pos)
            elif hole.is_hooked:
                hooked[0] = Span(start, pos)
                hooked += 1
            done = hole.end
        return run_end(pos, stop, own + done, len(self.payload) - done) == stop

    cdef inline bint fits_frame(self, bytes chunk, Found *found) noexcept:
        """Whether the chunk is this frame with a payload that fits."""
        if self.raw is None:
            return False
        cdef Span own = span_of(self.raw), new = span_of(chunk)
        cdef Py_ssize_t tail = len(self.raw) - self.head - len(self.payload)
        return (
            len(chunk) >= self.head + tail
            and memcmp(new.start, own.start, self.head) == 0
            and memcmp(new.end - tail, own.end - tail, tail) == 0
            and self.fits(new.start + self.head, new.end - tail, found)
        )

    cdef bint has_own_text(self) noexcept:
        """Whether the payload that was learnt from has a text that is not blank."""
        cdef Span whole = span_of(self.payload)
        cdef Found found
        self.fits(whole.start, whole.end, &found)
        return found.text.start and not is_blank(found.text.start, found.text.end)

    cdef inline bint hooks_agree(self, Found *found) except -1:
        cdef Span *value = found.hooked
        if self.hooks is not None:
            for path in self.hooked:
                if not self.hooks[path](value.start[: value.end - value.start]):
                    return False
                value += 1
        return True

    cdef inline bint interleaves_with(self, event_type) except -1:
        """Only templates of one type interleave, as the fast path never sets `last_event_type`."""
        return 0 < self.held < MAX_TEMPLATES and self.event_type == event_type

    cdef bint cut(self, Shape shape, str text) except -1:
        """Find the payload's holes, and return whether it makes a template with that text."""
        cdef Span whole = span_of(self.payload)
        cdef Found found
        cdef Bytes pos = spaces_end(whole.start, whole.end)
        if pos == whole.end or pos[0] != c"{":
            return False
        pos = self.cut_members(pos, whole.end, shape, FREE, 0)
        if not pos or self.cut_hole(pos, whole.end, SPACES, FREE) != whole.end:
            return False
        # It fits itself only if all its text holes have the same text.
        if not self.fits(whole.start, whole.end, &found):
            return False
        if self.sink is None:
            return True
        return found.text.start != NULL and string_value(found.text.start, found.text.end) == text

    # Each of these returns where the JSON at `pos` ends, or NULL if no template can be made of it.

    cdef Bytes cut_value(
        self, Bytes pos, Bytes stop, Shape shape, Role inherited, int depth
    ) except? NULL:
        cdef Role role = shape._role or inherited
        if pos == stop or depth > MAX_DEPTH:
            return NULL
        if shape is NO_SHAPE and role == FREE:
            return self.cut_hole(pos, stop, VALUE, FREE)
        if self.hooks is not None and shape._path in self.hooks:
            return self.cut_hooked(pos, stop, shape._path)
        if pos[0] == c"{":
            return self.cut_members(pos, stop, shape, FIXED if role >= TEXT else role, depth)
        if pos[0] == c"[":
            return self.cut_elements(pos, stop, shape, inherited, depth)
        if pos[0] > c"9":
            return literal_end(pos, stop)
        if shape._members and not shape._role:
            role = FIXED  # The reader expects an object here, so it looks at this.
        return self.cut_scalar(pos, stop, role)

    cdef Bytes cut_members(
        self, Bytes pos, Bytes stop, Shape shape, Role role, int depth
    ) except? NULL:
        cdef Bytes end
        pos = spaces_end(pos + 1, stop)
        if pos < stop and pos[0] == c"}":
            return pos + 1
        while True:
            end = string_end(pos, stop)
            if not end or memchr(pos, BACKSLASH, end - pos):  # An escape could hide a listed key.
                return NULL
            member = NO_SHAPE
            if shape._members:
                key = PyBytes_FromStringAndSize(<const char *>pos + 1, end - pos - 2)
                member = shape._members.get(key, NO_SHAPE)
            pos = mark_end(end, stop, c":")
            end = self.cut_value(pos, stop, member, role, depth + 1) if pos else NULL
            if mark_end(end, stop, c"}"):
                if not depth:  # Some servers pad a payload with spaces before its last brace.
                    self.cut_hole(end, stop, SPACES, FREE)
                return spaces_end(end, stop) + 1
            pos = mark_end(end, stop, c",")
            if not pos:
                return NULL

    cdef Bytes cut_elements(
        self, Bytes pos, Bytes stop, Shape shape, Role inherited, int depth
    ) except? NULL:
        pos = spaces_end(pos + 1, stop)
        if pos < stop and pos[0] == c"]":
            return pos + 1
        while True:
            pos = self.cut_value(pos, stop, shape, inherited, depth + 1)
            if mark_end(pos, stop, c"]"):
                return spaces_end(pos, stop) + 1
            pos = mark_end(pos, stop, c",")
            if not pos:
                return NULL

    cdef Bytes cut_hooked(self, Bytes pos, Bytes stop, str path) except? NULL:
        # Of two values at one path, a decoder may read only the last.
        if path in self.hooked or len(self.hooked) == MAX_HOOKED:
            return NULL
        self.hooked.append(path)
        return self.cut_hole(pos, stop, VALUE, HOOKED)

    cdef Bytes cut_scalar(self, Bytes pos, Bytes stop, Role role) noexcept:
        cdef Syntax syntax = STRING if pos[0] == QUOTE else NUMBER
        cdef Bytes end = hole_end(syntax, pos, stop)
        if not end:
            return NULL
        if role == FIXED or (role >= TEXT and not (syntax == STRING and is_filled(pos, end))):
            return end
        if syntax == NUMBER and integer_end(pos, stop) == end:
            syntax = INTEGER
        return self.cut_hole(pos, stop, syntax, role)

    cdef Bytes cut_hole(self, Bytes pos, Bytes stop, Syntax syntax, Role role) noexcept:
        cdef Bytes own = span_of(self.payload).start
        cdef Bytes end = hole_end(syntax, pos, stop)
        cdef bint is_text = role >= TEXT, keeps_truth = role == FILLED or role == TEXT
        if not end or (self.hole_count == MAX_HOLES and role >= HOOKED):
            return NULL
        if self.hole_count >= MAX_HOLES - KEPT_HOLES and role < HOOKED:
            return end
        cdef bint filled = keeps_truth and is_filled(pos, end)
        self.holes[self.hole_count] = Hole(
            pos - own, end - own, syntax, is_text, role == HOOKED, keeps_truth, filled
        )
        self.hole_count += 1
        return end


cdef inline bint stands_alone(bytes raw) noexcept:
    """Whether the bytes are the same frame wherever they come between frames.

    A BOM is skipped only at the start of a stream, and a last CR may be half of a CRLF.
    """
    cdef Span span = span_of(raw)
    return span.start < span.end and span.start[0] != 0xEF and span.end[-1] == c"\n"


cdef Template template_of(frame, rule):
    """The frame's template, or None if none can be made of it."""
    cdef bytes raw = frame.raw
    cdef Template template = Template.__new__(Template)
    template.payload = frame.data
    template.event = frame.event
    template.sink = rule.sink
    if rule.hooks:
        template.hooks, template.hooked = dict(rule.hooks), []
    if len(raw) > MAX_FRAME or template.payload is None:
        return None
    if not template.cut(<Shape?>rule.shape, rule.text):
        return None
    template.head = only_place(span_of(raw), span_of(template.payload))
    if stands_alone(raw) and template.head >= 0:
        template.raw = raw
    return template


cdef Py_ssize_t only_place(Span frame, Span payload) noexcept:
    """Where the payload starts in its frame, or -1 if it is in another field too."""
    cdef Py_ssize_t at, place = -1, size = payload.end - payload.start
    for at in range(frame.end - frame.start - size + 1):
        if memcmp(frame.start + at, payload.start, size) == 0:
            if place >= 0:
                return -1
            place = at
    return place


@cython.final
cdef class FastPath:
    """Takes and counts the frames of one stream that fit a template, without decoding them."""

    cdef object _stats
    cdef object _bytes, _frames, _events, _json_events, _progress_frames  # Its slots.
    cdef object _event_types
    cdef object _longest_gap, _last_frame_gap, _longest_frame_gap
    cdef object _progress, _elapsed
    cdef object _assembler, _buffered_bytes
    cdef object _clock
    cdef double _started
    cdef Py_ssize_t _max_chunk
    cdef Template _template
    cdef size_t _unused  # Frames offered to `learn` since a template was last used.
    cdef readonly size_t taken

    def __cinit__(self, stats, progress, assembler, clock, started, Py_ssize_t max_bytes):
        self._stats = stats
        self._bytes = slot_of(stats, "bytes")
        self._frames = slot_of(stats, "frames")
        self._events = slot_of(stats, "events")
        self._json_events = slot_of(stats, "json_events")
        self._progress_frames = slot_of(stats, "progress_frames")
        self._event_types = slot_of(stats, "event_types")
        self._longest_gap = slot_of(stats, "longest_gap")
        self._last_frame_gap = slot_of(stats, "last_frame_gap")
        self._longest_frame_gap = slot_of(stats, "longest_frame_gap")
        self._progress = progress
        self._elapsed = slot_of(progress, "elapsed")
        self._assembler = assembler
        self._buffered_bytes = slot_of(assembler, "buffered_bytes")
        self._clock = clock
        self._started = started
        self._max_chunk = min(max_bytes, <Py_ssize_t>MAX_FRAME)

    def learn(self, frame, rule, event_type, skipped=0, has_text=True, has_progress=False):
        """Make the template of a frame that was read in full, and return whether there is one."""
        cdef bint interleavable = rule.interleavable
        cdef Template older = self._held()
        if not (interleavable and older is not None and older.interleaves_with(event_type)):
            older = None
        self._hold(older)
        self._unused += 1
        if self._unused > PATIENCE and self._unused % RETRY_EVERY:
            return False
        cdef Template template = template_of(frame, rule)
        if template is None:
            return False
        template.event_type = event_type
        template.skipped = skipped
        # The frame's reader has the last word on whether its text moved the answer on.
        cdef bint has_own_text = template.has_own_text()
        template.has_progress = has_progress or (has_text and not has_own_text)
        template.counts_text = has_text or not has_own_text
        template.older = older
        template.held = interleavable if older is None else older.held + 1
        self._hold(template)
        return True

    def forget(self):
        """Drop every template."""
        self._hold(None)

    def take(self, frame, /):
        """Take a frame that differs only in its payload, if that fits. Return whether it did."""
        cdef Found found
        cdef bytes raw = frame.raw
        cdef Template template = self._fitting(raw, &found) if len(raw) <= MAX_FRAME else None
        if template is None or not template.hooks_agree(&found):
            return False
        self._deliver(template, found.text)
        return True

    def take_payload(self, frame, /):
        """As `take`, whatever the frame has beside its event name and data, such as a new id."""
        cdef Template template = self._held()
        if template is None or len(frame.raw) > MAX_FRAME:
            return False
        cdef bytes payload = frame.data
        if payload is None:
            return False
        cdef Span data = span_of(payload)
        cdef Found found
        while not (frame.event == template.event and template.fits(data.start, data.end, &found)):
            template = template.older
            if template is None:
                return False
        if not template.hooks_agree(&found):
            return False
        self._deliver(template, found.text)
        return True

    def feed(self, chunk, /):
        """Take a chunk if it is one whole frame that fits, and return whether it did."""
        if not PyBytes_CheckExact(chunk) or len(<bytes>chunk) > self._max_chunk:
            return False
        cdef Found found
        cdef Template template = self._fitting(<bytes>chunk, &found)
        if (
            template is None
            or read(self._assembler, self._buffered_bytes)
            or not template.hooks_agree(&found)
        ):
            return False
        stats = self._stats
        cdef double now = <double>self._clock() - self._started
        cdef double gap = now - <double>read(self._progress, self._elapsed)
        if gap > <double>read(stats, self._longest_gap):
            write(stats, self._longest_gap, gap)
        # The assembler holds nothing, so the last chunk ended a frame: the gap is between frames.
        write(stats, self._last_frame_gap, gap)
        if gap > <double>read(stats, self._longest_frame_gap):
            write(stats, self._longest_frame_gap, gap)
        write(self._progress, self._elapsed, now)
        write(stats, self._bytes, <long long>read(stats, self._bytes) + len(<bytes>chunk))
        self._deliver(template, found.text)
        return True

    cdef inline Template _fitting(self, bytes raw, Found *found):
        cdef Template template = self._held()
        while template is not None and not template.fits_frame(raw, found):
            template = template.older
        return template

    cdef inline int _deliver(self, Template template, Span text) except -1:
        self._unused = 0
        self.taken += 1
        stats = self._stats
        cdef dict counts = read(stats, self._event_types)
        # These counts are usually equal. They then share one new int, which saves allocations.
        before = read(stats, self._events)
        after = before + 1
        write(stats, self._events, after)
        count = read(stats, self._json_events)
        write(stats, self._json_events, after if count is before else count + 1)
        count = read(stats, self._frames)
        write(stats, self._frames, after if count is before else count + 1)
        kind = template.event_type
        count = counts.get(kind, 0)  # The caller may have cleared them.
        counts[kind] = after if count is before else count + 1
        if template.skipped:
            stats.skipped += template.skipped
        if template.has_progress or (
            template.counts_text and text.start and not is_blank(text.start, text.end)
        ):
            write(stats, self._progress_frames, read(stats, self._progress_frames) + 1)
        if template.sink is not None and text.start and is_filled(text.start, text.end):
            template.sink(string_value(text.start, text.end))
        return 0

    cdef inline Template _held(self):
        with cython.critical_section(self):
            return self._template

    cdef inline void _hold(self, Template template) noexcept:
        with cython.critical_section(self):
            self._template = template


include "splice.pxi"
include "enqueue.pxi"
include "timed.pxi"
