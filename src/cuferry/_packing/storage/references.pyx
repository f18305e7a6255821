"""Keeps identity on upload: each object gets one place, however often it is referred to.

A pointer first holds the number of an entry. The object may turn out to be stored by value
anywhere, even after it has been packed on its own, so places are settled only at the end.
"""

cimport cython
from cpython.ref cimport Py_INCREF, PyObject
from cython.operator cimport dereference
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t

from cuferry._packing.cpython.batch cimport NO_LENGTH, NONE_TYPE, release_all
from cuferry._packing.plan.node cimport Choice
from cuferry._packing.storage.places cimport REFERENCE_POOL, offset_of, place_in, pool_of
from cuferry._packing.storage.pool cimport Pool
from cuferry._host.scan cimport Scan, Totals, finish, measure
from cuferry._host.tables cimport import_pages, put_word

from cuferry._packing.plan.errors import BadValue

import_pages()


cdef struct ReferenceRun:
    Column column
    const Choice* choices
    size_t choice_count
    int64_t* adjustments  # null if they are all zero
    uint64_t shift
    Entry* entries
    int64_t first


cdef inline const Choice* choice_for(const ReferenceRun* job, PyObject* cls) noexcept nogil:
    """It does not stop at the match, since for shuffled classes no branch could be predicted."""
    cdef size_t i, number = 0
    for i in range(job.choice_count):
        number += (job.choices[i].cls == cls) * (i + 1)
    return job.choices + (number - 1) if number else NULL


cdef int count_instances(void* context, int start, int stop, Totals* totals) noexcept nogil:
    cdef ReferenceRun job = (<ReferenceRun*>context)[0]
    cdef int found = 0
    while start < stop:
        if choice_for(&job, job.column.values[start].type):
            found += 1
        elif job.column.values[start].type != NONE_TYPE:
            break
        start += 1
    totals.count = found
    return start


cdef int write_entries(void* context, int start, int stop, Totals* before) noexcept nogil:
    cdef ReferenceRun job = (<ReferenceRun*>context)[0]
    cdef int64_t number = job.first + before.count
    cdef const Choice* choice
    cdef PyObject* value
    cdef char* out
    cdef int i
    for i in range(start, stop):
        value, out = job.column.values[i].object, job.column.out + i * job.column.stride
        if job.column.lengths:
            job.column.lengths[i] = 1 if value else NO_LENGTH
        if value:
            choice = choice_for(&job, job.column.values[i].type)
            job.entries[number] = Entry(value, 0, <uint64_t>out + job.shift, choice.node, WAITING)
            if job.adjustments:
                job.adjustments[number] = choice.offset
            put_word(out, place_in(REFERENCE_POOL, number))
            job.column.values[i].object = NULL
            number += 1
    return stop


@cython.final
cdef class References:
    def __cinit__(self, list pools):
        self.pools = pools

    def __dealloc__(self):
        if self.entries.size():
            release_all(&self.entries[0].object, self.entries.size(), sizeof(Entry))

    cdef Entry* add_entries(self, int64_t count) except NULL:
        if self.entries.size() + count >= UINT32_MAX:
            raise BadValue(f"one upload can hold {UINT32_MAX - 1} references, and this has more.")
        return self.entries.extend(count)

    cdef uint64_t refer(self, value, Node node, uint64_t owner, int64_t offset=0) except 0:
        """What a pointer to `value`, or `offset` bytes into it, holds for now."""
        cdef Entry* entry = self.add_entries(1)
        entry[0] = Entry(<PyObject*>value, 0, owner, node.index, WAITING)
        Py_INCREF(value)
        if offset:
            self.adjustments.resize(self.entries.size())
            self.adjustments[self.entries.size() - 1] = offset
        return place_in(REFERENCE_POOL, self.entries.size() - 1)

    cdef int refer_all(self, Column column, Node pointer, uint64_t shift) except -1:
        """For the run of instances and Nones at the start, whose references it takes."""
        cdef Scan scan
        cdef ReferenceRun job = ReferenceRun(
            column, pointer.choices.data(), pointer.choices.size(), NULL, shift, NULL,
            self.entries.size(),
        )
        cdef size_t i
        measure(&scan, count_instances, &job, column.count)
        if scan.totals.count:
            job.entries = self.add_entries(scan.totals.count) - job.first
            for i in range(job.choice_count):
                if job.choices[i].offset:
                    self.adjustments.resize(self.entries.size())
                    job.adjustments = self.adjustments.data()
        finish(&scan, write_entries, &job)
        return scan.length

    cdef uint64_t embed(self, value, Node node, uint64_t place) except? 1:
        """Records that `value` is stored at `place`. Returns where it was packed on its own, or 0."""
        cdef int64_t number = self.entries.size()
        cdef int64_t first = self.identities.number(position(<PyObject*>value), node.identity, number)
        cdef uint64_t standalone
        cdef Entry* entry
        if first == number:
            self.refer(value, node, 0)
            self.entries[number].state, self.entries[number].place = EMBEDDED, place
            return 0
        entry = &self.entries[first]
        if entry.state != STANDALONE:
            entry.state = REPEATED
            return 0
        standalone = entry.place
        self.moves[standalone] = place
        self.moved_sizes.resize(len(self.pools))
        self.moved_sizes[pool_of(standalone)] = node.size
        entry.state = EMBEDDED
        return standalone

    cdef uint64_t place_of(self, int64_t number) noexcept nogil:
        """0 if the object has several."""
        cdef Entry* entry = &self.entries[number]
        cdef uint64_t place, within
        if entry.state == ALIAS:
            entry = &self.entries[entry.place]
        if entry.state == REPEATED:
            return 0
        place = entry.place
        while <size_t>pool_of(place) < self.moved_sizes.size() and self.moved_sizes[pool_of(place)]:
            within = offset_of(place) % self.moved_sizes[pool_of(place)]
            moved = self.moves.find(place - within)
            if moved == self.moves.end():
                break
            place = dereference(moved).second + within
        return place + (self.adjustments[number] if <size_t>number < self.adjustments.size() else 0)

    def ambiguity(self):
        """The BadValue for the first reference that `place_of` cannot settle."""
        cdef int64_t i
        for i in range(self.entries.size()):
            if self.entries[i].owner and not self.place_of(i):
                return BadValue(
                    f"it refers to a {type(<object>self.entries[i].object).__name__} that is stored "
                    "by value more than once, so it could point to either. Store a copy in one of "
                    "those places.", None, self.entries[i].owner,
                )

    def standalone_at(self, uint64_t place):
        """The start and the owner of the standalone struct that holds `place`, or None."""
        cdef int64_t i
        cdef int64_t size = (<Pool>self.pools[pool_of(place)]).element.size  # 0 if not defined
        cdef uint64_t start = place - offset_of(place) % max(size, 1)
        for i in range(self.entries.size()):
            if self.entries[i].place == start and self.entries[i].owner:
                return start, self.entries[i].owner
