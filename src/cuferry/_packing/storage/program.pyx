"""Rows that are assembled from columns as they are sent, so no whole copy of them exists."""

cimport numpy as cnp
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from cuferry._packing.plan.numbers cimport (
    BOOL, I64, Number, code_of_dtype, convert, load_code, read_as, size_of,
)
from cuferry._packing.storage.places cimport EMPTY_POOL, is_place, offset_of, pool_of
from cuferry._packing.plan.node cimport NUMBER
from cuferry._host.tables cimport put_word

import numpy as np

from cuferry._packing.inputs.columns import BadRow
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import bad_length, bad_number, uncountable

cnp.import_array()

cdef enum:
    NUMBERS, POINTERS, SIZES, FILL_COUNTER, CHECK_LENGTH, CHUNKS

cdef enum:
    BLOCK_BYTES = 1 << 15  # of rows, which then stay in cache from one column to the next
    LENGTH_BATCH = 256


cdef inline int64_t interval_of(Integers bounds, int64_t count, int64_t value) noexcept nogil:
    """The last of `count` rising bounds that is at most `value`."""
    cdef int64_t middle, low = 0, high = count
    while high - low > 1:
        middle = (low + high) // 2
        if at(bounds, middle) <= value:
            low = middle
        else:
            high = middle
    return low


cdef int set_bounds(Operation* op, starts, stops) except -1:
    """With no `stops`, each row stops where the next starts."""
    op.starts = integers(starts)
    op.stops = op.starts if stops is None else integers(stops)
    if stops is None:
        op.stops.data += 8 if op.stops.wide else 4
    return 0


