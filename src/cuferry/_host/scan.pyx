"""Lets threads share a loop over a run of like values, whose length is not known beforehand.

One pass finds where the run ends and how much room each share of it needs. The caller makes the
room, and a second pass fills it. The caller holds the GIL, so no Python code runs during a pass.
"""

from libcpp.atomic cimport atomic

from cuferry._host.threads cimport in_shares


cdef struct Pass:
    Scan* scan
    Loop loop
    void* job
    atomic[int] length


cdef int measure(Scan* scan, Loop loop, void* job, int count) noexcept:
    # The first share comes first, so that many short runs do not call the threads for each.
    cdef int first = count if count < SHARED_FROM else <int>SHARE
    scan.totals, scan.count = Totals(0, 0), 0
    scan.length = loop(job, 0, first, &scan.totals)
    if scan.length < first or first == count:
        return scan.length
    cdef Pass shared
    cdef Totals own
    cdef int share
    shared.scan, shared.loop, shared.job = scan, loop, job
    shared.length.store(count)
    in_shares(count, SHARE, measure_share, &shared)
    scan.length, scan.count, scan.before[0] = shared.length.load(), count, Totals(0, 0)
    for share in range(1, (scan.length + SHARE - 1) // SHARE):
        own = scan.before[share]
        scan.before[share] = scan.totals
        scan.totals = Totals(scan.totals.count + own.count, scan.totals.total + own.total)
    return scan.length


cdef void measure_share(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Pass* shared = <Pass*>context
    cdef Totals totals = Totals(0, 0)
    cdef int end, length = shared.length.load()
    if not 0 < start < length:
        return
    end = shared.loop(shared.job, start, stop, &totals)
    shared.scan.before[start // SHARE] = totals
    while end < stop and end < length and not shared.length.compare_exchange_weak(length, end):
        pass


cdef void finish(Scan* scan, Loop loop, void* job) noexcept:
    cdef Totals none = Totals(0, 0)
    cdef Pass shared
    if not scan.count:
        loop(job, 0, scan.length, &none)
        return
    shared.scan, shared.loop, shared.job = scan, loop, job
    in_shares(scan.count, SHARE, finish_share, &shared)


cdef void finish_share(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Pass* shared = <Pass*>context
    cdef Totals before
    if start < shared.scan.length:
        before = shared.scan.before[start // SHARE]
        shared.loop(shared.job, start, min(stop, shared.scan.length), &before)
