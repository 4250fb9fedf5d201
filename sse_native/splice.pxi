# The fast path for writing a delta as a frame. _templates.pyx includes this file.

from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcpy


cdef extern from "Python.h":
    int PyByteArray_Resize(object, Py_ssize_t) except -1  # Cython's own lets an error pass.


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
        cdef Py_ssize_t size
        cdef Span utf8, inner  # The delta, and what its JSON has between the quotes.
        try:
            utf8.start = <Bytes>PyUnicode_AsUTF8AndSize(delta, &size)
        except UnicodeEncodeError:
            return self._slowly(delta)
        utf8.end = utf8.start + size
        inner = utf8
        if needs_escapes(utf8):
            encoded = self._json(delta)
            inner = Span(span_of(encoded).start + 1, span_of(encoded).end - 1)
        cdef long long room = <long long>read(self._limit, self._room) - (inner.end - inner.start)
        if room < 0:
            return self._slowly(delta)
        write(self._limit, self._room, room)
        cdef Py_ssize_t kept = len(self._kept)
        PyByteArray_Resize(self._kept, kept + size)
        put(PyByteArray_AS_STRING(self._kept) + kept, utf8)
        if self._out is not None:
            number = b"" if self._numbers is None else self._json(next(self._numbers))
            self._out.append(self._frame(number, inner))

    cdef inline bytes _json(self, value):
        encoded = self._encode(value)
        if not PyBytes_CheckExact(encoded):
            raise TypeError("encode must return bytes")
        return encoded

    cdef inline bytes _frame(self, bytes number, Span inner):
        cdef Py_ssize_t size = len(self._head) + len(number) + len(self._middle) + len(self._tail)
        cdef bytes frame = PyBytes_FromStringAndSize(NULL, size + inner.end - inner.start + 2)
        cdef char *pos = put(<char *>bytes_data(<void *>frame), span_of(self._head))
        pos = put(put(pos, span_of(number)), span_of(self._middle))
        pos[0] = QUOTE
        pos = put(pos + 1, inner)
        pos[0] = QUOTE
        put(pos + 1, span_of(self._tail))
        return frame


cdef inline bint needs_escapes(Span text) noexcept:
    while text.start < text.end:
        if text.start[0] < 0x20 or text.start[0] == QUOTE or text.start[0] == BACKSLASH:
            return True
        text.start += 1
    return False


cdef inline char *put(char *pos, Span piece) noexcept:
    """Copy the piece to `pos`, and return where it ends."""
    memcpy(pos, piece.start, piece.end - piece.start)
    return pos + (piece.end - piece.start)
