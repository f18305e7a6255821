"""Reads the rows of a download column by column, with no Python object for each row."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.map cimport map

from cuferry._packing.reading.adjacent cimport Adjacent, adjacent_rows, fits, get_offset, put_offset
from cuferry._packing.plan.numbers cimport Number, code_of_dtype, convert, load_integer, size_of
from cuferry._packing.plan.node cimport NUMBER, Node
from cuferry._packing.reading.reader cimport Reader, Target, Window
from cuferry._host.tables cimport get_word
from cuferry._host.threads cimport in_shares

import numpy as np

cnp.import_array()

cdef enum:
    COPIED_SHARE = 1 << 14  # numbers
    FETCH_COST = 1 << 16  # bytes that cross the bus in the time that a transfer takes to start


# Of the elements that lie in one area.
cdef struct Bounds:
    uint64_t start, stop
    uint64_t worth  # the bytes that cost as much to fetch at once as these do piece by piece


cdef struct Copy:
    char* out
    const char* source
    int64_t stride
    Number number


def copy_numbers(cnp.ndarray out, cnp.ndarray column):
    """From one member of each row to a contiguous array of the same type, on all cores."""
    cdef Copy job = Copy(
        out.data, column.data, column.strides[0], Number(code_of_dtype(out.descr), 0, 0, False)
    )
    in_shares(len(out), COPIED_SHARE, copy_share, &job)


cdef void copy_share(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Copy* job = <Copy*>context
    cdef int size = size_of(job.number.code)
    convert(
        job.out + start * size, size, &job.number, job.source + start * job.stride, job.stride,
        job.number.code, stop - start,
    )


def bit_field(Node node, cnp.ndarray rows):
    """The bits of each of `rows`, which start at the member's first byte, as 64-bit integers."""
    cdef cnp.ndarray values = np.zeros(len(rows), np.int64)
    cdef int64_t i
    for i in range(len(rows)):
        load_integer(rows.data + i * rows.strides[0], &node.number, <int64_t*>values.data + i)
    return values


@cython.final
cdef class Targets:
    """What a column of pointers leads to. Each is checked, since kernels may have written anything.

    The `place` of a BadValue is the number of the row.
    """

    cdef Reader reader
    cdef Node node
    cdef cnp.ndarray rows
    cdef map[Py_ssize_t, Bounds] bounds  # by area
    cdef int64_t pieces  # runs of rows that lie back to back
    cdef readonly cnp.ndarray offsets  # of 32 bits if those suffice
    cdef readonly object valid  # a flag for each row, or None if no pointer is null
    cdef readonly bint has_singles, has_sequences  # the latter other than text

    def __init__(self, Reader reader, Node node, cnp.ndarray rows, mask, allocate):
        """`rows` start at the pointers. Those outside `mask`, if there is one, count as empty."""
        self.reader, self.node, self.rows = reader, node, rows
        cdef const char* flags = NULL
        if mask is not None:
            mask = np.ascontiguousarray(mask, np.bool_)
            flags = (<cnp.ndarray>mask).data
        for dtype in (np.int32, np.int64):
            self.offsets = allocate(len(rows) + 1, dtype)
            if self.scan(flags):
                break
        reader.raise_overflow()

    cdef bint scan(self, const char* mask) except -1:
        """False if the offsets are too narrow."""
        cdef int64_t length, row = 0, total = 0, size = self.node.element.size
        cdef int64_t count = len(self.rows), stride = self.rows.strides[0]
        cdef Py_ssize_t area = -1, found
        cdef uint64_t address, end = 0, limit = 0  # of the last row, and of the area that it is in
        cdef const char* data = self.rows.data
        cdef char* offsets = self.offsets.data
        cdef bint wide = cnp.PyArray_ITEMSIZE(self.offsets) == 8
        cdef bint starts_anywhere = self.node.element.kind == NUMBER
        cdef Bounds* span = NULL
        self.bounds.clear()
        self.pieces = 0
        put_offset(offsets, wide, 0, 0)
        while row < count:
            address = get_word(data + row * stride)
            if mask and not mask[row]:
                length = 0
            # A row that follows the last in its area, and fits, needs no other check.
            elif not (
                (address == end or starts_anywhere and address > end)
                and fits(self.node, data + row * stride, limit, &length)
            ):
                length = self.follow(row, &found)
                if length and found != area:
                    if not self.bounds.count(found):
                        self.bounds[found] = Bounds(<uint64_t>-1, 0, 0)
                    area, span, end = found, &self.bounds[found], 0
                    limit = self.reader.plain_limit(self.node, area)
            row += 1
            put_offset(offsets, wide, row, total + length)
            if not length:
                continue
            if address != end:
                self.pieces += 1
                span.start, span.worth = min(span.start, address), span.worth + FETCH_COST
            elif not mask and (wide or total + (limit - address) // size <= INT32_MAX):
                row += adjacent_rows(count - row, Adjacent(
                    <PyObject*>self.node, data + row * stride, stride, address + length * size, limit,
                    total + length, offsets + (row + 1) * (8 if wide else 4), wide,
                ))
                length = get_offset(offsets, wide, row) - total
            total, end = total + length, address + length * size
            span.stop, span.worth = max(span.stop, end), span.worth + length * size
            if total > INT32_MAX and not wide:
                return False
        return True

    cdef int64_t follow(self, int64_t row, Py_ssize_t* area) except -1:
        """The length of one row, with every check."""
        cdef Target target
        if not self.reader.follow(self.node, self.rows.data + row * self.rows.strides[0], row, &target):
            if self.valid is None:
                self.valid = np.ones(len(self.rows), np.bool_)
            (<cnp.ndarray>self.valid).data[row] = False
            return 0
        if target.count or self.node.element.kind != NUMBER:
            self.has_singles |= target.single
            self.has_sequences |= not (target.single or target.text)
        area[0] = target.area
        return target.count

    def ranges(self):
        """The start and stop in device memory of each row that is not empty."""
        nbytes = np.diff(self.offsets).astype(np.int64) * self.node.element.size
        starts = self.rows[:, :8].view(np.int64)[:, 0]
        return np.stack([starts, starts + nbytes], 1)[nbytes > 0]

    def fetch(self, allocate):
        """The bytes of all the elements, back to back."""
        cdef Bounds span
        cdef Py_ssize_t area
        for entry in self.bounds:
            area, span = entry.first, entry.second
            if span.worth and self.pieces == 1:
                return self.reader.fetch(span.start, span.stop - span.start)
            if span.worth and span.stop - span.start <= span.worth:
                self.reader.window(area, span.start, span.stop - span.start)
        return self.gather(allocate(int(self.offsets[-1]) * self.node.element.size, np.uint8))

    cdef cnp.ndarray gather(self, cnp.ndarray result):
        cdef Window window = Window(0, 0, NULL, NULL)
        cdef int64_t row, stop, done = 0, size = self.node.element.size
        cdef uint64_t address, nbytes
        cdef bint wide = cnp.PyArray_ITEMSIZE(self.offsets) == 8
        for row in range(len(self.rows)):
            stop = size * get_offset(self.offsets.data, wide, row + 1)
            address, nbytes = get_word(self.rows.data + row * self.rows.strides[0]), stop - done
            if not nbytes:
                continue
            if address < window.start or address + nbytes > window.stop:
                window = self.reader.window(self.reader.area_at(address), address, nbytes)[0]
            memcpy(result.data + done, window.data + (address - window.start), nbytes)
            done = stop
        return result
