from libc.stdint cimport int64_t

from cuferry._backends.launching cimport Grid


cdef class GridRules:
    cdef object loaded
    cdef str signature
    cdef int64_t max_threads, max_shared_bytes, multiprocessors
    cdef bint is_cooperative
    cdef dict occupancies

    cdef int explicit(self, blocks, threads, shared_bytes, Grid* out) except -1
    cdef int covering(self, extents, threads, shared_bytes, Grid* out) except -1
    cdef int read_block(self, threads, shared_bytes, str what, Grid* out) except -1
    cdef int read_extent(
        self, given, str what, int64_t least, const int64_t* limits, int64_t* out
    ) except -1
    cdef int64_t read_count(self, given, str what, int axis, int64_t least, int64_t most) except -1
    cdef int64_t resident_blocks(self, const Grid* grid) except -1
    cdef int check_cooperative(self, const Grid* grid) except -1
