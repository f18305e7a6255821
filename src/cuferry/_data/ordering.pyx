"""Each piece of memory knows its pending work, so that new work can be ordered after it.

It is compiled because every launch goes through it.
"""

cimport cython

from cuferry._data cimport capturing

import os
import threading
from contextlib import ExitStack

from cuferry._errors import DataError

cdef enum:
    MOST_READERS = 16  # queues; beyond that, those that are done with an array are forgotten

# Ordering, enqueuing and recording are one step, or two threads could lose each other's markers.
# There is a lock for each kind of queue, so that a kernel on the CPU does not hold up a GPU.
cdef dict locks = {}
os.register_at_fork(after_in_child=locks.clear)


cdef class TrackedMemory:
    """`kept` holds the memory that pointers in this memory may lead to.

    `partner`, if set, gives the queue on which another library uses the same memory.
    `row_writes` counts the work so far that may have written the rows, as opposed to the pools.
    `guard`, if set, is a lock that the host holds to keep new work away.
    `outgrown` marks memory that a Vector's elements have moved out of.
    """

    def __cinit__(self):
        self.readers, self.kept = {}, set()

    def pending(self):
        markers = list(self.readers.values())
        return markers if self.written is None else [self.written, *markers]

    cpdef list closure(self):
        """This memory, and all that it keeps at any distance."""
        cdef TrackedMemory memory, other
        if not self.kept:
            return [self]
        cdef list found = [self]
        cdef set seen = {self}
        for memory in found:
            for other in tuple(memory.kept):
                if other not in seen:
                    seen.add(other)
                    found.append(other)
        return found

    cpdef list reachable(self):
        """The closure, for those who follow its pointers: they would meet outdated elements."""
        cdef list found = self.closure()
        cdef TrackedMemory other
        for other in found:
            if other.outgrown and other is not self:
                raise DataError(
                    "a pointer leads to the elements of a Vector, which has since moved them to "
                    "make room. Assign, upload or keep() the Vector again. To avoid this, "
                    "reserve() room first, or declare the pointer as `cf::vector<T>*`, which "
                    "follows the Vector."
                )
        return found


@cython.final
@cython.freelist(4)
cdef class Work:
    """One launch or copy, and the memory that it uses."""

    def __cinit__(self):
        self.used, self.accesses = [], []

    cpdef int use(
        self, TrackedMemory memory, Access access, bint through_pointers=False, Access beyond=READ
    ) except -1:
        """`beyond` is the access to the memory that `memory` keeps."""
        if self.log is not None:
            self.log.append((memory, <int>access, through_pointers, <int>beyond))
        self.add(memory, access)
        if through_pointers and memory.kept:
            for other in memory.reachable()[1:]:
                self.add(other, beyond)
                if memory in (<TrackedMemory>other).kept:  # so it may point back at the rows
                    self.add(memory, beyond)
        return 0

    cdef int add(self, TrackedMemory memory, Access access) except -1:
        self.used.append(memory)
        self.accesses.append(<int>access)
        if memory.guard is not None:
            self.guards = self.guards or set()
            self.guards.add(memory.guard)
        return 0

    cpdef int borrow(self, owner, partner) except -1:
        """Uses memory that only another library tracks, on the queue that `partner` gives."""
        if self.owners is None:
            self.owners = []
        self.owners.append(owner)
        return self.follow(partner)

    cdef int follow(self, partner) except -1:
        if self.partners is None:
            self.partners = [partner]
        elif self.partners[-1] is not partner:
            self.partners.append(partner)
        return 0

    cpdef run(self, queue, enqueue, tuple arguments):
        """Calls `enqueue(*arguments)`, which puts the work on `queue`, after what it depends on."""
        capturing.refuse("a copy", getattr(self.used[0], "backend", None) if self.used else None)
        return self.submit(queue, enqueue, arguments)

    cdef submit(self, queue, enqueue, tuple arguments):
        """`run`, for a caller who knows that no capture is under way."""
        if self.guards is None:
            return self.run_in_order(queue, enqueue, arguments)
        with ExitStack() as held:
            for guard in sorted(self.guards, key=id):
                held.enter_context(guard)
            return self.run_in_order(queue, enqueue, arguments)

    cdef run_in_order(self, queue, enqueue, tuple arguments):
        cdef TrackedMemory memory
        cdef Py_ssize_t i
        cdef int access
        cdef list partners = None
        followed = None
        lock = locks.get(type(queue)) or locks.setdefault(type(queue), threading.RLock())
        with lock:
            for i in range(len(self.used)):
                memory, access = <TrackedMemory>self.used[i], self.accesses[i]
                if memory.written is not None and memory.written is not followed:
                    followed = memory.written
                    queue.wait_for(followed)
                if access != READ and memory.readers:
                    for marker in memory.readers.values():
                        queue.wait_for(marker)
                if memory.partner is not None:
                    self.follow(memory.partner)
            # What a recorded launch needs of the host is done outside the partner's capture.
            if self.partners is not None and not capturing.is_binding():
                partners = []
                for current in self.partners:
                    partner = current()
                    if partner is not queue and partner not in partners:
                        partners.append(partner)
                        queue.wait_for(partner.mark())
            try:
                enqueue(*arguments)
            finally:  # part of the work may have been enqueued
                marker = queue.mark()
                if self.owners is not None:
                    marker.hold(self.owners)
                for i in range(len(self.used)):
                    memory, access = <TrackedMemory>self.used[i], self.accesses[i]
                    if access == READ:
                        memory.readers[queue] = marker
                    else:
                        memory.written = marker
                        memory.readers.clear()
                        memory.row_writes += access == WRITE  # last, so that it can be waited for
            for memory in self.used:
                if len(memory.readers) > MOST_READERS:
                    memory.readers = {q: m for q, m in memory.readers.items() if not m.done()}
            if partners is not None:
                for partner in partners:
                    partner.wait_for(marker)
        return marker
