"""Lets threads share a loop over a run of like values, whose length is not known beforehand.

One pass finds where the run ends and how much room each share of it needs. The caller makes the
room, and a second pass fills it. The caller holds the GIL, so no Python code runs during a pass.
"""

from libcpp.atomic cimport atomic

from cuferry._packing.threads cimport in_shares


cdef struct Pass:
    Sweep* sweep
    Loop loop
    void* job
    atomic[int] length


cdef int measure(Sweep* sweep, Loop loop, void* job, int count) noexcept:
    # The first share comes first, so that many short runs do not call the threads for each.
    cdef int first = count if count < SHARED_FROM else <int>SHARE
    sweep.tally, sweep.count = Tally(0, 0), 0
    sweep.length = loop(job, 0, first, &sweep.tally)
    if sweep.length < first or first == count:
        return sweep.length
    cdef Pass shared
    cdef Tally own
    cdef int share
    shared.sweep, shared.loop, shared.job = sweep, loop, job
    shared.length.store(count)
    in_shares(count, SHARE, measure_share, &shared)
    sweep.length, sweep.count, sweep.before[0] = shared.length.load(), count, Tally(0, 0)
    for share in range(1, (sweep.length + SHARE - 1) // SHARE):
        own = sweep.before[share]
        sweep.before[share] = sweep.tally
        sweep.tally = Tally(sweep.tally.count + own.count, sweep.tally.total + own.total)
    return sweep.length


cdef void measure_share(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Pass* shared = <Pass*>context
    cdef Tally tally = Tally(0, 0)
    cdef int end, length = shared.length.load()
    if not 0 < start < length:
        return
    end = shared.loop(shared.job, start, stop, &tally)
    shared.sweep.before[start // SHARE] = tally
    while end < stop and end < length and not shared.length.compare_exchange_weak(length, end):
        pass


cdef void finish(Sweep* sweep, Loop loop, void* job) noexcept:
    cdef Tally none = Tally(0, 0)
    cdef Pass shared
    if not sweep.count:
        loop(job, 0, sweep.length, &none)
        return
    shared.sweep, shared.loop, shared.job = sweep, loop, job
    in_shares(sweep.count, SHARE, finish_share, &shared)


cdef void finish_share(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Pass* shared = <Pass*>context
    cdef Tally before
    if start < shared.sweep.length:
        before = shared.sweep.before[start // SHARE]
        shared.loop(shared.job, start, min(stop, shared.sweep.length), &before)
