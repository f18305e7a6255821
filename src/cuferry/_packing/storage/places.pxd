# A place is where a value will lie before the arena has an address: a flag, the number of a pool,
# and a byte offset into it. Real addresses never have the flag, so the two can share a pointer.

from libc.stdint cimport int64_t, uint64_t


cdef enum:
    EMPTY_POOL = 0x7ffe      # the one address of all empty sequences whose length nothing records
    REFERENCE_POOL = 0x7fff  # the offset is the number of an object whose place is not yet known


cdef inline uint64_t place_in(int pool, int64_t offset) noexcept nogil:
    return (<uint64_t>(0x8000 | pool) << 48) + offset


cdef inline bint is_place(uint64_t word) noexcept nogil:
    return word >> 63


cdef inline int pool_of(uint64_t place) noexcept nogil:
    return (place >> 48) & 0x7fff


cdef inline int64_t offset_of(uint64_t place) noexcept nogil:
    return place << 16 >> 16
