cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from cuferry._packing.cpython.attributes cimport Attribute


cdef extern from "cuferry/_packing/cpython/value.h" namespace "cuferry" nogil:
    const int64_t NO_SUMMARY "cuferry::kNoSummary"

    PyObject* NONE_TYPE "(PyObject*)Py_TYPE(Py_None)"

    cdef struct Value:
        PyObject* object
        PyObject* type
        int64_t summary


# A batch of values for one node, and the zeroed bytes that they go to.
cdef struct Column:
    Value* values
    int count
    char* out
    int64_t stride
    int64_t* lengths  # receives those of pointers, unless it is null


cdef inline Column part_of(Column column, int start, int stop) noexcept:
    cdef int64_t* lengths = NULL
    if column.lengths:
        lengths = column.lengths + start
    return Column(
        column.values + start, stop - start, column.out + start * column.stride, column.stride,
        lengths,
    )


cdef enum:
    NO_LENGTH = -1  # of a null pointer, and of any member that was left out


@cython.final
cdef class Batch:
    cdef Value* values
    cdef int size, capacity

    cdef int reserve(self, int count) except -1
    cdef int take(self, PyObject** objects, int count) except -1
    cdef bint take_members(
        self, const Value* structs, int count, const Attribute* attribute, name, other_name,
        int64_t* unused_keys,
    ) except -1


cdef int batch_limit(int64_t element_size, int64_t available, bint is_order_fixed) noexcept
cdef object object_of(const Value* value)
cdef void replace(Value* value, replacement) noexcept
cdef void release_all(void* words, int64_t count, int64_t stride) noexcept
