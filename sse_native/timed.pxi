# The twin of `_TimedChunks` in _streams/_idle.py. _templates.pyx includes this file.


@cython.final
cdef class TimedChunks:
    """Counts the time spent waiting for chunks since the stream last moved."""

    cdef object _chunks, _stalled, _clock
    cdef object _progress, _progress_frames, _position
    cdef double _seconds, _left
    cdef readonly double deadline

    def __cinit__(self, chunks, progress, double seconds, clock, stalled):
        self._chunks, self._stalled, self._clock = chunks, stalled, clock
        self._progress, self._progress_frames = progress, slot_of(progress, "progress_frames")
        self._seconds = self._left = seconds
        self.deadline = INFINITY

    def __iter__(self):
        return self

    def __next__(self):
        position = read(self._progress, self._progress_frames)
        if position is not self._position and position != self._position:
            self._position, self._left = position, self._seconds
        elif self._left <= 0:
            raise self._stalled
        cdef double deadline = <double>self._clock() + self._left
        self.deadline = deadline
        chunk = next(self._chunks)
        self.deadline = INFINITY
        self._left = deadline - <double>self._clock()
        return chunk
