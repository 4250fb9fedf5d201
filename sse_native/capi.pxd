# The parts of CPython's API that Cython lacks, or declares with references that it would count.

from cpython.ref cimport PyObject


cdef extern from "Python.h":
    PyObject *new_bytes "PyBytes_FromStringAndSize" (const char *, Py_ssize_t) except NULL
    # On failure this frees the object and sets the pointer to NULL.
    int resize_bytes "_PyBytes_Resize" (PyObject **, Py_ssize_t) except -1
    void set_size "Py_SET_SIZE" (PyObject *, Py_ssize_t)
    object new_str "PyUnicode_New" (Py_ssize_t, Py_UCS4)
    void *str_data "PyUnicode_DATA" (object)
