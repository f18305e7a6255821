from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from cuferry._data.ordering cimport Access, Work
from cuferry._packing.plan.numbers cimport Number


# What a parameter needs of an array that it has accepted.
cdef struct Accepted:
    uint64_t words[2]
    PyObject* arena  # which the array keeps
    Access access, beyond
    bint through_pointers


cdef class Slot:
    cdef object binding
    cdef Py_ssize_t offset, size
    cdef bint is_number
    cdef Number number
    cdef dict patterns  # by the class of another library's array
    cdef Slot item
    cdef object latest_array  # a weak reference
    cdef Accepted latest

    cdef int put(self, value, char* out, Work work, queue, path) except -1
    cdef bint recall(self, array, char* out, Work work) except -1
    cdef bint match(self, value, char* out, Work work) except -1
    cdef bytes bind(self, value, Work work, queue)
    cdef bytes bind_list(self, tuple values, Work work, queue, str path)


cdef class Parameters:
    cdef str signature
    cdef tuple bindings, slots
    cdef dict positions
    cdef Py_ssize_t nbytes

    cdef tuple in_order(self, tuple arguments, dict named)
    cdef int pack(self, tuple arguments, char* out, Work work, queue) except -1
