from libc.stdint cimport int64_t

ctypedef void (*Task)(void* context, int worker) noexcept nogil
ctypedef void (*Share)(void* context, int64_t start, int64_t stop) noexcept nogil

# The cores that the process may use, at most CUFERRY_THREADS, and few enough for a memory copy.
cdef int copy_workers() noexcept nogil

# Runs `task` on the caller and on up to `workers - 1` other threads, possibly none. Each call of
# `task` must therefore claim work until none is left.
cdef void run_parallel(int workers, Task task, void* context) noexcept nogil

# Calls `work` for each `share` of a range. A thread gets the same part of a range each time, unless
# it is late, so what it wrote in one pass is in its cache for the next.
cdef void in_shares(int64_t count, int64_t share, Share work, void* context) noexcept nogil
