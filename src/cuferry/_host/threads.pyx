"""The one pool of threads that packing and both back ends share."""

from libcpp.atomic cimport atomic


cdef extern from "cuferry/include/cuferry/internal/thread_pool.h" namespace "cuferry" nogil:
    void run_on_own_pool(int workers, Task task, void* context)
    int usable_cores()
    enum:
        MOST_COPY_WORKERS "cuferry::kMostCopyWorkers"


# The shares that one thread starts on.
cdef struct Range:
    atomic[int64_t] next
    int64_t end
    char padding[112]  # so that threads claim shares in cache lines of their own


cdef struct Sharing:
    int64_t count, share
    Share work
    void* context
    int workers
    Range* ranges


cdef int copy_workers() noexcept nogil:
    return min(usable_cores(), MOST_COPY_WORKERS)


cdef void run_parallel(int workers, Task task, void* context) noexcept nogil:
    run_on_own_pool(workers, task, context)


cdef void in_shares(int64_t count, int64_t share, Share work, void* context) noexcept nogil:
    if count <= share:
        work(context, 0, count)
        return
    cdef Range[MOST_COPY_WORKERS] ranges
    cdef int64_t shares = (count + share - 1) // share
    cdef int worker, workers = min(copy_workers(), shares)
    for worker in range(workers):
        ranges[worker].next.store(shares * worker // workers * share)
        ranges[worker].end = shares * (worker + 1) // workers * share
    cdef Sharing sharing = Sharing(count, share, work, context, workers, &ranges[0])
    run_parallel(workers, claim_shares, &sharing)


cdef void claim_shares(void* context, int worker) noexcept nogil:
    cdef Sharing sharing = (<Sharing*>context)[0]
    cdef Range* own
    cdef int64_t start
    cdef int other
    for other in range(worker, worker + sharing.workers):
        own = sharing.ranges + other % sharing.workers
        while own.next.load() < own.end:
            start = own.next.fetch_add(sharing.share)
            if start < own.end:
                sharing.work(sharing.context, start, min(start + sharing.share, sharing.count))
