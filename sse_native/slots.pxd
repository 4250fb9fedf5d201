# Attributes of Python objects, by their descriptors. Looking each up by name for every frame would
# cost more than matching the frame.

from cpython.object cimport Py_TYPE


cdef extern from *:
    """
    #include <structmember.h>

    /* Where a plain slot is in its owner. NULL for any other, and where threads need its lock. */
    static inline PyObject **slot_place(PyObject *owner, PyObject *slot) {
    #ifndef Py_GIL_DISABLED
        if (Py_IS_TYPE(slot, &PyMemberDescr_Type)) {
            PyMemberDef *member = ((PyMemberDescrObject *)slot)->d_member;
            if (member->type == T_OBJECT_EX && !member->flags)
                return (PyObject **)((char *)owner + member->offset);
        }
    #endif
        return NULL;
    }

    static inline PyObject *slot_read(PyObject *owner, PyObject *slot) {
        PyObject **place = slot_place(owner, slot);
        if (place && *place) return Py_NewRef(*place);
        return Py_TYPE(slot)->tp_descr_get(slot, owner, NULL);
    }

    static inline int slot_write(PyObject *owner, PyObject *slot, PyObject *value) {
        PyObject **place = slot_place(owner, slot);
        if (!place) return Py_TYPE(slot)->tp_descr_set(slot, owner, value);
        Py_XSETREF(*place, Py_NewRef(value));
        return 0;
    }
    """
    # `slot` must come from `slot_of`, for this same owner.
    object read "slot_read" (object owner, object slot)
    int write "slot_write" (object owner, object slot, object value) except -1


cdef inline slot_of(owner, str name):
    slot = getattr(type(owner), name, None)
    if Py_TYPE(slot).tp_descr_get == NULL or Py_TYPE(slot).tp_descr_set == NULL:
        raise TypeError(f"{type(owner).__name__}.{name} must be a slot or a property")
    Py_TYPE(slot).tp_descr_get(slot, owner, None)  # Raises for a slot of another class.
    return slot
