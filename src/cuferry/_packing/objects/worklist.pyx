"""The sequences that pointers lead to. They wait here, so that the walk never recurses into one."""

cimport cython
from cpython.object cimport Py_SIZE
from cpython.ref cimport Py_INCREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint32_t, uint64_t

from cuferry._packing.cpython.batch cimport batch_limit, release_all
from cuferry._packing.storage.places cimport place_in, pool_of
from cuferry._packing.plan.node cimport Node
from cuferry._host.tables cimport import_pages, prefetch

from cuferry._packing.plan.errors import BadValue, Run

import_pages()

cdef enum:
    LOOK_AHEAD = 16  # sequences


@cython.final
cdef class Worklist:
    def __cinit__(self, list pools):
        self.pools = pools

    def __dealloc__(self):
        release_all(self.pending.data(), self.pending.size(), sizeof(Pending))

    cdef int defer(
        self, Pool pool, source, int64_t start, int64_t count, int64_t image_offset, uint64_t owner
    ) except -1:
        """`source` is a list, a tuple or, with IN_COLUMNS, a program and its columns."""
        self.adopt(pool, <PyObject*>source, start, count, image_offset, owner)
        Py_INCREF(source)
        return 0

    cdef int adopt(
        self, Pool pool, PyObject* source, int64_t start, int64_t count, int64_t image_offset,
        uint64_t owner,
    ) except -1:
        """The same, taking over the caller's reference, which saves touching the object."""
        cdef uint32_t element = pool.element.index
        cdef Pending work = Pending(
            source, place_in(pool.number, start), owner, count, image_offset, NULL, 0, 1
        )
        cdef Pending* parent
        if self.parents.size():
            parent = self.parent_of(owner)
            work.ancestor, work.ancestor_element = parent.ancestor, parent.ancestor_element
            work.depth = parent.depth + 1
        if work.source == work.ancestor and element == work.ancestor_element:
            raise BadValue(
                "this sequence lies within itself, and its elements are stored by value. Refer to "
                "them through pointers (cuferry.Ref).", None, owner,
            )
        if work.depth & (work.depth - 1) == 0:  # Brent's method: move on at each power of two
            work.ancestor, work.ancestor_element = work.source, element
        if self.queues.size() <= <size_t>pool.number:
            self.queues.resize(pool.number + 1)
        self.queues[pool.number].push_back(self.pending.size())
        self.pending.push(work)
        return 0

    cdef inline Pending* parent_of(self, uint64_t owner) noexcept:
        """The sequence whose element holds that pointer. It is near the last one asked for."""
        cdef int64_t element = (owner - self.place) // self.stride if self.parents.size() > 1 else 0
        while element >= self.parents[self.last_parent].end:
            self.last_parent += 1
        while self.last_parent and element < self.parents[self.last_parent - 1].end:
            self.last_parent -= 1
        return &self.pending[self.parents[self.last_parent].index]

    cdef bint find_work(self) noexcept:
        """Moves on to the next pool that has sequences waiting, when this one's are done."""
        cdef size_t _
        cdef int64_t index
        for _ in range(self.queues.size()):
            if self.position < self.queue.size():
                break
            self.position, self.pool_number = 0, (self.pool_number + 1) % self.queues.size()
            self.queue.clear()
            self.queue.swap(self.queues[self.pool_number])
            self.available = 0
            for index in self.queue:
                self.available += self.pending[index].count
        return self.position < self.queue.size()

    cdef Pool next_batch(self, Batch batch, bint is_order_fixed):
        """Takes elements that lie one after another, or one source in columns, after `find_work`."""
        cdef Pool pool = <Pool>self.pools[self.pool_number]
        cdef Pending* work = &self.pending[self.queue[self.position]]
        self.stride = pool.element.size
        self.place = work.start + self.taken * self.stride
        self.image_offset = work.image_offset + self.taken * self.stride
        if work.image_offset == IN_COLUMNS:
            self.elements.push_back(work.source)
            self.parents.push_back(Parent(self.queue[self.position], 1))
            self.position += 1
        else:
            self.collect(batch_limit(self.stride, self.available, is_order_fixed))
        batch.take(self.elements.data(), self.elements.size())
        return pool

    cdef int collect(self, int64_t limit) except -1:
        cdef Pending* work
        cdef PyObject** items
        cdef int64_t count, done = 0
        while done < limit and self.position < self.queue.size():
            work = &self.pending[self.queue[self.position]]
            if work.image_offset == IN_COLUMNS or (
                work.start + self.taken * self.stride != self.place + done * self.stride
            ):
                break
            self.look_ahead()
            self.check_size(work)
            count = min(limit - done, work.count - self.taken)
            items = PySequence_Fast_ITEMS(<object>work.source) + self.taken
            self.elements.insert(self.elements.end(), items, items + count)
            done += count
            self.parents.push_back(Parent(self.queue[self.position], done))
            self.taken += count
            if self.taken == work.count:
                self.position, self.taken = self.position + 1, 0
        self.available -= done
        return 0

    cdef inline void look_ahead(self) noexcept:
        if self.position + 2 * LOOK_AHEAD >= self.queue.size():
            return
        cdef PyObject* near = self.pending[self.queue[self.position + LOOK_AHEAD]].source
        prefetch(PySequence_Fast_ITEMS(<object>near))
        prefetch(self.pending[self.queue[self.position + 2 * LOOK_AHEAD]].source)

    cdef int close_batch(self) except -1:
        cdef size_t i, count = 0 if self.image_offset == IN_COLUMNS else self.parents.size()
        for i in range(count):
            if i + LOOK_AHEAD < count:
                prefetch(self.pending[self.parents[i + LOOK_AHEAD].index].source)
            self.check_size(&self.pending[self.parents[i].index])
        self.last_parent = 0
        self.elements.clear()
        self.parents.clear()
        return 0

    cdef inline int check_size(self, Pending* work) except -1:
        if Py_SIZE(<object>work.source) != work.count:
            element = (<Pool>self.pools[self.pool_number]).element
            raise BadValue("the list changed size during the upload.", element, work.start)
        return 0

    def run_at(self, uint64_t place):
        """The sequence that holds `place`, or None."""
        cdef Node element = (<Pool>self.pools[pool_of(place)]).element
        cdef Pending* work
        cdef int64_t i
        for i in range(self.pending.size()):
            work = &self.pending[i]
            if work.start <= place < work.start + work.count * max(element.size, 1):
                return Run(work.start, element, element.size, True, work.owner)
