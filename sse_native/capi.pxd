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

    void *tuple_item "PyTuple_GET_ITEM" (void *, Py_ssize_t)

    object adopt "(PyObject *)" (PyObject *)  # Hands a reference that we own to Cython.


cdef extern from *:
    """
    static inline PyObject *fill_triple(PyObject *triple, PyObject *a, PyObject *b, PyObject *c) {
    #if PY_VERSION_HEX >= 0x030E0000
        ((PyTupleObject *)triple)->ob_hash = -1;
    #endif
        PyObject **items = ((PyTupleObject *)triple)->ob_item;
        Py_XSETREF(items[0], Py_NewRef(a));
        Py_XSETREF(items[1], Py_NewRef(b));
        Py_XSETREF(items[2], Py_NewRef(c));
        return triple;
    }

    static inline PyObject *make_triple(
        PyObject *type, PyObject *spare, PyObject *a, PyObject *b, PyObject *c
    ) {
    #ifndef Py_GIL_DISABLED
        if (spare && Py_REFCNT(spare) == 1 && Py_IS_TYPE(spare, (PyTypeObject *)type))
            return fill_triple(Py_NewRef(spare), a, b, c);
    #endif
        PyTupleObject *triple = PyObject_GC_NewVar(PyTupleObject, (PyTypeObject *)type, 3);
        if (!triple) return NULL;
        memset(triple->ob_item, 0, 3 * sizeof(PyObject *));
        return fill_triple((PyObject *)triple, a, b, c);
    }

    #define read_slot(slot, owner) Py_TYPE(slot)->tp_descr_get(slot, owner, NULL)
    """
    # A named tuple of three strings. They make no cycle, so the collector is not told. If the
    # caller has the only reference to `spare`, that is filled again, as `zip` does with its tuple.
    object make_triple(object type, void *spare, object a, object b, object c)
    object read_slot(object slot, object owner)  # An attribute, without the search for it.
