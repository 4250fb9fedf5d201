# The parts of CPython's API that Cython declares with references that it would count itself.

from cpython.ref cimport PyObject


cdef extern from "Python.h":
    PyObject *new_bytes "PyBytes_FromStringAndSize" (const char *, Py_ssize_t) except NULL
    # On failure this frees the object and sets the pointer to NULL.
    int resize_bytes "_PyBytes_Resize" (PyObject **, Py_ssize_t) except -1