cdef class ColumnProgram:
    """Each `mask` is None for all rows, or flags the rows that the operation applies to."""

    def __cinit__(self, Node element, int64_t count, uint64_t place):
        self.element, self.count, self.total, self.place = element, count, count, place
        self.owners, self.chunks = [], []
        self.operations.reserve(4)

    cdef char* image_data(self) except NULL:
        if self.image is None:
            self.image = np.zeros(max(1, self.count * self.element.size), np.uint8)
        return self.image.data

    cdef Operation* add(self, int kind, Node node, int64_t offset, mask, owner) except NULL:
        cdef Operation operation
        memset(&operation, 0, sizeof(operation))
        operation.kind, operation.node, operation.offset = kind, <PyObject*>node, offset
        if mask is not None:
            mask = np.ascontiguousarray(mask, np.bool_)
            operation.mask = (<cnp.ndarray>mask).data
        self.owners.append((node, mask, owner))
        self.operations.push_back(operation)
        return &self.operations.back()

    cpdef add_numbers(self, Node leaf, int64_t offset, mask, cnp.ndarray column):
        """`column` has a row for each row, and a column for each number in a fixed array."""
        cdef Operation* op = self.add(NUMBERS, leaf, offset, mask, column)
        op.data, op.stride = column.data, column.strides[0]
        op.leaves, op.leaf_stride = column.shape[1], column.strides[1]
        op.code = read_as(code_of_dtype(column.dtype), &leaf.number)

    cpdef add_pointers(self, Node node, int64_t offset, mask, offsets, uint64_t base, uint64_t empty):
        """`base` is where the element lies that the first of the `offsets` names."""
        assert len(offsets) > self.count
        cdef Operation* op = self.add(POINTERS, node, offset, mask, offsets)
        set_bounds(op, offsets, None)
        op.base, op.empty = base, empty
        op.low, op.high = at(op.starts, 0), at(op.starts, self.count)

    cpdef add_sizes(self, Node node, int64_t offset, mask, starts, stops):
        """Writes each row's `stop - start` as a 64-bit word."""
        cdef Operation* op = self.add(SIZES, node, offset, mask, (starts, stops))
        set_bounds(op, starts, stops)

    cpdef add_length(self, Node node, int64_t offset, mask, starts, stops, bint fill):
        """Fills in or checks the length of a counted pointer. A length of -1 means null."""
        kind = FILL_COUNTER if fill else CHECK_LENGTH
        cdef Operation* op = self.add(kind, node, offset, mask, (starts, stops))
        set_bounds(op, starts, stops)

    def add_chunks(self, bounds):
        """A program for the rows between each two bounds, which adds to what this one writes."""
        chunks = tuple([
            ColumnProgram(self.element, stop - start, self.place + start * self.element.size)
            for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist())
        ])
        cdef Operation* op = self.add(CHUNKS, self.element, 0, None, (bounds, chunks))
        op.data, op.starts, op.high = <char*>PySequence_Fast_ITEMS(chunks), integers(bounds), len(chunks)
        for chunk in chunks:
            (<ColumnProgram>chunk).is_chunk = True
        self.chunks += chunks
        return list(chunks)

    def space_out(self, int64_t count, starts, lengths, slots):
        """Before any operation: there are now `count` rows, of which runs are taken, as in `Spaced`.

        Places still count rows, as if they lay back to back.
        """
        self.owners.append((starts, lengths, slots))
        self.starts, self.lengths, self.slots = integers(starts), integers(lengths), integers(slots)
        self.count, self.runs = count, len(starts)

    cdef void bind(self, const uint64_t* addresses, uint64_t empty) noexcept:
        """Turns places into addresses, given each pool's and that of all empty sequences."""
        cdef Operation* op
        cdef size_t i
        for i in range(self.operations.size()):
            op = &self.operations[i]
            if is_place(op.base):
                op.base = offset_of(op.base) + (
                    empty if pool_of(op.base) == EMPTY_POOL else addresses[pool_of(op.base)]
                )
            if is_place(op.empty):
                op.empty = empty
        for chunk in self.chunks:
            (<ColumnProgram>chunk).bind(addresses, empty)

    cdef bint run(self, int64_t first, int64_t count, char* out) noexcept nogil:
        if not self.runs:
            return self.build(first, count, out)
        cdef int64_t size = self.element.size
        cdef int64_t slot, low, high, row, index = interval_of(self.slots, self.runs, first)
        cdef const char* verbatim = verbatim_rows(self)
        memset(out, 0, count * size)
        while index < self.runs and at(self.slots, index) < first + count:
            slot = at(self.slots, index)
            low, high = max(slot, first), min(slot + at(self.lengths, index), first + count)
            row = at(self.starts, index) + low - slot
            index += 1
            if low >= high:
                continue
            if not 0 <= row <= self.count - (high - low):  # the caller's offsets have changed
                return False
            if verbatim:
                memcpy(out + (low - first) * size, verbatim + row * size, (high - low) * size)
            elif not self.build(row, high - low, out + (low - first) * size):
                return False
        return True

    cdef bint build(self, int64_t first, int64_t count, char* out) noexcept nogil:
        cdef int64_t size = self.element.size
        cdef int64_t rows
        while count:
            rows = count if count * size <= BLOCK_BYTES else max(1, BLOCK_BYTES // size)
            if self.image is not None:
                memcpy(out, self.image.data + first * size, rows * size)
            elif not self.runs:
                memset(out, 0, rows * size)
            if not self.apply_all(first, rows, out):
                return False
            first += rows
            count -= rows
            out += rows * size
        return True

    cdef bint apply_all(self, int64_t first, int64_t count, char* rows) noexcept nogil:
        cdef Operation* op
        cdef int64_t start, stop
        cdef size_t i
        for i in range(self.operations.size()):
            op, start = &self.operations[i], 0
            while start < count:
                stop = count
                if op.mask:
                    while start < count and not op.mask[first + start]:
                        start += 1
                    stop = start
                    while stop < count and op.mask[first + stop]:
                        stop += 1
                if self.apply(op, first + start, stop - start, rows + start * self.element.size) >= 0:
                    return False
                start = stop
        return True

    cdef int64_t apply(self, Operation* op, int64_t first, int64_t count, char* rows) noexcept nogil:
        """Returns -1, or the index of the number or row that fails."""
        cdef int64_t size = self.element.size
        cdef char* out = rows + op.offset
        if op.kind == NUMBERS:
            return write_numbers(op, first, count, out, size)
        if op.kind == POINTERS:
            return write_pointers(op[0], first, count, out, size)
        if op.kind == SIZES:
            return write_sizes(op[0], first, count, out, size)
        if op.kind == FILL_COUNTER:
            return write_counters(op, first, count, out, size)
        if op.kind == CHECK_LENGTH:
            return check_lengths(op, first, count, out, size)
        return apply_chunks(op, first, count, out, size)

    def find_bad_value(self):
        """Repeats the work on one thread, to raise a BadValue for the first value that fails."""
        cdef int64_t size = self.element.size, block = max(1, BLOCK_BYTES // size)
        cdef bytearray scratch = bytearray(block * size)
        cdef int64_t index, row = 0
        while row < self.total and self.run(row, min(block, self.total - row), scratch):
            row += block
        while row < self.total and self.run(row, 1, scratch):
            row += 1
        if row >= self.total:
            return
        if self.runs:
            index = interval_of(self.slots, self.runs, row)
            row += at(self.starts, index) - at(self.slots, index)
        if 0 <= row < self.count:
            self.explain(row, scratch)

    cdef int explain(self, int64_t row, char* scratch) except -1:
        """`scratch` holds the row, as far as it could be made."""
        cdef int64_t failed, index
        cdef Operation* op
        cdef Node node
        for i in range(self.operations.size()):
            op = &self.operations[i]
            failed = -1 if op.mask and not op.mask[row] else self.apply(op, row, 1, scratch)
            if failed < 0:
                continue
            if op.kind == CHUNKS:
                index = interval_of(op.starts, op.high, row)
                return (<ColumnProgram>(<PyObject**>op.data)[index]).explain(
                    row - at(op.starts, index), scratch
                )
            node, place = <Node>op.node, self.place + row * self.element.size + op.offset
            if op.kind == NUMBERS:
                value = load_code(op.data + row * op.stride + failed * op.leaf_stride, op.code)
                raise BadValue(bad_number(node, value), node, place + failed * node.size)
            start, stop = <object>at(op.starts, row), <object>at(op.stops, row)
            if op.kind == POINTERS:
                reason = BadRow(row, start, stop, op.low, op.high).reason
            elif op.kind == FILL_COUNTER:
                reason = uncountable(node, stop - start)
            else:
                reason = bad_length(node, node.stated_length(scratch + op.offset), stop - start)
            raise BadValue(reason, node, place)
        return 0


cdef const char* verbatim_rows(ColumnProgram program) noexcept nogil:
    """The rows, if they are numbers that need no conversion, as the bytes of text are."""
    if program.operations.size() != 1 or program.element.kind != NUMBER:
        return NULL
    cdef Operation* op = &program.operations[0]
    if op.kind != NUMBERS or op.mask or op.stride != program.element.size:
        return NULL
    return op.data if op.code == program.element.number.code != BOOL else <const char*>NULL


# These take the operation by value where a copy lets the compiler keep it in registers.

cdef int64_t write_pointers(
    Operation op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef int64_t i, start, stop, step = (<Node>op.node).element.size
    for i in range(count):
        start, stop = at(op.starts, first + i), at(op.stops, first + i)
        if not op.low <= start <= stop <= op.high:
            return i
        put_word(
            out + i * size,
            op.empty if op.empty and start == stop else op.base + (start - op.low) * step,
        )
    return -1


cdef int64_t write_sizes(
    Operation op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        put_word(out + i * size, at(op.stops, first + i) - at(op.starts, first + i))
    return -1


cdef int64_t write_counters(
    Operation* op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef int64_t[LENGTH_BATCH] lengths
    cdef int64_t i, batch, failed, done = 0
    cdef const Number* counter = &(<Node>op.node).counter.number
    out += (<Node>op.node).counter.offset - (<Node>op.node).offset
    while done < count:
        batch = min(<int64_t>LENGTH_BATCH, count - done)
        for i in range(batch):
            lengths[i] = max(0, at(op.stops, first + done + i) - at(op.starts, first + done + i))
        failed = convert(out + done * size, size, counter, <char*>lengths, 8, I64, batch)
        if failed >= 0:
            return done + failed
        done += batch
    return -1


cdef int64_t check_lengths(
    Operation* op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef int64_t i, length
    for i in range(count):
        length = at(op.stops, first + i) - at(op.starts, first + i)
        if not (<Node>op.node).has_length(out + i * size, length):
            return i
    return -1


cdef int64_t apply_chunks(
    Operation* op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef int64_t rows, done = 0, index = interval_of(op.starts, op.high, first)
    while done < count:
        rows = min(count - done, at(op.starts, index + 1) - first - done)
        if not (<ColumnProgram>(<PyObject**>op.data)[index]).apply_all(
            first + done - at(op.starts, index), rows, out + done * size
        ):
            return done
        done += rows
        index += 1
    return -1


cdef int64_t write_numbers(
    Operation* op, int64_t first, int64_t count, char* out, int64_t size
) noexcept nogil:
    cdef const Number* number = &(<Node>op.node).number
    cdef const char* data = op.data + first * op.stride
    cdef int64_t i, failed, width = size_of(number.code)
    # Whichever axis is longer goes in the inner loop.
    if op.leaves > count:
        for i in range(count):
            failed = convert(
                out + i * size, width, number, data + i * op.stride, op.leaf_stride, op.code, op.leaves
            )
            if failed >= 0:
                return i * op.leaves + failed
        return -1
    for i in range(op.leaves):
        failed = convert(
            out + i * width, size, number, data + i * op.leaf_stride, op.stride, op.code, count
        )
        if failed >= 0:
            return failed * op.leaves + i
    return -1
