"""A pool: all the elements of one variable-length member, produced range by range."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from cuferry._host.source cimport HostRange
from cuferry._packing.cpython.batch cimport release_all
from cuferry._packing.plan.numbers cimport (
    BOOL, NO_CODE, Code, code_of_type_number, convert, read_as, size_of,
)
from cuferry._packing.storage.places cimport place_in
from cuferry._host.tables cimport import_pages, prefetch, prefetch_bytes

import numpy as np

from cuferry._errors import OutOfMemoryError
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import bad_number
from cuferry._schema.limits import MOST_BYTES

cnp.import_array()
import_pages()

cdef extern from "numpy/ndarraytypes.h" nogil:
    ctypedef struct ArrayFields "PyArrayObject_fields":
        char* data
        int nd
        cnp.npy_intp* dimensions
        cnp.npy_intp* strides
        int flags
    int type_number "PyArray_TYPE"(cnp.PyArrayObject* array)

cdef extern from "cuferry/_packing/cpython/text.h" nogil:
    bint is_text "PyUnicode_CheckExact"(PyObject* value)
    void copy_utf8 "cuferry::copy_utf8"(PyObject* text, int64_t start, int64_t stop, char* out)

cdef enum:
    LOOK_AHEAD = 8  # arrays; enough to hide a cache miss behind the copies before it


cdef inline ArrayFields* array_of(uintptr_t origin) noexcept nogil:
    cdef bint is_array = origin & ORIGIN_MASK == FROM_OBJECT and not is_text(<PyObject*>origin)
    return <ArrayFields*>origin if is_array else NULL


@cython.final
cdef class Pool(Source):
    def __cinit__(self, int number, Node element, str label, bint text, bint records_sequences):
        self.number, self.element, self.label = number, element, label
        self.text, self.records_sequences = text, records_sequences
        self.programs, self.room = [], MOST_BYTES

    def __dealloc__(self):
        if self.segments.size():
            release_all(&self.segments[0].origin, self.segments.size(), sizeof(Segment))

    cdef int refuse(self, int64_t count) except -1:
        raise OutOfMemoryError(
            f"Cannot allocate {self.nbytes + <object>count * self.element.size:,} bytes for "
            f"{self.label}: no device has that much free."
        )

    cdef int add_array(self, array, int64_t count) except -1:
        """An array of numbers in native byte order, either 1-D or in C order."""
        if count:
            self.add_segment(self.bytes_of(count), <uintptr_t><PyObject*>array)
            Py_INCREF(array)
        return 0

    cdef Segment* add_objects(self, int64_t count, int64_t elements) except? NULL:
        """Room for `count` such arrays or texts. The caller writes their segments at once."""
        cdef int64_t nbytes = self.bytes_of(elements)
        cdef Segment* segments = self.segments.extend(count)
        self.nbytes += nbytes
        return segments

    cdef int add_program(self, ColumnProgram program) except -1:
        self.programs.append(program)
        return self.add_segment(
            self.bytes_of(program.count), <uintptr_t><PyObject*>program | FROM_PROGRAM
        )

    cdef int add_zeros(self, int64_t count) except -1:
        return self.add_segment(self.bytes_of(count), FROM_ZEROS) if count else 0

    def record_sequences(self, rows):
        cdef cnp.ndarray table = np.ascontiguousarray(rows, np.int64)
        if table.size:
            memcpy(self.sequences.extend(table.size), table.data, table.nbytes)

    def recorded_sequences(self):
        """A row for each: its offset, length and room, in bytes."""
        cdef cnp.ndarray rows = np.empty((self.sequences.size() // 3, 3), np.int64)
        if self.sequences.size():
            memcpy(rows.data, self.sequences.data(), 8 * self.sequences.size())
        return rows

    @property
    def next_place(self):
        return place_in(self.number, self.nbytes)

    cdef bint is_blank(self) noexcept:
        """Whether it is all zeros, which need not cross the bus."""
        cdef int64_t i
        for i in range(self.segments.size()):
            if self.segments[i].origin & ORIGIN_MASK < FROM_PROGRAM:
                return False
        cdef ColumnProgram program
        for program in self.programs:
            if program.image is not None or not program.operations.empty():
                return False
        return True

    cdef int list_ranges(self, int64_t offset, int64_t shortest, vector[HostRange]& found) except -1:
        cdef int64_t index, start, stop
        cdef ArrayFields* array
        cdef bint is_worth_a_search = self.nbytes >= max(shortest, 4096 * self.segments.size())
        for index in range(self.segments.size() if is_worth_a_search and not self.needs_gil else 0):
            start, stop = self.segments[index - 1].end if index else 0, self.segments[index].end
            array = array_of(self.segments[index].origin) if stop - start >= shortest else NULL
            if array and is_verbatim(array, self.element.number.code):
                found.push_back(HostRange(offset + start, offset + stop, array.data))
        return 0

    cdef int64_t segment_at(self, int64_t offset) noexcept nogil:
        cdef int64_t middle, low = 0, high = self.segments.size()
        while low < high:
            middle = (low + high) // 2
            if self.segments[middle].end <= offset:
                low = middle + 1
            else:
                high = middle
        return low

    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil:
        cdef int64_t end, index = self.segment_at(start), count = self.segments.size()
        cdef ArrayFields* ahead
        while start < stop:
            if index + 2 * LOOK_AHEAD < count:
                prefetch(<void*>self.segments[index + 2 * LOOK_AHEAD].origin)
                prefetch(<char*>self.segments[index + 2 * LOOK_AHEAD].origin + 64)
                ahead = array_of(self.segments[index + LOOK_AHEAD].origin)
                if ahead:
                    prefetch(ahead.dimensions)
                    end = self.segments[index + LOOK_AHEAD].end
                    prefetch_bytes(ahead.data, end - self.segments[index + LOOK_AHEAD - 1].end)
            end = min(stop, self.segments[index].end)
            if not self.fill_segment(index, start, end, out):
                return False
            out += end - start
            start = end
            index += 1
        return True

    cdef bint fill_segment(
        self, int64_t index, int64_t start, int64_t stop, char* out
    ) noexcept nogil:
        cdef uintptr_t origin = self.segments[index].origin
        cdef int64_t base = self.segments[index - 1].end if index else 0
        cdef int64_t unit = self.element.size
        cdef int64_t whole, skip, part
        cdef char* scratch
        start, stop = start - base, stop - base
        if origin == FROM_ZEROS:
            memset(out, 0, stop - start)
            return True
        if origin & ORIGIN_MASK == FROM_IMAGE:
            memcpy(out, self.image.data() + (origin >> ORIGIN_BITS) + start, stop - start)
            return True
        if origin & ORIGIN_MASK == FROM_OBJECT and is_text(<PyObject*>origin):
            copy_utf8(<PyObject*>origin, start, stop, out)
            return True
        if array_of(origin):
            unit = size_of(self.element.number.code)
            if leaves_of(array_of(origin)) * unit != self.segments[index].end - base:
                return False
            if is_verbatim(array_of(origin), self.element.number.code):
                memcpy(out, array_of(origin).data + start, stop - start)
                return True
        while start < stop:
            skip = start % unit
            whole = 0 if skip else (stop - start) // unit
            if whole:
                part = whole * unit
                if not self.fill_units(origin, start // unit, whole, out):
                    return False
            else:  # the range cuts through this one
                part = min(unit - skip, stop - start)
                scratch = <char*>malloc(unit)
                whole = scratch != NULL and self.fill_units(origin, start // unit, 1, scratch)
                if whole:
                    memcpy(out, scratch + skip, part)
                free(scratch)
                if not whole:
                    return False
            start += part
            out += part
        return True

    cdef bint fill_units(
        self, uintptr_t origin, int64_t first, int64_t count, char* out
    ) noexcept nogil:
        cdef ArrayFields* array = array_of(origin)
        if not array:
            return (<ColumnProgram><PyObject*>(origin - FROM_PROGRAM)).run(first, count, out)
        cdef Code code = code_of_type_number(type_number(<cnp.PyArrayObject*>array))
        if code == NO_CODE:
            return False
        cdef int64_t stride = array.strides[0] if array.nd == 1 else size_of(code)
        return convert(
            out, size_of(self.element.number.code), &self.element.number,
            array.data + first * stride, stride, read_as(code, &self.element.number), count,
        ) < 0

    def find_bad_value(self):
        """Repeats the fill on one thread, to raise a BadValue for the first value that fails.

        For a value in an array, `sequence` is set to the place where that array starts.
        """
        cdef int64_t index, start, stop, base
        cdef int64_t piece = max(1, (1 << 16) // self.element.size) * self.element.size
        cdef int64_t unit = self.element.size // self.element.leaves
        cdef bytearray buffer = bytearray(piece)
        cdef char* scratch = buffer
        for program in self.programs:
            program.find_bad_value()
        for index in range(self.segments.size()):
            if not array_of(self.segments[index].origin):
                continue
            start = base = self.segments[index - 1].end if index else 0
            while start < self.segments[index].end:
                stop = min(start + piece, self.segments[index].end)
                if self.fill_segment(index, start, stop, scratch):
                    start = stop
                    continue
                while self.fill_segment(index, start, start + unit, scratch) and start + unit < stop:
                    start += unit
                array, node = <object><PyObject*>self.segments[index].origin, self.element
                while node.element is not None:
                    node = node.element
                if array.size * unit == self.segments[index].end - base:
                    reason = bad_number(node, array.flat[(start - base) // unit])
                else:
                    reason = "the array changed while it was being uploaded."
                bad = BadValue(reason, node, place_in(self.number, start))
                bad.sequence = place_in(self.number, base)
                raise bad


cdef inline int64_t leaves_of(ArrayFields* array) noexcept nogil:
    """The array's size, or -1 if it no longer has a form that `add_array` takes."""
    cdef int64_t total = 1
    cdef int axis
    if array.nd != 1 and not array.flags & cnp.NPY_ARRAY_C_CONTIGUOUS:
        return -1
    for axis in range(array.nd):
        total *= array.dimensions[axis]
    return total


cdef inline bint is_verbatim(ArrayFields* array, Code code) noexcept nogil:
    return (
        array.flags & cnp.NPY_ARRAY_C_CONTIGUOUS
        and code != BOOL
        and code_of_type_number(type_number(<cnp.PyArrayObject*>array)) == code
    )
