# The writing half of a delta. It is part of _templates.pyx, whose helpers it uses.

from libc.string cimport memcpy


@cython.final
cdef class Splice:
    """Puts a delta into a frame that is otherwise already encoded, keeps it, and counts it.

    It only saves time. A delta that it cannot take whole goes, with nothing changed, to `slowly`.
    """

    cdef object _slowly
    cdef object _encode
    cdef object _limit, _room
    cdef bytearray _kept
    cdef list _out
    cdef bytes _head, _middle, _tail
    cdef object _numbers

    def __cinit__(
        self, slowly, encode, limit, bytearray kept not None, list out, tuple frame, numbers
    ):
        self._slowly = slowly
        self._encode = encode
        self._limit = limit
        self._room = slot_of(limit, "room")
        self._kept = kept
        self._out = out
        if not all([PyBytes_CheckExact(piece) for piece in frame]):
            raise TypeError("a frame is three pieces of bytes")
        self._head, self._middle, self._tail = frame
        self._numbers = numbers

    def add(self, str delta not None, /):
        cdef bytes utf8
        try:
            utf8 = delta.encode()
        except UnicodeEncodeError:
            return self._slowly(delta)
        cdef bytes encoded = self._json(delta)
        cdef long long room = <long long>read(self._limit, self._room) - (len(encoded) - 2)
        if room < 0:
            return self._slowly(delta)
        write(self._limit, self._room, room)
        self._kept += utf8
        if self._out is not None:
            number = b"" if self._numbers is None else self._json(next(self._numbers))
            self._out.append(self._frame(number, encoded))

    cdef inline bytes _json(self, value):
        encoded = self._encode(value)
        if not PyBytes_CheckExact(encoded):
            raise TypeError("encode must return bytes")
        return encoded

    cdef inline bytes _frame(self, bytes number, bytes encoded):
        cdef Py_ssize_t size = len(self._head) + len(self._middle) + len(self._tail)
        cdef bytes frame = PyBytes_FromStringAndSize(NULL, size + len(number) + len(encoded))
        cdef char *pos = put(<char *>bytes_data(<void *>frame), self._head)
        pos = put(put(pos, number), self._middle)
        put(put(pos, encoded), self._tail)
        return frame


cdef inline char *put(char *pos, bytes piece) noexcept:
    """Copy the piece to `pos`, and return where it ends."""
    cdef Span span = span_of(piece)
    memcpy(pos, span.start, span.end - span.start)
    return pos + (span.end - span.start)
