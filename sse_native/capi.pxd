# CPython's API on bare pointers. Cython counts a reference around each use of an `object`, and
# since 3.12 a count that goes up and straight down again stalls the processor.

from cpython.ref cimport PyObject


cdef extern from "Python.h":
    PyObject *new_bytes "PyBytes_FromStringAndSize" (const char *, Py_ssize_t) except NULL
    char *bytes_data "PyBytes_AS_STRING" (void *)
    Py_ssize_t bytes_size "PyBytes_GET_SIZE" (void *)
    void set_size "Py_SET_SIZE" (PyObject *, Py_ssize_t)
    # On failure this frees the object and sets the pointer to NULL.
    int resize_bytes "_PyBytes_Resize" (PyObject **, Py_ssize_t) except -1

    PyObject *new_str "PyUnicode_New" (Py_ssize_t, Py_UCS4) except NULL
    void *str_data "PyUnicode_DATA" (void *)
    Py_ssize_t str_size "PyUnicode_GET_LENGTH" (void *)

    object adopt "(PyObject *)" (PyObject *)  # Hands a reference that we own to Cython.


cdef extern from *:
    """
    static inline PyObject *new_triple(PyObject *type, PyObject *a, PyObject *b, PyObject *c) {
        PyTupleObject *triple = PyObject_GC_NewVar(PyTupleObject, (PyTypeObject *)type, 3);
        if (!triple) return NULL;
    #if PY_VERSION_HEX >= 0x030E0000
        triple->ob_hash = -1;
    #endif
        PyTuple_SET_ITEM(triple, 0, Py_NewRef(a));
        PyTuple_SET_ITEM(triple, 1, Py_NewRef(b));
        PyTuple_SET_ITEM(triple, 2, Py_NewRef(c));
        return (PyObject *)triple;
    }
    """
    # A named tuple of three strs. They make no cycle, so the collector is not told of it.
    object new_triple(object type, object a, object b, object c)
