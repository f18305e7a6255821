"""The one pool of threads that all transfers share."""

from libcpp.atomic cimport atomic


cdef extern from "thread_pool.h" namespace "cuferry" nogil:
    cdef cppclass ThreadPool:
        @staticmethod
        ThreadPool& instance()
        void run(int workers, Task task, void* context)

    int usable_cores()

cdef enum:
    MOST_COPY_WORKERS = 14  # measured on 16 cores, where more only contend for the memory bus


# The shares that one thread starts on.
cdef struct Stretch:
    atomic[int64_t] next
    int64_t end
    char padding[112]  # so that threads claim shares in cache lines of their own


cdef struct Sharing:
    int64_t count, share
    Share work
    void* context
    int workers
    Stretch* stretches


cdef int copy_workers() noexcept nogil:
    return min(usable_cores(), MOST_COPY_WORKERS)


cdef void run_parallel(int workers, Task task, void* context) noexcept nogil:
    ThreadPool.instance().run(workers, task, context)


cdef void in_shares(int64_t count, int64_t share, Share work, void* context) noexcept nogil:
    if count <= share:
        work(context, 0, count)
        return
    cdef Stretch[MOST_COPY_WORKERS] stretches
    cdef int64_t shares = (count + share - 1) // share
    cdef int seat, workers = min(copy_workers(), shares)
    for seat in range(workers):
        stretches[seat].next.store(shares * seat // workers * share)
        stretches[seat].end = shares * (seat + 1) // workers * share
    cdef Sharing sharing = Sharing(count, share, work, context, workers, &stretches[0])
    run_parallel(workers, claim_shares, &sharing)


cdef void claim_shares(void* context, int seat) noexcept nogil:
    cdef Sharing sharing = (<Sharing*>context)[0]
    cdef Stretch* stretch
    cdef int64_t start
    cdef int other
    for other in range(seat, seat + sharing.workers):
        stretch = sharing.stretches + other % sharing.workers
        while stretch.next.load() < stretch.end:
            start = stretch.next.fetch_add(sharing.share)
            if start < stretch.end:
                sharing.work(sharing.context, start, min(start + sharing.share, sharing.count))
