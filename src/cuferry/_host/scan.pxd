from libc.stdint cimport int64_t


cdef enum:
    SHARE = 1024         # values that a thread claims
    SHARED_FROM = 4096   # fewer are done before other threads have joined in
    MOST_SHARES = 64
    LONGEST_SCAN = SHARE * MOST_SHARES


cdef struct Totals:
    int64_t count, total


# Works on values from `start`, and returns the index of the first that is not of its kind, or `stop`.
ctypedef int (*Loop)(void* job, int start, int stop, Totals* totals) noexcept nogil


cdef struct Scan:
    int length    # of the run
    Totals totals   # of the run
    int count     # of the values that threads shared, if they did
    Totals[MOST_SHARES] before


# Returns the length of the run at the start of `count` values, which are at most LONGEST_SCAN.
# The loop may also be called for values beyond the run.
cdef int measure(Scan* scan, Loop loop, void* job, int count) noexcept

# A second pass over the run. Each call of the loop starts with the totals of all values before it.
cdef void finish(Scan* scan, Loop loop, void* job) noexcept
