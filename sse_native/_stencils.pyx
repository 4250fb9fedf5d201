# cython: language_level=3, binding=False, auto_pickle=False, freethreading_compatible=True
"""Makes an SDK's model straight from a frame's bytes, with no JSON parser and no Python code.

A stencil is a frame with a hole for each string or integer that a builder takes any value of, and
the builder's model with the same holes. Without the extension, the builder does this work.

Invariants:
- A frame fits only if it is the same but for its holes, and each takes one strictly checked value.
- A stencil never changes, and the models that it makes share nothing mutable with it.
"""

cimport cython
from cpython.object cimport Py_TYPE
from libc.stdlib cimport strtoll
from libc.string cimport memcmp

from capi cimport bytes_data, bytes_size
from scalars cimport Bytes, integer_end, spaces_end, string_end, string_value

cdef enum:
    MAX_HOLES = 24

cdef struct Span:
    Bytes start
    Bytes end

cdef object new_object = object.__new__


@cython.final
@cython.internal
cdef class Part:
    """A value in a model: a hole's, a constant, or a new container or model with parts in it."""

    cdef object like
    cdef int hole
    cdef bint is_model
    cdef tuple keys, parts  # A model's keys are the descriptors of its slots.

    def __cinit__(self, like, dict holes):
        kind = type(like)
        self.like, self.hole = like, holes.pop(like, -1) if kind is str or kind is int else -1
        self.is_model = hasattr(kind, "__pydantic_fields_set__")
        if self.is_model:
            self.like, state = kind, like.__getstate__()
            slots = {name: slot for base in kind.__mro__[::-1] for name, slot in vars(base).items()}
            items = [(slots[name], Part(value, holes)) for name, value in state.items()]
        elif kind is dict or kind is list:
            pairs = like.items() if kind is dict else enumerate(like)
            items = [(key, Part(value, holes)) for key, value in pairs]
            items = [(key, part) for key, part in items if not (<Part>part).is_constant()]
        elif kind is set:
            items = []
        else:
            return
        self.keys, self.parts = tuple(key for key, _ in items), tuple(part for _, part in items)

    cdef inline bint is_constant(self) noexcept:
        return self.hole < 0 and self.parts is None

    cdef make(self, Span *values):
        cdef Py_ssize_t i
        cdef Span value
        if self.hole >= 0:
            value = values[self.hole]
            if type(self.like) is str:
                return string_value(value.start, value.end)
            return strtoll(<const char *>value.start, NULL, 10)
        if self.parts is None:
            return self.like
        if type(self.like) is dict:
            made = (<dict>self.like).copy()
        else:
            made = new_object(self.like) if self.is_model else self.like.copy()
        for i in range(len(self.parts)):
            key, part = self.keys[i], (<Part>self.parts[i]).make(values)
            if not self.is_model:
                made[key] = part
            elif Py_TYPE(key).tp_descr_set(key, made, part) < 0:
                raise TypeError("a slot of a model cannot be set")
        return made


@cython.final
cdef class Stencil:
    """`runs` are the fixed bytes around the holes. `model` has the `markers` for their values.

    A marker's type is that of its hole. None stands for padding, which is in no value.
    """

    cdef tuple _runs, _markers
    cdef Part _model

    def __cinit__(self, runs, markers, model):
        self._runs, self._markers = tuple(map(bytes, runs)), tuple(markers)
        holes = {marker: i for i, marker in enumerate(markers) if marker is not None}
        self._model = Part(model, holes)
        if holes or not len(self._runs) - 1 == len(self._markers) <= MAX_HOLES:
            raise ValueError("there are too many holes, or the model lacks a marker")

    def make(self, bytes raw not None, /):
        """The model for a frame's bytes, or None if they do not fit."""
        cdef Span values[MAX_HOLES]
        cdef Bytes pos = <Bytes>bytes_data(<void *>raw)
        cdef Bytes stop = pos + len(raw)
        cdef Py_ssize_t i, size
        for i in range(len(self._runs)):
            run = self._runs[i]
            size = bytes_size(<void *>run)
            if size > stop - pos or memcmp(pos, bytes_data(<void *>run), size):
                return None
            pos += size
            if i < len(self._markers):
                values[i].start, marker = pos, self._markers[i]
                if marker is None:
                    pos = spaces_end(pos, stop)
                else:
                    pos = string_end(pos, stop) if type(marker) is str else integer_end(pos, stop)
                if not pos:
                    return None
                values[i].end = pos
        return self._model.make(values) if pos == stop else None
