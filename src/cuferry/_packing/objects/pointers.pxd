from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from cuferry._packing.cpython.batch cimport Column
from cuferry._packing.plan.node cimport Node
from cuferry._packing.storage.pool cimport Pool
from cuferry._packing.storage.references cimport References
from cuferry._packing.objects.worklist cimport Worklist


# What one walk knows of one node.
cdef struct NodeState:
    PyObject* pool
    PyObject* text_pool
    PyObject* standalone_pool
    bint given_struct, given_sequence
    bint has_capacity            # it, or a member of it, has a capacity
    const int64_t* capacities
    int64_t capacity_stride, capacities_left


cdef class PointerPacker:
    cdef readonly list pools
    cdef readonly References references
    cdef Worklist worklist
    cdef list nodes, keep_alive
    cdef object classifier
    cdef set recorded
    cdef vector[NodeState] state
    cdef bint is_order_fixed  # capacities are listed in it, so it must not depend on the threads
    cdef uint64_t shift  # from the image being written to its places

    cdef PyObject* new_pool(self, Node element, str label, bint text, bint records) except NULL
    cpdef Pool pool_for(self, Node node, bint text=*)
    cdef object bad_value(self, reason, Node node, const char* at)
    cdef object to_storage(self, Node node, value, const char* at)
    cdef int64_t next_capacity(self, Node node) except -1
    cpdef int64_t append(self, Pool pool, sequence, uint64_t owner) except -1
    cdef int pack_pointers(self, Node node, Column column) except -1
    cdef int64_t pack_pointer(self, Node node, value, char* out) except -2
    cdef int64_t pack_sequence(self, Node node, sequence, char* out) except -2
