from cpython.object cimport PyObject, PyTypeObject


cdef extern from "cuferry/_packing/cpython/attributes.h" namespace "cuferry":
    cdef struct Attribute:
        Py_ssize_t slot

    Attribute locate_attribute(PyTypeObject* cls, name)
    bint applies_to(const Attribute& attribute, PyObject* instance)
    object blank_instance(cls, tuple no_arguments)
    int set_attribute(instance, Py_ssize_t slot, name, value) except -1
