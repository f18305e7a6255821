cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from cuferry._host.source cimport Source
from cuferry._packing.plan.node cimport Node
from cuferry._packing.storage.references cimport References


@cython.final
cdef class Image(Source):
    cdef readonly list pools          # in order of address
    cdef readonly int64_t arena_bytes, blank_bytes
    cdef References references
    cdef vector[PyObject*] sent
    cdef vector[int64_t] offsets      # by the pool's number
    cdef vector[uint64_t] addresses
    cdef int64_t empty_offset         # -1 if no pointer could need it
    cdef uint64_t start

    cdef int relocate(self, char* rows, int64_t count, Node element) except -1
    cdef bint relocate_pointer(self, char* at) noexcept nogil
