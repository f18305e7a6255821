from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector


cdef class Library:
    cdef str module, array_class

    cdef object current_queue(self, backend)
    cdef object partner(self, backend)
    cdef dict partners  # by back end


cdef class Pattern:
    cdef readonly object partner
    cdef int gpu
    cdef vector[int64_t] inner
    cdef int64_t alignment
    cdef bint needs_one

    cdef object match(self, value, uint64_t* words)
    cdef bint fits(self, uint64_t address, int64_t count, uint64_t* words) noexcept


cpdef object capturing_queue(backend)
