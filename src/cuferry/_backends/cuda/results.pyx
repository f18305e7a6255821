"""Host buffers for downloads. One that is used again is pinned, and then filled with no staging.

So a loop gets the speed of the bus, and a program that keeps its results pins nothing. They are
ordinary pages, registered with the driver, so a result outlives the context and survives a fork.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uintptr_t

from cuferry._backends.cuda.context cimport Context

import os
from contextlib import suppress

from cuferry._backends.cuda.driver import CU
from cuferry._backends.cuda.pool import host_bytes, size_class
from cuferry._errors import DeviceError, Error, OutOfMemoryError
from cuferry._host import pages

cnp.import_array()

cdef enum:
    SMALLEST_BYTES = 32 << 10  # less is copied on from a lane in about a microsecond
    MOST_IDLE = 64
MOST_BYTES = min(host_bytes() // 16, 4 << 30)  # pinned or idle, for each GPU
cdef size_t PAGE = os.sysconf("SC_PAGE_SIZE")


@cython.final
cdef class Buffer:
    cdef cnp.ndarray storage
    cdef uintptr_t address
    cdef size_t size
    cdef bint is_pinned


@cython.final
@cython.no_gc_clear
cdef class BufferOwner:
    """The base of a result."""

    cdef Results pool
    cdef Buffer buffer

    def __dealloc__(self):
        if self.buffer is not None:
            self.pool.give_back(self.buffer)


@cython.final
@cython.no_gc_clear
cdef class Results:
    """The GIL guards it."""

    cdef Context context
    cdef list idle    # the oldest first
    cdef set pinned   # idle or in use
    cdef size_t pinned_bytes, most_bytes

    def __init__(self, Context context, most_bytes=MOST_BYTES):
        self.context, self.idle, self.pinned, self.most_bytes = context, [], set(), most_bytes
        # Before Linux 5.9, a write after a fork moves a page from under the device.
        os.register_at_fork(before=self.unpin_all)

    @property
    def idle_bytes(self):
        return sum([(<Buffer>buffer).size for buffer in self.idle])

    def empty(self, cnp.npy_intp nbytes):
        """An array of uninitialised bytes."""
        if nbytes < SMALLEST_BYTES:
            return cnp.PyArray_EMPTY(1, &nbytes, cnp.NPY_UINT8, 0)
        if <size_t>nbytes > self.most_bytes:
            return pages.empty(nbytes)
        cdef BufferOwner owner = BufferOwner.__new__(BufferOwner)
        owner.pool = self
        owner.buffer = self.take_idle(nbytes)
        if owner.buffer is None:
            self.drop_superseded(nbytes)
            owner.buffer = new_buffer(nbytes)
        elif not owner.buffer.is_pinned:
            self.pin(owner.buffer)
        array = cnp.PyArray_SimpleNewFromData(1, &nbytes, cnp.NPY_UINT8, <void*>owner.buffer.address)
        cnp.set_array_base(array, owner)
        return array

    def trim(self):
        while self.idle:
            self.unpin(self.idle.pop())

    def unpin_all(self):
        with suppress(Error):  # the context is lost, and with it all transfers
            for buffer in list(self.pinned):
                self.unpin(buffer)

    cdef Buffer take_idle(self, size_t nbytes):
        """The smallest that fits and wastes less than a third."""
        cdef Py_ssize_t i, best = -1
        cdef size_t size, limit = nbytes + nbytes // 2
        for i in range(len(self.idle)):
            size = (<Buffer>self.idle[i]).size
            if nbytes <= size and (size < limit or size == limit and (<Buffer>self.idle[i]).is_pinned):
                best, limit = i, size
        return self.idle.pop(best) if best >= 0 else None

    cdef drop_superseded(self, size_t nbytes):
        """Idle ones that a new buffer of this size could stand in for, so that none pile up."""
        cdef Buffer buffer
        for buffer in list(self.idle):
            if buffer.size < nbytes <= buffer.size + buffer.size // 2 and buffer in self.idle:
                self.idle.remove(buffer)
                self.unpin(buffer)

    cdef void give_back(self, Buffer buffer) noexcept:
        """A destructor calls it, so it lets go only of buffers that the driver does not know."""
        cdef size_t total = self.pinned_bytes
        cdef Py_ssize_t i, count = 0
        self.idle.append(buffer)
        for i in range(len(self.idle) - 1, -1, -1):
            buffer = self.idle[i]
            if not buffer.is_pinned:
                total, count = total + buffer.size, count + 1
                # The latest stays in any case, to take the place of idle pinned ones.
                if count > 1 and (total > self.most_bytes or count > MOST_IDLE):
                    del self.idle[i]

    cdef pin(self, Buffer buffer):
        """Makes room at the cost of idle ones. If there is still none, the buffer stays pageable."""
        cdef Buffer other
        for other in list(self.idle):
            if self.pinned_bytes + buffer.size <= self.most_bytes and len(self.idle) <= 2 * MOST_IDLE:
                break
            if other.is_pinned and other in self.idle:
                self.idle.remove(other)
                self.unpin(other)
        if self.pinned_bytes + buffer.size > self.most_bytes:
            return
        self.pinned_bytes += buffer.size
        try:
            buffer.is_pinned = self.context.call(
                "cuMemHostRegister_v2", buffer.address, buffer.size, CU.MEMHOSTREGISTER_PORTABLE
            )
        except (DeviceError, OutOfMemoryError):
            pass  # not every system can, and staging serves as well
        finally:
            if buffer.is_pinned:
                self.pinned.add(buffer)
            else:
                self.pinned_bytes -= buffer.size

    cdef unpin(self, Buffer buffer):
        if not buffer.is_pinned:
            return
        buffer.is_pinned = False
        self.pinned_bytes -= buffer.size
        self.context.call("cuMemHostUnregister", buffer.address)
        self.pinned.discard(buffer)  # only now may its pages be freed


cdef Buffer new_buffer(nbytes):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.size = (<size_t>size_class(nbytes) + PAGE - 1) // PAGE * PAGE
    buffer.storage = pages.empty(buffer.size + PAGE)
    buffer.address = (<uintptr_t>buffer.storage.data + PAGE - 1) // PAGE * PAGE
    return buffer
