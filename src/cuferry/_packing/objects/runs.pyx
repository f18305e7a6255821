"""The walk's loops. The commonest values come in runs of one kind, which threads can share.

Each function deals with the run at the start of a column, and returns its length, which may be 0.
"""

from cpython.ref cimport PyObject
from libcpp.atomic cimport atomic

from cuferry._packing.cpython.batch cimport NO_LENGTH
from cuferry._packing.plan.numbers cimport F64, I64, Number, convert, store_run
from cuferry._packing.storage.places cimport offset_of
from cuferry._packing.plan.arrays cimport is_plain_number
from cuferry._packing.storage.pool cimport Segment
from cuferry._host.scan cimport Totals, finish, measure
from cuferry._host.tables cimport get_word, import_pages, prefetch

import_pages()

cdef extern from "Python.h" nogil:
    PyObject** items_of "PySequence_Fast_ITEMS"(PyObject* sequence)
    Py_ssize_t size_of "Py_SIZE"(PyObject* sequence)

cdef enum:
    LOOK_AHEAD = 8
    LONGEST_IN_RUN = 1 << 30  # so that the elements of a batch cannot overflow


cdef struct Job:
    Column column
    PyObject* node


# Values of one type.

cdef struct TypeRun:
    Value* values
    int64_t spare


cdef inline bint has_length(const Value* value) noexcept nogil:
    return 0 <= value.summary < LONGEST_IN_RUN


cdef int alike(Scan* scan, Value* values, int count, int64_t spare) noexcept:
    """Of one type, all with a length or all without.

    The totals are their elements, with `spare` more for each, and the count of those that have any.
    """
    cdef TypeRun job = TypeRun(values, spare)
    return measure(scan, total_alike, &job, count)


