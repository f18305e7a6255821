"""The image of an arena: pools laid out one after another, with real addresses in their pointers."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from cuferry._packing.storage.program cimport ColumnProgram
from cuferry._packing.storage.places cimport (
    EMPTY_POOL, REFERENCE_POOL, is_place, offset_of, place_in, pool_of,
)
from cuferry._packing.plan.node cimport Node, TableWord
from cuferry._packing.storage.pool cimport Pool
from cuferry._packing.storage.references cimport References
from cuferry._host.source cimport HostRange, Source
from cuferry._host.tables cimport get_word, put_word
from cuferry._host.threads cimport in_shares

from operator import attrgetter

from cuferry._packing.plan.errors import BadValue
from cuferry._packing.storage.regions import Region
from cuferry._schema.scalars import CHAR

cdef enum:
    POOL_ALIGNMENT = 256  # what cudaMalloc gives, so that any vector load works at a pool's start
    PIECE_BYTES = 1 << 18  # of rows, whose pointers one thread relocates

EMPTY_LABEL = "an empty sequence"


def split_place(uint64_t place):
    """The number of the pool, and the offset."""
    return pool_of(place), offset_of(place)


cdef inline int64_t aligned(int64_t offset) noexcept:
    return (offset + POOL_ALIGNMENT - 1) // POOL_ALIGNMENT * POOL_ALIGNMENT


cdef struct Relocation:
    PyObject* image
    char* rows
    int64_t size
    const vector[int64_t]* pointers  # their offsets in a row
    const vector[vector[int64_t]]* chosen  # those in variants
    const vector[TableWord]* tables
    atomic[int] is_ambiguous


cdef inline bint is_held(const char* row, const vector[int64_t]* pointer) noexcept nogil:
    cdef size_t i
    for i in range(1, pointer.size(), 2):
        if row[pointer[0][i]] != pointer[0][i + 1]:
            return False
    return True


cdef void relocate_rows(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Relocation* job = <Relocation*>context
    cdef int64_t row
    cdef size_t i
    for row in range(start, stop):
        for i in range(job.pointers.size()):
            if not (<Image>job.image).relocate_pointer(job.rows + row * job.size + job.pointers[0][i]):
                job.is_ambiguous.store(True)
    cdef char* at
    for row in range(start, stop if job.chosen.size() else start):
        at = job.rows + row * job.size
        for i in range(job.chosen.size()):
            if is_held(at, &job.chosen[0][i]):
                if not (<Image>job.image).relocate_pointer(at + job.chosen[0][i][0]):
                    job.is_ambiguous.store(True)
    for row in range(start, stop if job.tables.size() else start):
        at = job.rows + row * job.size
        for i in range(job.tables.size()):
            if is_held(at, &job.tables[0][i].place):
                put_word(at + job.tables[0][i].place[0], job.tables[0][i].word)


@cython.final
cdef class Image(Source):
    """The rows come first, and pools of zeros last, where one call can clear them.

    As a source it is the `nbytes` before those.
    """

    def __init__(self, list pools, References references, bint has_pointers):
        cdef Pool pool
        cdef list blank = [pool for pool in pools if pool.number and pool.is_blank()]
        cdef int64_t end = 0
        cdef size_t position
        if len(blank) == len(pools) - 1 and (<Pool>pools[0]).is_blank():
            blank = pools
        self.references = references
        self.pools = sorted(set(pools).difference(blank), key=attrgetter("number")) if blank else pools
        self.sent.reserve(len(self.pools))
        for pool in self.pools:
            self.sent.push_back(<PyObject*>pool)
            self.needs_gil |= pool.needs_gil
        self.pools = self.pools + blank
        self.offsets.resize(len(pools))
        for position, pool in enumerate(self.pools):
            self.offsets[pool.number] = aligned(end)
            # A byte apart, so that a pointer to the end of one pool is not the start of the next.
            end = aligned(end) + pool.nbytes + 1
            if position < self.sent.size():
                self.nbytes = end - 1
            else:
                self.blank_bytes += pool.nbytes
        self.empty_offset = aligned(end) if has_pointers else -1
        self.arena_bytes = aligned(end) + 1 if has_pointers else end

    def parts(self):
        """The offset, size and label of each region. A GPU never asks for them."""
        cdef Pool pool
        for pool in self.pools:
            yield self.offsets[pool.number], pool.nbytes, pool.label
        if self.empty_offset >= 0:
            yield self.empty_offset, 0, EMPTY_LABEL

    def regions(self):
        """After `bind`."""
        cdef Pool pool
        found = [
            tuple.__new__(
                Region, (pool.address, pool.nbytes, pool.element.layout, pool.label, pool.text)
            )
            for pool in self.pools
        ]
        if self.empty_offset >= 0:
            address = self.start + self.empty_offset
            found.append(tuple.__new__(Region, (address, 0, CHAR, EMPTY_LABEL, False)))
        return found

    def bind(self, uint64_t start, uint64_t rows_address):
        """Turns every place into an address, and gives objects their virtual tables.

        Pointers to the rows lead to `rows_address`.
        """
        cdef Pool pool
        cdef ColumnProgram program
        self.start = start
        self.addresses.resize(self.offsets.size())
        for pool in self.pools:
            pool.address = self.addresses[pool.number] = start + self.offsets[pool.number]
        self.addresses[0] = rows_address
        for pool in self.pools:
            if not (pool.element.has_pointers or pool.element.has_code) or not pool.nbytes:
                continue
            self.relocate(pool.image.data(), pool.image.size() // pool.element.size, pool.element)
            for program in pool.programs:
                program.bind(self.addresses.data(), start + self.empty_offset)
                if program.image is not None:
                    self.relocate(program.image_data(), program.count, pool.element)

    def address_of(self, uint64_t place):
        return self.start + self.offsets[pool_of(place)] + offset_of(place)

    cdef int relocate(self, char* rows, int64_t count, Node element) except -1:
        cdef Relocation job
        job.image, job.rows, job.size = <PyObject*>self, rows, element.size
        job.pointers = element.pointers()
        job.chosen, job.tables = &element.chosen_pointers, &element.all_tables
        job.is_ambiguous.store(False)
        in_shares(count, PIECE_BYTES // element.size + 1, relocate_rows, &job)
        if job.is_ambiguous.load():
            raise self.references.ambiguity()
        return 0

    cdef inline bint relocate_pointer(self, char* at) noexcept nogil:
        cdef uint64_t word = get_word(at)
        if not is_place(word):
            return True
        if pool_of(word) == REFERENCE_POOL:
            word = self.references.place_of(offset_of(word))
        if pool_of(word) == EMPTY_POOL:
            put_word(at, self.start + self.empty_offset)
        else:
            put_word(at, self.addresses[pool_of(word)] + offset_of(word))
        return word != 0

    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil:
        cdef int64_t offset, low, high, done = start
        cdef PyObject* pool
        for pool in self.sent:
            offset = self.offsets[(<Pool>pool).number]
            low, high = max(start, offset), min(stop, offset + (<Pool>pool).nbytes)
            if low < high:
                memset(out + done - start, 0, low - done)
                done = high
                if not (<Pool>pool).fill(low - offset, high - offset, out + low - start):
                    return False
        memset(out + done - start, 0, stop - done)
        return True

    cdef int list_ranges(self, int64_t offset, int64_t shortest, vector[HostRange]& found) except -1:
        cdef PyObject* pool
        for pool in self.sent:
            (<Pool>pool).list_ranges(offset + self.offsets[(<Pool>pool).number], shortest, found)
        return 0

    def raise_failure(self):
        for pool in self.pools:
            pool.find_bad_value()
        raise BadValue("an array changed while it was being uploaded.")

    def owner_of(self, uint64_t place):
        """The place of the pointer to the array that starts at `place`, found by searching."""
        cdef Pool pool
        cdef uint64_t owner = 0, address = self.address_of(place)
        cdef int64_t row, offset, size
        # Empty sequences before it start there too, so the last pointer is the one.
        for pool in self.pools:
            pointers, size = pool.element.pointer_offsets(), pool.element.size
            scratch = bytearray(size)
            for row in range(pool.nbytes // size if pointers else 0):
                pool.fill(row * size, (row + 1) * size, scratch)
                for offset in pointers:
                    if get_word(<char*>scratch + offset) == address:
                        owner = place_in(pool.number, row * size + offset)
        return owner
