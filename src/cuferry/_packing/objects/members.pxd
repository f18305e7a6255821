cimport cython
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from cuferry._packing.cpython.batch cimport Batch, Value
from cuferry._packing.plan.node cimport Node


# A batch of values for one struct, and where they go.
cdef struct Structs:
    Value* values
    int count
    uint64_t place
    int64_t stride
    int64_t unused_keys  # of the mappings among them


@cython.final
cdef class MemberReader:
    cdef bint is_inferred
    cdef list duck_types
    cdef set checked  # pairs of such a place in `duck_types` and a class
    cdef vector[int] read_by_name  # for each member, since it was last located

    cdef int begin(self, Node node, Structs* structs) except -1
    cdef int gather(self, Node member, Structs* structs, Batch items) except -1
    cdef int read_slowly(self, Node member, Structs* structs, int index, Value* out) except -1
    cdef int end(self, Node node, Structs* structs) except -1
