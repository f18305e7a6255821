"""Each piece of memory knows its pending work, so that new work can be ordered after it.

It is compiled because every launch goes through it.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    PyThread_allocate_lock, PyThread_free_lock, PyThread_get_thread_ident, PyThread_release_lock,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF

from cuferry._data cimport capturing

import os
from contextlib import ExitStack

from cuferry._errors import DataError

cdef extern from "Python.h" nogil:
    const int PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef enum:
    MOST_READERS = 16  # queues; beyond that, those that are done with an array are forgotten

# Ordering, enqueuing and recording are one step, or two threads could lose each other's markers.
# There is a lock for each kind of queue, so that a kernel on the CPU does not hold up a GPU.
cdef dict locks = {}
os.register_at_fork(after_in_child=locks.clear)


@cython.final
cdef class Lock:
    """A reentrant lock that the GIL guards. It uses the system's only if a thread must wait."""

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)

    cdef int acquire(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if self.owner != thread or not self.depth:
            if self.depth or self.waiters:
                self.wait()
            self.owner = thread
        self.depth += 1
        return 0

    cdef int wait(self) except -1:
        cdef int result
        if not (self.is_taken or self.waiters):  # for the owner, who then releases it
            PyThread_acquire_lock_timed(self.lock, 0, False)
            self.is_taken = True
        self.waiters += 1
        try:
            while True:
                with nogil:
                    result = PyThread_acquire_lock_timed(self.lock, -1, True)
                if result == PY_LOCK_ACQUIRED:
                    break
                PyErr_CheckSignals()
        finally:
            self.waiters -= 1
        self.is_taken = True
        return 0

    cdef void release(self) noexcept:
        self.depth -= 1
        if not self.depth and self.is_taken:
            self.is_taken = False
            PyThread_release_lock(self.lock)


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


cdef int call(void* function_and_arguments) except -1:
    function, arguments = <tuple>function_and_arguments
    function(*arguments)
    return 0


@cython.final
cdef class Work:
    """One launch or copy, and the memory that it uses."""

    def __dealloc__(self):
        for use in self.uses:
            Py_XDECREF(use.memory)

    cdef void clear(self) noexcept:
        """For another launch, which then allocates nothing."""
        for use in self.uses:
            Py_XDECREF(use.memory)
        self.uses.clear()
        self.owners = self.partners = self.guards = None

    def accesses(self):
        """Each memory with what is done to it, that behind pointers included."""
        return [(<object>use.memory, <int>use.access) for use in self.uses]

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
        self.uses.push_back(Use(<PyObject*>memory, access))
        Py_INCREF(memory)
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
        first = None if self.uses.empty() else <object>self.uses[0].memory
        capturing.refuse("a copy", getattr(first, "backend", None))
        cdef tuple context = (enqueue, arguments)
        return self.submit(queue, call, <void*>context)

    cdef submit(self, queue, Enqueue enqueue, void* context):
        """`run`, for a caller who knows that no capture is under way."""
        if self.guards is None:
            return self.run_in_order(queue, enqueue, context)
        with ExitStack() as held:
            for guard in sorted(self.guards, key=id):
                held.enter_context(guard)
            return self.run_in_order(queue, enqueue, context)

    cdef run_in_order(self, queue, Enqueue enqueue, void* context):
        cdef TrackedMemory memory
        cdef Lock lock = locks.get(type(queue))
        if lock is None:
            lock = locks.setdefault(type(queue), Lock())
        lock.acquire()
        try:
            partners = self.order_before(queue)
            try:
                enqueue(context)
            finally:  # part of the work may have been enqueued
                marker = self.mark_after(queue)
            for use in self.uses:
                memory = <TrackedMemory>use.memory
                if len(memory.readers) > MOST_READERS:
                    memory.readers = {q: m for q, m in memory.readers.items() if not m.done()}
            if partners is not None:
                for partner in partners:
                    partner.wait_for(marker)
        finally:
            lock.release()
        return marker

    cdef list order_before(self, queue):
        """Returns the other libraries' queues that must follow in turn, or None."""
        cdef TrackedMemory memory
        cdef list others = None
        followed = None
        for use in self.uses:
            memory = <TrackedMemory>use.memory
            if memory.written is not None and memory.written is not followed:
                followed = memory.written
                queue.wait_for(followed)
            if use.access != READ and memory.readers:
                for marker in memory.readers.values():
                    queue.wait_for(marker)
            if memory.partner is not None:
                self.follow(memory.partner)
        # What a recorded launch needs beforehand is done outside the partner's capture.
        if self.partners is None or capturing.is_binding():
            return None
        for current in self.partners:
            partner = current()
            if partner is not queue and (others is None or partner not in others):
                others = [*(others or ()), partner]
                queue.wait_for(partner.mark())
        return others

    cdef mark_after(self, queue):
        cdef TrackedMemory memory
        marker = queue.mark()
        if self.owners is not None:
            marker.hold(self.owners)
        for use in self.uses:
            memory = <TrackedMemory>use.memory
            if use.access == READ:
                memory.readers[queue] = marker
            else:
                memory.written = marker
                memory.readers.clear()
                memory.row_writes += use.access == WRITE  # last, so that it can be waited for
        return marker
