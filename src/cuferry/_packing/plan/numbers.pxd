cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t


cdef enum Code:  # in the order of the table in numbers.h
    BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128, NO_CODE


# A number type. A bit-field has `bit_width` bits from `bit_offset`; other numbers have a width of 0.
cdef struct Number:
    Code code
    int bit_offset
    int bit_width
    bint is_char


cdef Number number_of(layout, field) except *
cdef int size_of(Code code) noexcept nogil
cdef Code code_of_dtype(cnp.dtype dtype) except? NO_CODE
cdef Code code_of_type_number(int type_number) noexcept nogil

# Returns the index of the first value that does not survive, or -1.
cdef int64_t convert(
    char* out, int64_t out_stride, const Number* to,
    const char* source, int64_t source_stride, Code code, int64_t count,
) noexcept nogil

cdef int store(value, const Number* to, char* out) except -1  # whether the value survives

# Stores leading items for as long as they are plain numbers that survive; returns how many.
cdef int64_t store_run(
    PyObject** items, int64_t count, const Number* to, char* out, int64_t stride
) noexcept nogil

cdef object load(const char* at, const Number* number)
cdef object load_code(const char* at, Code code)
cdef bint load_integer(const char* at, const Number* number, int64_t* out) noexcept nogil


cdef inline Code read_as(Code code, const Number* to) noexcept nogil:
    """Unsigned bytes go into `char` as they are."""
    return to.code if to.is_char and code == U8 else code
