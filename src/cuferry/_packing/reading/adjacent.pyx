"""Checks rows whose elements lie back to back, as they do after an upload, on all cores."""

from cuferry._host.scan cimport LONGEST_SCAN, Scan, Totals, measure


cdef struct Job:
    Adjacent rows
    int64_t first


cdef int64_t adjacent_rows(int64_t count, Adjacent rows) noexcept:
    cdef Scan scan
    cdef Job job = Job(rows, 0)
    cdef int run = LONGEST_SCAN
    while run == LONGEST_SCAN and job.first < count:
        run = measure(&scan, check_rows, &job, min(count - job.first, <int64_t>LONGEST_SCAN))
        job.first += run
    return job.first


cdef int check_rows(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef Adjacent rows = (<Job*>context).rows
    cdef int64_t length, first = (<Job*>context).first, size = (<Node>rows.node).element.size
    cdef const char* at = rows.rows + (first + start) * rows.stride
    cdef uint64_t end = rows.end
    cdef int i
    # The row before is taken on trust: if it is out of place, the run ends there.
    if first + start:
        if not fits(<Node>rows.node, at - rows.stride, rows.limit, &length):
            return start
        end = get_word(at - rows.stride) + length * size
    cdef int64_t total = rows.total + (end - rows.end) // size
    for i in range(start, stop):
        if get_word(at) != end or not fits(<Node>rows.node, at, rows.limit, &length):
            return i
        end, total, at = end + length * size, total + length, at + rows.stride
        put_offset(rows.offsets, rows.wide, first + i, total)
    return stop
