cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from cuferry._packing.plan.numbers cimport Code
from cuferry._packing.plan.node cimport Node


cdef struct Integers:
    const char* data
    bint wide  # 64 bits rather than 32


cdef inline Integers integers(cnp.ndarray array) except *:
    assert cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4
    assert cnp.PyArray_IS_C_CONTIGUOUS(array) and cnp.PyArray_ISNOTSWAPPED(array)
    return Integers(array.data, cnp.PyArray_ITEMSIZE(array) == 8)


cdef inline int64_t at(Integers numbers, int64_t index) noexcept nogil:
    cdef int64_t wide
    cdef int32_t narrow
    if numbers.wide:  # Arrow only recommends that buffers be aligned
        memcpy(&wide, numbers.data + 8 * index, 8)
        return wide
    memcpy(&narrow, numbers.data + 4 * index, 4)
    return narrow


cdef struct Operation:
    int kind
    PyObject* node
    int64_t offset          # of the node within a row
    const char* mask        # a byte for each row, zero where the row is left alone; or NULL
    const char* data        # numbers, or the programs of chunks
    int64_t stride
    int64_t leaves, leaf_stride
    Code code
    Integers starts, stops  # of each row's elements, or of each chunk's rows
    uint64_t base           # the place or address of element `low`
    int64_t low, high       # the range of valid offsets, or of chunks
    uint64_t empty          # where empty rows point, or 0 to treat them like the others


cdef class ColumnProgram:
    cdef readonly Node element
    cdef readonly int64_t count
    cdef readonly uint64_t place
    cdef readonly bint is_chunk  # of another program
    cdef cnp.ndarray image    # rows as far as walked columns fill them, or None
    cdef vector[Operation] operations
    cdef list owners, chunks
    cdef int64_t total        # of elements made: the rows, and the zeros between them
    cdef int64_t runs         # of rows with zeros between them; 0 if there are no zeros
    cdef Integers starts, lengths, slots

    cdef char* image_data(self) except NULL
    cdef Operation* add(self, int kind, Node node, int64_t offset, mask, owner) except NULL
    cpdef add_numbers(self, Node leaf, int64_t offset, mask, cnp.ndarray column)
    cpdef add_pointers(self, Node node, int64_t offset, mask, offsets, uint64_t base, uint64_t empty)
    cpdef add_sizes(self, Node node, int64_t offset, mask, starts, stops)
    cpdef add_length(self, Node node, int64_t offset, mask, starts, stops, bint fill)
    cdef void bind(self, const uint64_t* addresses, uint64_t empty) noexcept
    cdef bint run(self, int64_t first, int64_t count, char* out) noexcept nogil
    cdef bint build(self, int64_t first, int64_t count, char* out) noexcept nogil
    cdef bint apply_all(self, int64_t first, int64_t count, char* rows) noexcept nogil
    cdef int64_t apply(self, Operation* op, int64_t first, int64_t count, char* rows) noexcept nogil
    cdef int explain(self, int64_t row, char* scratch) except -1
