# The fast path for queueing an answer's delta. _templates.pyx includes this file.

cdef object new_tuple = tuple.__new__  # Twice as fast as calling a named tuple's class.


@cython.final
cdef class Enqueue:
    """Queues a delta as a named tuple, keeps it, and counts it.

    It only saves time. A delta that it cannot take whole goes, with nothing changed, to `slowly`.
    """

    cdef object _slowly
    cdef object _limit, _room
    cdef bytearray _kept
    cdef list _held
    cdef object _put
    cdef object _type, _kind, _call

    def __cinit__(self, slowly, limit, bytearray kept not None, list held not None, put, like):
        self._slowly = slowly
        self._limit = limit
        self._room = slot_of(limit, "room")
        self._kept = kept
        self._held = held
        self._put = put
        self._type = type(like)
        self._kind, _, self._call = like

    def add(self, str delta not None, /):
        cdef bytes utf8
        try:
            utf8 = delta.encode()
        except UnicodeEncodeError:
            return self._slowly(delta)
        cdef long long room = <long long>read(self._limit, self._room) - len(utf8)
        if room < 0 or self._held or not utf8:
            return self._slowly(delta)
        write(self._limit, self._room, room)
        self._kept += utf8
        self._put(new_tuple(self._type, (self._kind, delta, self._call)))
