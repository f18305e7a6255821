from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.map cimport map
from libcpp.vector cimport vector

from cuferry._packing.plan.node cimport Node


# A host copy of part of a region.
cdef struct Window:
    uint64_t start, stop
    char* data
    PyObject* owner


cdef struct Area:
    uint64_t start, stop
    int64_t element_size
    bint text
    bint has_capacities      # its sequences are the capacities of counted pointers
    Window last
    int64_t fetches, read_ahead
    PyObject* fitting  # the last struct node that was seen to be this area's element


cdef struct Sequence:
    uint64_t address
    int64_t nbytes


# What a pointer leads to.
cdef struct Target:
    uint64_t address
    int64_t count
    Py_ssize_t area  # -1 if there are no elements
    bint single      # one struct rather than a sequence
    bint text
    PyObject* element  # its node, which may be that of a derived class


cdef class Reader:
    cdef readonly object contents
    cdef readonly set hints
    cdef object fetch, overflow
    cdef str column
    cdef object in_heap
    cdef vector[Area] areas
    cdef vector[map[uint64_t, Window]] windows
    cdef vector[Py_ssize_t] fetched  # the areas that have windows
    cdef object sequence_table
    cdef const Sequence* sequences
    cdef Py_ssize_t sequence_count
    cdef Py_ssize_t last_area, last_sequence
    cdef list buffers
    cdef dict struct_offsets, classes

    cdef Py_ssize_t area_at(self, uint64_t address) noexcept
    cdef Py_ssize_t sequence_at(self, uint64_t address) noexcept
    cdef int follow(self, Node node, const char* at, uint64_t place, Target* target) except -1
    cdef bint find_class(self, Node node, uint64_t place, Target* target) except -1
    cdef int note_overflow(self, Node node, uint64_t place, uint64_t wanted, uint64_t room) except -1
    cpdef int raise_overflow(self) except -1
    cdef int limit_to_capacity(self, Node node, uint64_t place, Target* target) except -1
    cdef uint64_t plain_limit(self, Node node, Py_ssize_t area) noexcept
    cdef int measure(self, Node node, uint64_t place, Target* target) except -1
    cdef bint is_boundary(self, Node element, Py_ssize_t area, uint64_t address) except -1
    cdef Window* window(self, Py_ssize_t area, uint64_t address, int64_t nbytes) except NULL
