from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint64_t

from cuferry._packing.plan.node cimport COUNTED, SPAN, VECTOR, Node
from cuferry._host.tables cimport get_word


cdef extern from * nogil:
    bint multiply "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)


# A host copy of a column of pointers, whose first may lead to where an earlier row ended.
cdef struct Adjacent:
    PyObject* node
    const char* rows
    int64_t stride
    uint64_t end, limit  # of that row, and of its area
    int64_t total        # of the elements so far
    char* offsets        # receives the total after each row
    bint wide


# Returns how many of `count` rows lie back to back from there, within the limit.
cdef int64_t adjacent_rows(int64_t count, Adjacent rows) noexcept


cdef inline bint fits(Node node, const char* at, uint64_t limit, int64_t* length) noexcept nogil:
    """Whether a pointer carries a length with it, which is in order and ends by the limit."""
    cdef int64_t nbytes
    if node.extent == COUNTED:
        if not node.evaluate_length(at, length):
            return False
    elif node.extent < SPAN or (node.extent == VECTOR and get_word(at + 8) > get_word(at + 16)):
        return False
    else:
        length[0] = get_word(at + 8)
    return (
        get_word(at) < limit and not multiply(length[0], node.element.size, &nbytes)
        and <uint64_t>nbytes <= limit - get_word(at)
    )


cdef inline int64_t get_offset(const char* offsets, bint wide, int64_t index) noexcept nogil:
    return (<const int64_t*>offsets)[index] if wide else (<const int32_t*>offsets)[index]


cdef inline void put_offset(char* offsets, bint wide, int64_t index, int64_t offset) noexcept nogil:
    if wide:
        (<int64_t*>offsets)[index] = offset
    else:
        (<int32_t*>offsets)[index] = <int32_t>offset
