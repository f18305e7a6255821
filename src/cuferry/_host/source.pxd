from libc.stdint cimport int64_t
from libcpp.vector cimport vector


# Bytes `start` to `stop` of a source, which already lie in host memory as they are.
cdef struct HostRange:
    int64_t start, stop
    const char* host


cpdef list guards(array)


cdef class Source:
    cdef readonly int64_t nbytes
    # `fill` reads arrays that other Python threads could resize, so its caller keeps the GIL.
    cdef public bint needs_gil

    # Writes bytes [start, stop) to `out`. Any range, from several threads at once. False means that
    # a value does not fit: stop, and call raise_failure() with the GIL.
    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil

    # Adds its ranges of `shortest` bytes or more, in order, with `offset` added to their bounds.
    cdef int list_ranges(self, int64_t offset, int64_t shortest, vector[HostRange]& found) except -1


cdef class HostBytes(Source):
    cdef const char* data
    cdef object owner
