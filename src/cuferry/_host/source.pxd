from libc.stdint cimport int64_t


cpdef list guards(array)


cdef class Source:
    cdef readonly int64_t nbytes
    # `fill` reads arrays that other Python threads could resize, so its caller keeps the GIL.
    cdef public bint needs_gil

    # Writes bytes [start, stop) to `out`. Any range, from several threads at once. False means that
    # a value does not fit: stop, and call raise_failure() with the GIL.
    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil


cdef class HostBytes(Source):
    cdef const char* data
    cdef object owner


cdef class Slice(Source):
    cdef Source whole
    cdef int64_t start