cdef int total_alike(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef TypeRun job = (<TypeRun*>context)[0]
    cdef PyObject* kind = job.values.type
    cdef bint measured = has_length(job.values)
    cdef int64_t length, count = 0, total = 0
    while (
        start < stop and job.values[start].type == kind and has_length(job.values + start) == measured
    ):
        length = job.values[start].summary + job.spare if measured else 0
        count, total, start = count + (length != 0), total + length, start + 1
    totals[0] = Totals(count, total)
    return start


# Members that are all given, or all left out.

cdef int alike_in_presence(Node member, Column column) noexcept:
    """It sets their lengths to 0 or to NO_LENGTH."""
    cdef Scan scan
    cdef Job job = Job(column, <PyObject*>member)
    return measure(&scan, note_presence, &job, column.count)


cdef int note_presence(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef Column column = (<Job*>context).column
    cdef bint may_be_none = (<Node>(<Job*>context).node).may_be_none
    cdef bint left_out = is_left_out(column.values, may_be_none)
    while start < stop and is_left_out(column.values + start, may_be_none) == left_out:
        if column.lengths:
            column.lengths[start] = NO_LENGTH * left_out
        start += 1
    return start


# Numbers.

cdef int write_numbers(Node node, Column column) noexcept:
    """Those that their summaries hold, as long as they survive."""
    cdef Scan scan
    cdef Job job = Job(column, <PyObject*>node)
    if column.values.type == NONE_TYPE:
        return 0
    return measure(&scan, convert_summaries, &job, column.count)


cdef int convert_summaries(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef Column column = (<Job*>context).column
    cdef PyObject* kind = column.values.type
    cdef int end = start
    while end < stop and column.values[end].type == kind and not column.values[end].object:
        end += 1
    cdef int64_t failed = convert(
        column.out + start * column.stride, column.stride, &(<Node>(<Job*>context).node).number,
        <char*>&column.values[start].summary, sizeof(Value),
        F64 if kind == <PyObject*>float else I64, end - start,
    )
    return end if failed < 0 else start + failed


# Pointers to sequences.

cdef struct Sequences:
    Column column
    Target target
    int64_t spare, start
    Segment* segments     # for arrays and text
    const Number* number  # for lists of numbers, with the image that they go to
    char* image
    atomic[int]* any_waiting


cdef int write_sequences(
    Node node, Pool pool, Column column, Worklist worklist, uint64_t shift
) except -1:
    """Arrays and text are copied only in the transfer, text with a NUL to spare.

    Lists of plain numbers are stored at once, and other lists wait for their turn.
    """
    if not has_length(column.values):
        return 0
    cdef Scan scan
    cdef int64_t offset = 0, start, spare = column.values.type == <PyObject*>str
    cdef int i, run = alike(&scan, column.values, column.count, spare)
    cdef atomic[int] any_waiting
    any_waiting.store(False)
    cdef Sequences job = Sequences(
        column, target_in(pool, node, scan.totals.count), spare, pool.nbytes, NULL, NULL, NULL,
        &any_waiting,
    )
    if column.values.type != <PyObject*>list:
        job.segments = pool.add_objects(scan.totals.count, scan.totals.total)
        pool.needs_gil |= not spare
    else:
        offset = pool.add_image(scan.totals.total)
        if is_plain_number(pool.element):
            pool.image.grow_to(pool.image_size)
            job.number, job.image = &pool.element.number, pool.image.data() + offset
    finish(&scan, place_sequences, &job)
    for i in range(run if any_waiting.load() else 0):
        if column.values[i].summary:
            start = offset_of(get_word(column.out + i * column.stride))
            worklist.adopt(
                pool, column.values[i].object, start, column.values[i].summary,
                offset + start - job.start, <uint64_t>column.out + i * column.stride + shift,
            )
            column.values[i].object = NULL
    return run


cdef int place_sequences(void* context, int first, int last, Totals* before) noexcept nogil:
    """It takes the references of arrays and text, and zeroes the summary of a list that it stored."""
    cdef Sequences job = (<Sequences*>context)[0]
    cdef Value* values = job.column.values
    cdef int64_t count, stop, start = job.start + before.total * job.target.size
    cdef int64_t segment = before.count
    cdef bint is_waiting = False
    cdef int i
    if job.target.is_recorded:
        job.target.records += 3 * before.count
    for i in range(first, last):
        count = values[i].summary
        stop = start + (count + job.spare) * job.target.size
        point_to(&job.target, start, stop, count, count, job.column.out + i * job.column.stride)
        if job.column.lengths:
            job.column.lengths[i] = count
        if job.number and i + LOOK_AHEAD < last:
            prefetch(items_of(values[i + LOOK_AHEAD].object))
        if job.segments and stop > start:
            job.segments[segment] = Segment(stop, <size_t>values[i].object)
            values[i].object = NULL
            segment += 1
        elif count and job.number and size_of(values[i].object) == count == store_run(
            items_of(values[i].object), count, job.number, job.image + start - job.start,
            job.target.size,
        ):
            values[i].summary = 0
        elif count:
            is_waiting = True
        start = stop
    if is_waiting:
        job.any_waiting.store(True)
    return last


# Length fields. Here the column is of structs, with the lengths of one pointer in them.

cdef struct Counters:
    Column column
    PyObject* node
    int64_t* counted


cdef int write_counters(Node pointer, Column column, int64_t* counted, int* skipped) noexcept:
    """Fills in those that `counted` says were left out, as long as they can hold the length."""
    cdef Scan scan
    cdef Counters job = Counters(column, <PyObject*>pointer.counter, counted)
    measure(&scan, fill_counters, &job, column.count)
    skipped[0] += scan.totals.count
    return scan.length


cdef int fill_counters(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef Counters job = (<Counters*>context)[0]
    cdef int64_t* lengths = job.column.lengths
    cdef int64_t failed
    cdef int i
    for i in range(start, stop + 1):
        if i < stop and lengths[i] >= 0 and job.counted[i] == NO_LENGTH:
            job.counted[i] = lengths[i]
            continue
        if start < i:
            failed = convert(
                job.column.out + start * job.column.stride + (<Node>job.node).offset,
                job.column.stride, &(<Node>job.node).number, <char*>(lengths + start), 8, I64,
                i - start,
            )
            if failed >= 0:
                return start + failed
        start, totals.count = i + 1, totals.count + (i < stop)
    return stop


cdef int right_lengths(Node pointer, Column column) noexcept:
    cdef Scan scan
    cdef Job job = Job(column, <PyObject*>pointer)
    return measure(&scan, check_lengths, &job, column.count)


cdef int check_lengths(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef Column column = (<Job*>context).column
    cdef PyObject* pointer = (<Job*>context).node
    cdef const char* at = column.out + (<Node>pointer).offset
    cdef int i
    for i in range(start, stop):
        if not (<Node>pointer).has_length(at + i * column.stride, column.lengths[i]):
            return i
    return stop
