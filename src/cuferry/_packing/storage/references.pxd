cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from cuferry._packing.cpython.batch cimport Column
from cuferry._packing.plan.node cimport Node
from cuferry._host.tables cimport IdentityMap, Table


cdef enum State:
    WAITING      # referred to, and not yet looked up; during that, `place` is its turn
    ALIAS        # the same object as the entry that `place` names
    STANDALONE   # stored only because it is referred to
    EMBEDDED     # stored by value
    REPEATED     # stored by value more than once


cdef struct Entry:
    PyObject* object
    uint64_t place
    uint64_t owner   # the place of the pointer that first led here
    uint32_t node    # the index of the struct's node
    uint32_t state


cdef inline uint64_t position(PyObject* value) noexcept nogil:
    return <uint64_t>value // sizeof(PyObject)


@cython.final
cdef class References:
    cdef Table[Entry] entries
    cdef IdentityMap identities
    cdef unordered_map[uint64_t, uint64_t] moves  # from a standalone struct's place
    cdef vector[int64_t] moved_sizes              # of those structs, by pool
    cdef vector[int64_t] adjustments  # by entry, how far into its object a pointer to a base leads
    cdef list pools

    cdef Entry* add_entries(self, int64_t count) except NULL
    cdef uint64_t refer(self, value, Node node, uint64_t owner, int64_t offset=*) except 0
    cdef int refer_all(self, Column column, Node pointer, uint64_t shift) except -1
    cdef uint64_t embed(self, value, Node node, uint64_t place) except? 1
    cdef uint64_t place_of(self, int64_t number) noexcept nogil
