# The twin of `_TimedChunks` in _streams/_idle.py. _templates.pyx includes this file.

from time import monotonic


cdef extern from *:
    """
    #include <time.h>

    static inline double coarse_monotonic(void) {
    #if defined(__linux__) && defined(CLOCK_MONOTONIC_COARSE)
        struct timespec now;
        if (clock_gettime(CLOCK_MONOTONIC_COARSE, &now) == 0)
            return now.tv_sec + now.tv_nsec * 1e-9 + 0.01;
    #endif
        return -1;
    }
    """
    # `monotonic` for a tenth of the cost, or -1 if the system has no such clock. It ticks at least
    # every 10 ms, and one tick is added, so that a deadline by this clock is never early.
    double coarse_monotonic() noexcept


@cython.final
cdef class TimedChunks:
    """Counts the time spent waiting for chunks since the stream last moved."""

    cdef object _chunks, _stalled, _clock
    cdef object _progress, _progress_frames, _position
    cdef double _seconds, _left
    cdef bint _is_coarse
    cdef readonly double deadline

    def __cinit__(self, chunks, progress, double seconds, clock, stalled):
        self._chunks, self._stalled, self._clock = chunks, stalled, clock
        self._progress, self._progress_frames = progress, slot_of(progress, "progress_frames")
        self._seconds = self._left = seconds
        self._is_coarse = clock is monotonic and coarse_monotonic() >= 0
        self.deadline = INFINITY

    cdef inline double _now(self) except? -1:
        return coarse_monotonic() if self._is_coarse else <double>self._clock()

    def __iter__(self):
        return self

    def __next__(self):
        position = read(self._progress, self._progress_frames)
        if position is not self._position and position != self._position:
            self._position, self._left = position, self._seconds
        elif self._left <= 0:
            raise self._stalled
        cdef double deadline = self._now() + self._left
        self.deadline = deadline
        chunk = next(self._chunks)
        self.deadline = INFINITY
        self._left = deadline - self._now()
        return chunk
