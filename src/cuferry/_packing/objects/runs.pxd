from libc.stdint cimport int64_t, uint64_t

from cuferry._packing.cpython.batch cimport NONE_TYPE, Column, Value
from cuferry._packing.storage.places cimport EMPTY_POOL, place_in
from cuferry._packing.plan.node cimport SPAN, VECTOR, Extent, Node
from cuferry._packing.storage.pool cimport Pool
from cuferry._host.scan cimport Scan
from cuferry._host.tables cimport put_word
from cuferry._packing.objects.worklist cimport Worklist


cdef inline bint is_left_out(const Value* value, bint may_be_none) noexcept nogil:
    return value.type == NULL or (may_be_none and value.type == NONE_TYPE)


# What a pointer into a pool needs, read once so that a loop keeps it in registers.
cdef struct Target:
    uint64_t place
    int64_t size
    Extent extent
    bint is_recorded
    int64_t* records  # the next: an offset, a length and a room


cdef inline Target target_in(Pool pool, Node node, int64_t nonempty) except *:
    """For that many sequences that take up room, and any number that do not."""
    cdef Target target = Target(
        place_in(pool.number, 0), pool.element.size, node.extent, pool.records_sequences, NULL
    )
    if pool.records_sequences:
        target.records = pool.sequences.extend(3 * nonempty)
    return target


cdef inline void point_to(
    Target* target, int64_t start, int64_t stop, int64_t count, int64_t room, char* out
) noexcept nogil:
    """Writes the pointer to a sequence that takes the pool's bytes from `start` to `stop`."""
    cdef uint64_t place = target.place + start
    if target.is_recorded and start == stop:
        place = place_in(EMPTY_POOL, 0)
    elif target.is_recorded:
        target.records[0], target.records[1] = start, count * target.size
        target.records[2] = stop - start
        target.records += 3
    put_extent(target.extent, out, place, count, room)


cdef inline void put_extent(
    Extent extent, char* out, uint64_t place, int64_t count, int64_t room
) noexcept nogil:
    put_word(out, place)
    if extent >= SPAN:
        put_word(out + 8, count)
    if extent == VECTOR:
        put_word(out + 16, room)


cdef int alike(Scan* scan, Value* values, int count, int64_t spare) noexcept
cdef int alike_in_presence(Node member, Column column) noexcept
cdef int write_numbers(Node node, Column column) noexcept
cdef int write_sequences(
    Node node, Pool pool, Column column, Worklist worklist, uint64_t shift
) except -1
cdef int write_counters(Node pointer, Column column, int64_t* counted, int* skipped) noexcept
cdef int right_lengths(Node pointer, Column column) noexcept
