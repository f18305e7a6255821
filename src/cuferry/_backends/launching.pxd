# How compiled code launches a compiled kernel, with no Python objects for the grid or parameters.

from libc.stdint cimport int64_t


cdef struct Grid:
    int64_t blocks[3]
    int64_t threads[3]
    int64_t shared_bytes

# A `LoadedKernel` may offer one as its `native_launch`, in a capsule of that name.
ctypedef int (*NativeLaunch)(object kernel, const Grid*, object queue, char* parameters) except -1
