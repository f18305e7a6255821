cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from cuferry._packing.cpython.batch cimport Batch
from cuferry._packing.storage.pool cimport Pool
from cuferry._host.tables cimport Table


cdef enum:
    IN_COLUMNS = -1  # in place of an offset into the image


# A sequence that has its place in a pool and waits to be walked.
cdef struct Pending:
    PyObject* source
    uint64_t start, owner
    int64_t count, image_offset
    # A sequence that this one lies within, and the node of its elements, to find lists that hold
    # themselves. A list that comes again as another type, say of references, is no cycle.
    PyObject* ancestor
    uint32_t ancestor_element, depth


# The sequence that the elements of a batch are from, up to `end`.
cdef struct Parent:
    int64_t index, end


@cython.final
cdef class Worklist:
    cdef list pools
    cdef Table[Pending] pending
    cdef vector[vector[int64_t]] queues  # per pool, so that each pool's members stay contiguous
    cdef vector[int64_t] queue           # the one being walked
    cdef int64_t available               # its elements that are left
    cdef size_t position, pool_number
    cdef int64_t taken                   # elements of the sequence at `position`

    # The batch being walked.
    cdef uint64_t place
    cdef int64_t image_offset, stride
    cdef vector[PyObject*] elements
    cdef vector[Parent] parents
    cdef size_t last_parent

    cdef int defer(
        self, Pool pool, source, int64_t start, int64_t count, int64_t image_offset, uint64_t owner
    ) except -1
    cdef int adopt(
        self, Pool pool, PyObject* source, int64_t start, int64_t count, int64_t image_offset,
        uint64_t owner,
    ) except -1
    cdef Pending* parent_of(self, uint64_t owner) noexcept
    cdef bint find_work(self) noexcept
    cdef Pool next_batch(self, Batch batch, bint is_order_fixed)
    cdef int collect(self, int64_t limit) except -1
    cdef void look_ahead(self) noexcept
    cdef int check_size(self, Pending* work) except -1
    cdef int close_batch(self) except -1
