# The C types for clients/_dropins/_direct_reads.py, which is compiled as this module.

cdef class BaseReader:
    cdef public object timeout
    cdef object _transport, _tls, _is_idle, _own_read, _own_protocol, _loop
    cdef object _received, _waiter, _deadline, _due
    cdef bint _has_timed_out, _is_attached, _is_finished, _is_paused, _is_flooded

    cdef bint _is_waiting(self) except -1


cdef _wake_at_once(waiter)
