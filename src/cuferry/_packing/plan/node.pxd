cimport cython
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from cuferry._packing.plan.numbers cimport Number


cdef extern from "cuferry/_packing/cpython/attributes.h" namespace "cuferry":
    cdef struct Attribute:
        Py_ssize_t slot

    Attribute locate_attribute(PyTypeObject* cls, name)
    bint applies_to(const Attribute& attribute, PyObject* instance)


cpdef enum Kind:
    NUMBER, ARRAY, STRUCT, OPTIONAL, POINTER, OPAQUE


# How a pointer's length is known.
cpdef enum Extent:
    BY_ADDRESS  # a raw pointer with no entry in `lengths`
    SINGLE      # always one struct
    COUNTED     # by sibling fields
    SPAN        # by the size after it
    VECTOR      # by the size and capacity after it


cpdef enum Form:
    AS_ARRAY, AS_LIST, AS_STR, AS_BYTES


cdef struct Step:
    char operation  # or 'c' for a constant, 'f' for a field at `value` bytes from the pointer
    int64_t value
    Number number


@cython.final
cdef class Node:
    cdef readonly Kind kind
    cdef readonly object layout
    cdef readonly int64_t size
    cdef int alignment_bits
    cdef readonly Py_ssize_t index    # in Plan.nodes
    cdef readonly str refusal
    cdef readonly bint has_pointers
    cdef vector[int64_t] all_pointers  # their offsets, once they have been asked for
    cdef vector[vector[int64_t]] pointers_by_struct

    # Its place. The root and the elements that pointers lead to have no parent.
    cdef readonly Node parent
    cdef readonly int64_t offset
    cdef readonly str name            # of a member, as Python spells it
    cdef readonly str c_name
    cdef readonly str key             # "Struct.member"
    cdef readonly bint may_be_none    # a length field or a member of a union
    cdef readonly bint in_union
    cdef Py_ssize_t slot              # where the struct's own class keeps it, with __slots__
    cdef Attribute attribute          # where the class that was last uploaded keeps it

    # Numbers, and arrays that hold nothing else, are "dense".
    cdef Number number
    cdef readonly bint dense
    cdef readonly bint numeric        # a run of them comes back as one NumPy array
    cdef readonly tuple shape
    cdef int rank
    cdef readonly int64_t leaves
    cdef readonly object dtype
    cdef readonly dict enum_members

    cdef readonly Node element        # of an array, an optional or a pointer
    cdef readonly int64_t count
    cdef readonly Form form

    cdef readonly tuple members
    cdef readonly tuple counted       # the members whose extent is COUNTED
    cdef readonly object python_class
    cdef readonly bint is_tuple
    cdef readonly bint has_union
    cdef readonly int identity        # nonzero, and one per struct type, where identity matters
    cdef readonly bint referenced     # a pointer may lead to a single one of its type

    cdef readonly Extent extent
    cdef readonly Node counter        # the sibling that upload sets to the length
    cdef readonly bint allows_null
    cdef vector[Step] steps

    cdef const vector[int64_t]* pointers(self) except NULL
    cdef const vector[vector[int64_t]]* links(self) except NULL
    cdef int find_pointers(self) except -1
    cdef bint evaluate_length(self, const char* pointer, int64_t* out) noexcept nogil
