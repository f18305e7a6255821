"""Numbers between Python, NumPy and C, by the rule in numbers.h."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from numbers import Complex, Integral, Real

import numpy as np

from cuferry._schema.layouts import Enum

cnp.import_array()

cdef extern from "cuferry/_packing/plan/numbers.h" nogil:
    """
    #define CUFERRY_CONVERTER(to, from) cuferry::Numbers::converters[to][from]
    #define CUFERRY_CONVERT_ONE(to, from) cuferry::Numbers::single_converters[to][from]
    #define CUFERRY_SIZE(code) cuferry::Numbers::sizes[code]
    typedef unsigned __int128 wide_t;
    """
    ctypedef int64_t (*Converter "cuferry::Converter")(
        char*, int64_t, const char*, int64_t, int64_t
    ) noexcept
    ctypedef bint (*SingleConverter "cuferry::SingleConverter")(char*, const char*) noexcept
    ctypedef uint64_t wide_t
    SingleConverter CUFERRY_CONVERT_ONE(int to, int source)
    Converter CUFERRY_CONVERTER(int to, int source)
    int CUFERRY_SIZE(int code)

cdef extern from "cuferry/_packing/cpython/value.h" namespace "cuferry" nogil:
    bint read_integer(PyObject* value, int64_t* out)
    bint read_real(PyObject* value, void* out)

cdef dict CODES = {
    ("bool", 1): BOOL, ("char", 1): I8,
    ("int", 1): I8, ("int", 2): I16, ("int", 4): I32, ("int", 8): I64,
    ("uint", 1): U8, ("uint", 2): U16, ("uint", 4): U32, ("uint", 8): U64,
    ("float", 2): F16, ("bfloat", 2): BF16, ("float", 4): F32, ("float", 8): F64,
    ("complex", 8): C64, ("complex", 16): C128,
}

cdef enum:
    BUILT_IN_TYPES = 24  # NumPy's type numbers up to NPY_HALF
    RUN_LENGTH = 256

cdef Code[BUILT_IN_TYPES] BY_TYPE_NUMBER
cdef int bfloat16_type_number = -1  # NumPy assigns it when ml_dtypes loads


cdef tabulate():
    kinds = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
    for type_number in range(BUILT_IN_TYPES):
        dtype = <cnp.dtype>cnp.PyArray_DescrFromType(type_number)
        BY_TYPE_NUMBER[type_number] = CODES.get((kinds.get(chr(dtype.kind)), dtype.itemsize), NO_CODE)


tabulate()


cdef Number number_of(layout, field) except *:
    if isinstance(layout, Enum):
        layout = layout.base
    return Number(
        CODES[layout.kind, layout.size],
        field.bit_offset if field else 0,
        field.bit_width if field else 0,
        layout.kind == "char",
    )


cdef int size_of(Code code) noexcept nogil:
    return CUFERRY_SIZE(code)


cdef Code code_of_type_number(int type_number) noexcept nogil:
    if type_number < BUILT_IN_TYPES:
        return BY_TYPE_NUMBER[type_number]
    return BF16 if type_number == bfloat16_type_number else NO_CODE


cdef Code code_of_dtype(cnp.dtype dtype) except? NO_CODE:
    global bfloat16_type_number
    if dtype.type_num >= BUILT_IN_TYPES and bfloat16_type_number < 0 and dtype.name == "bfloat16":
        bfloat16_type_number = dtype.type_num
    return code_of_type_number(dtype.type_num)


cdef inline bint is_signed(Code code) noexcept nogil:
    return I8 <= code <= I64


cdef inline int bytes_spanned(const Number* number) noexcept nogil:
    return (number.bit_offset + number.bit_width + 7) // 8


cdef uint64_t load_bits(const char* at, const Number* number) noexcept nogil:
    """A bit-field, extended to 64 bits."""
    cdef wide_t window = 0
    cdef int spare = 64 - number.bit_width
    memcpy(&window, at, bytes_spanned(number))
    cdef uint64_t bits = <uint64_t>(window >> number.bit_offset) << spare
    return <uint64_t>(<int64_t>bits >> spare) if is_signed(number.code) else bits >> spare


cdef bint store_bits(char* out, const Number* to, const char* source, Code code) noexcept nogil:
    cdef uint64_t value
    cdef wide_t window = 0
    cdef wide_t mask = ((<wide_t>1 << to.bit_width) - 1) << to.bit_offset
    if not CUFERRY_CONVERT_ONE(I64 if is_signed(to.code) else U64, code)(<char*>&value, source):
        return False
    memcpy(&window, out, bytes_spanned(to))
    window = (window & ~mask) | ((<wide_t>value << to.bit_offset) & mask)
    memcpy(out, &window, bytes_spanned(to))
    return load_bits(out, to) == value


cdef int64_t convert(
    char* out, int64_t out_stride, const Number* to,
    const char* source, int64_t source_stride, Code code, int64_t count,
) noexcept nogil:
    cdef int64_t i
    if count == 1 and not to.bit_width:
        return -1 if CUFERRY_CONVERT_ONE(to.code, code)(out, source) else 0
    if not to.bit_width:
        return CUFERRY_CONVERTER(to.code, code)(out, out_stride, source, source_stride, count)
    for i in range(count):
        if not store_bits(out + i * out_stride, to, source + i * source_stride, code):
            return i
    return -1


cdef int store(value, const Number* to, char* out) except -1:
    cdef double[2] real
    cdef long long integer
    cdef uint64_t unsigned_integer
    cdef int overflow
    cdef Code code
    if PyFloat_CheckExact(value):
        real[0] = PyFloat_AS_DOUBLE(value)
        return convert(out, 0, to, <char*>real, 0, F64, 1) < 0
    if PyLong_Check(value):
        integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            return convert(out, 0, to, <char*>&integer, 0, I64, 1) < 0
        if overflow > 0 and value.bit_length() <= 64:
            unsigned_integer = value
            return convert(out, 0, to, <char*>&unsigned_integer, 0, U64, 1) < 0
    elif isinstance(value, cnp.generic):
        code = code_of_dtype(cnp.PyArray_DescrFromScalar(value))
        if code == BF16:  # for a type that is not its own, NumPy would give the value's address
            return store(float(value), to, out)
        if code != NO_CODE:
            cnp.PyArray_ScalarAsCtype(value, real)
            return convert(out, 0, to, <char*>real, 0, code, 1) < 0
        if isinstance(value, np.timedelta64):  # which calls itself an integer, but has a unit
            return False
    elif isinstance(value, cnp.ndarray):
        if (<cnp.ndarray>value).ndim or getattr(value, "mask", False):
            return False
        if code_of_dtype((<cnp.ndarray>value).descr) != NO_CODE:
            return store(np.asarray(value)[()], to, out)
    elif isinstance(value, Integral):
        return store(int(value), to, out)
    elif to.is_char and isinstance(value, (str, bytes)):
        return len(value) == 1 and store(ord(value), to, out)
    if not isinstance(value, Complex):
        return False
    try:
        number = complex(value)
    except OverflowError:
        return False
    real[0], real[1] = number.real, number.imag
    return convert(out, 0, to, <char*>real, 0, F64 if isinstance(value, Real) else C128, 1) < 0


cdef int64_t store_run(
    PyObject** items, int64_t count, const Number* to, char* out, int64_t stride
) noexcept nogil:
    cdef int64_t[RUN_LENGTH] integers
    cdef double[RUN_LENGTH] reals
    cdef int64_t i, failed, length, done = 0
    cdef bint is_real
    cdef PyObject* item
    while done < count:
        is_real, length = read_real(items[done], reals), min(RUN_LENGTH, count - done)
        for i in range(length):
            item = items[done + i]
            if not (read_real(item, &reals[i]) if is_real else read_integer(item, &integers[i])):
                length = i
                break
        failed = convert(
            out + done * stride, stride, to, <char*>reals if is_real else <char*>integers, 8,
            F64 if is_real else I64, length,
        )
        if failed >= 0 or not length:
            return done + max(failed, 0)
        done += length
    return done


cdef object load_code(const char* at, Code code):
    cdef double[2] real
    cdef int64_t integer
    if code == BOOL:
        return at[0] != 0
    if code == U64:
        memcpy(&integer, at, 8)
        return <uint64_t>integer
    if code < U64:
        CUFERRY_CONVERT_ONE(I64, code)(<char*>&integer, at)
        return integer
    if code <= F64:
        CUFERRY_CONVERT_ONE(F64, code)(<char*>real, at)
        return real[0]
    CUFERRY_CONVERT_ONE(C128, code)(<char*>real, at)
    return complex(real[0], real[1])


cdef object load(const char* at, const Number* number):
    if not number.bit_width:
        return load_code(at, number.code)
    cdef uint64_t bits = load_bits(at, number)
    if number.code == BOOL:
        return bits != 0
    return load_code(<char*>&bits, I64 if is_signed(number.code) else U64)


cdef bint load_integer(const char* at, const Number* number, int64_t* out) noexcept nogil:
    if number.bit_width:
        out[0] = <int64_t>load_bits(at, number)
        return True
    return CUFERRY_CONVERT_ONE(I64, number.code)(<char*>out, at)
