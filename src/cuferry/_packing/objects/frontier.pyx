"""The objects that are referred to and not yet visited, in the order in which to visit them.

Programs fill the heap depth first, with siblings side by side. Batches follow that order, which
spares most misses of the caches and of the page table.
"""

cimport cython

from cuferry._packing.cpython.batch cimport batch_limit
from cuferry._packing.storage.places cimport REFERENCE_POOL, place_in
from cuferry._packing.storage.references cimport ALIAS, STANDALONE, WAITING, position
from cuferry._host.scan cimport Totals, finish, measure
from cuferry._host.tables cimport get_word, import_pages, prefetch

import_pages()

cdef extern from * nogil:
    """
    #define CUFERRY_READ(cell) __atomic_load_n(cell, __ATOMIC_RELAXED)
    """
    uint32_t read "CUFERRY_READ"(uint32_t* cell)
    bint swap "__sync_bool_compare_and_swap"(uint32_t* cell, uint32_t old, uint32_t new)

cdef enum:
    LOOK_AHEAD = 16
    FEW_ENTRIES = 128  # too few for a full batch


# The pointers in a batch of structs that lead to new entries of one node.
cdef struct NewEntries:
    Column rows
    const vector[int64_t]* pointers
    uint64_t first, count  # of the new entries
    uint32_t* top          # of the stack, once it has room


@cython.final
cdef class Frontier:
    """For each batch: `next_node`, `look_up`, and if any is new, `take` and `stack_from`."""

    def __cinit__(self, References references, plan):
        self.references = references
        if plan.has_code:
            self.parked_nodes = list({element.index for n in plan.pointers for element, _ in n.classes or ()})
            self.parked.resize(len(plan.nodes))

    cdef Py_ssize_t next_node(self) except -2:
        """The node of the next unvisited entry, or -1."""
        cdef Entry* entries = self.references.entries.data()
        cdef int64_t number
        for number in range(self.references.entries.size() - 1, self.stacked - 1, -1):
            if entries[number].state == WAITING:
                self.stack.push_back(number)
        self.stacked = self.references.entries.size()
        if self.parked.size():
            self.park_others()
        return -1 if self.stack.empty() else <Py_ssize_t>entries[self.stack.back()].node

    cdef int park_others(self) except -1:
        """A batch has one node, so objects of mixed classes would otherwise go one by one."""
        cdef Entry* entries = self.references.entries.data()
        cdef size_t i, kept = self.sorted_size
        cdef uint32_t number, node
        for i in range(kept, self.stack.size()):
            number = self.stack[i]
            if entries[number].node == self.current:
                self.stack[kept] = number
                kept += 1
            else:
                self.parked[entries[number].node].push_back(number)
        self.stack.resize(kept)
        self.stack.swap(self.parked[self.current])
        for node in self.parked_nodes:
            if goes_before(&self.parked[node], &self.parked[self.current]):
                self.current = node
        self.stack.swap(self.parked[self.current])
        self.sorted_size = self.stack.size()
        return 0

    cdef int look_up(self, Node node, bint is_order_fixed) except -1:
        """Looks up the next entries of one node, and returns how many have no place yet."""
        cdef int i, count = batch_limit(node.size, self.stack.size(), is_order_fixed)
        cdef Visit* visit = &self.visit
        if self.indices.size() < <size_t>count:
            self.indices.resize(count)
            self.objects.resize(count)
        visit[0] = Visit(
            self.references.entries.data(), &self.stack.back(), node.index, node.identity,
            &self.references.identities, NULL, self.indices.data(), self.objects.data(), 0, node.size,
        )
        count = measure(&self.scan, find_cells, visit, count)
        for i in range(count if self.scan.totals.count else 0):
            if visit.indices[i] < 0:
                visit.indices[i] = visit.identities.locate(~visit.indices[i], visit.identity)
        visit.cells = visit.identities.cells()
        finish(&self.scan, claim_cells, visit)
        measure(&self.scan, mark_aliases, visit, count)
        if not self.scan.totals.count:
            self.sorted_size = self.stack.size() - count
            self.stack.resize(self.sorted_size)
        return self.scan.totals.count

    cdef int take(self, Batch batch, uint64_t place) except -1:
        """Gives those their places, from `place` on."""
        self.visit.place = place
        finish(&self.scan, give_places, &self.visit)
        self.sorted_size = self.stack.size() - self.scan.length
        self.stack.resize(self.sorted_size)
        return batch.take(self.objects.data(), self.scan.totals.count)

    cdef int stack_from(self, Node node, Column rows) except -1:
        """They were packed member by member, but what they refer to is stacked row by row."""
        cdef NewEntries job = NewEntries(
            rows, NULL, self.stacked, self.references.entries.size() - self.stacked, NULL
        )
        cdef const vector[vector[int64_t]]* links = node.links()
        cdef size_t i
        if node.chosen_pointers.size():  # which `links` leaves out, so `next_node` stacks them all
            return 0
        for i in range(links.size() if job.count else 0):
            job.pointers = &links[0][i]
            job.top = NULL
            measure(&self.scan, push_entries, &job, rows.count)
            if self.scan.totals.count:
                self.stack.resize(self.stack.size() + self.scan.totals.count)
                job.top = &self.stack.back()
                finish(&self.scan, push_entries, &job)
        self.stacked = self.references.entries.size()
        return 0


