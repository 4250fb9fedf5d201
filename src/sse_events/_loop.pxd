# The C types for clients/_dropins/_loop.py, which is compiled as this module.

cimport cython


@cython.locals(
    start=Py_ssize_t, length=Py_ssize_t, pos=Py_ssize_t, size=Py_ssize_t, end=Py_ssize_t, digit=int
)
cpdef Py_ssize_t cut_chunks(bytes data, pieces) except -1


@cython.final
cdef class Pieces:
    cdef object _body, _pieces, _read, _response, _guard, stencil
    cdef double _waiting_since, _unseen_seconds
    cdef list _unseen

    @cython.locals(waited=double)
    cpdef take(self)
    cdef _show_guard(self)

    @cython.locals(start=Py_ssize_t)
    cdef _fill(self)


@cython.final
cdef class Models:
    cdef Pieces _pieces
    cdef object _parser, _push, _pull, _loads, _shapes, _kind, _stencil_for, _stencil, _trial, _last
    cdef dict _builders, _proven
    cdef Py_ssize_t _taken

    cdef _build(self, frame)
    cdef _hand_back(self, frame)
