from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector


cdef class CurrentStream:
    cdef object backend, default_queue, gpu

    cdef object queue(self)


cdef class CurrentStreams:
    cdef CurrentStream torch, cupy

    cdef object side_queue(self, bint capturing)


cdef class Pattern:
    cdef readonly object partner
    cdef int gpu
    cdef vector[int64_t] inner
    cdef int64_t alignment
    cdef bint needs_one

    cdef object match(self, value, uint64_t* words)
    cdef bint fits(self, uint64_t address, int64_t count, uint64_t* words) noexcept


cdef CurrentStreams streams_of(backend)
cpdef object capturing_queue(backend)