cdef inline bint goes_before(vector[uint32_t]* a, vector[uint32_t]* b) noexcept:
    """Full batches take turns in the order of their entries, so the heap is crossed only once."""
    if min(a.size(), b.size()) < FEW_ENTRIES:
        return a.size() > b.size()
    return a.back() < b.back()


cdef int find_cells(void* context, int start, int stop, Totals* missing) noexcept nogil:
    cdef Visit visit = (<Visit*>context)[0]
    cdef Entry* entry
    cdef int64_t index
    cdef int i
    for i in range(start, stop):
        entry = visit.entries + visit.top[-i]
        if entry.node != visit.node:
            return i
        entry.place = i
        index = visit.identities.find(position(entry.object), visit.identity)
        visit.indices[i] = index if index >= 0 else ~position(entry.object)
        missing.count += index < 0
    return stop


cdef int claim_cells(void* context, int start, int stop, Totals* totals) noexcept nogil:
    """Among entries for one new object the nearest to the top wins, whichever thread comes first."""
    cdef Visit visit = (<Visit*>context)[0]
    cdef uint32_t* cell
    cdef uint32_t held
    cdef const Entry* rival
    cdef int i
    for i in range(start, min(start + LOOK_AHEAD, stop)):
        prefetch(visit.cells + visit.indices[i])
    for i in range(start, stop):
        if i + LOOK_AHEAD < stop:
            prefetch(visit.cells + visit.indices[i + LOOK_AHEAD])
        cell = visit.cells + visit.indices[i]
        while True:
            held = read(cell)
            rival = visit.entries + (held - 1) if held else <Entry*>NULL
            if rival and (rival.state != WAITING or rival.place < <uint64_t>i):
                break
            if swap(cell, held, visit.top[-i] + 1):
                break
    return stop


cdef int mark_aliases(void* context, int start, int stop, Totals* new) noexcept nogil:
    cdef Visit visit = (<Visit*>context)[0]
    cdef uint32_t first, number
    cdef int i
    for i in range(start, stop):
        first, number = visit.cells[visit.indices[i]] - 1, visit.top[-i]
        if first == number:
            new.count += 1
        else:
            visit.entries[number].state, visit.entries[number].place = ALIAS, first
    return stop


cdef int give_places(void* context, int start, int stop, Totals* before) noexcept nogil:
    cdef Visit visit = (<Visit*>context)[0]
    cdef int64_t row = before.count
    cdef Entry* entry
    cdef int i
    for i in range(start, stop):
        entry = visit.entries + visit.top[-i]
        if entry.state == WAITING:
            entry.state, entry.place = STANDALONE, visit.place + row * visit.stride
            visit.objects[row] = entry.object
            row += 1
    return stop


cdef int push_entries(void* context, int start, int stop, Totals* totals) noexcept nogil:
    """Counts the entries and, if the stack has room, puts them there with the first on top."""
    cdef NewEntries job = (<NewEntries*>context)[0]
    cdef uint64_t number
    cdef int64_t offset, found = totals.count
    cdef int row
    cdef size_t i
    for row in range(start, stop):
        for i in range(job.pointers.size()):
            offset = row * job.rows.stride + job.pointers[0][i]
            number = get_word(job.rows.out + offset) - place_in(REFERENCE_POOL, 0)
            if number - job.first < job.count:
                if job.top:
                    job.top[-found] = number
                found += 1
    totals.count = found
    return stop
