from cpython.pythread cimport PyThread_type_lock
from cpython.ref cimport PyObject
from libcpp.vector cimport vector


cpdef enum Access:
    READ         # nothing changes
    WRITE_POOLS  # what the rows point to may change, but not the rows
    WRITE


cdef class TrackedMemory:
    cdef object written   # the marker of the last work that may have written
    cdef dict readers     # by queue, the marker of the last work since then that only read
    cdef public set kept
    cdef readonly size_t row_writes
    cdef public bint outgrown
    cdef public object partner, guard
    cdef object __weakref__

    cpdef list closure(self)
    cpdef list reachable(self)


cdef struct Use:
    PyObject* memory  # a reference to a TrackedMemory
    Access access


# Puts work on a queue. `context` is the caller's.
ctypedef int (*Enqueue)(void* context) except -1


cdef class Lock:
    cdef PyThread_type_lock lock
    cdef long owner
    cdef int depth, waiters
    cdef bint is_taken

    cdef int acquire(self) except -1
    cdef int wait(self) except -1
    cdef void release(self) noexcept


cdef class Work:
    cdef vector[Use] uses
    cdef readonly list owners, partners  # of borrowed memory; None if there is none
    cdef public list log  # if it is set, it gets the arguments of each `use`
    cdef set guards  # None if there are none

    cpdef int use(self, TrackedMemory memory, Access access, bint through_pointers=*, Access beyond=*) except -1
    cdef int add(self, TrackedMemory memory, Access access) except -1
    cpdef int borrow(self, owner, partner) except -1
    cdef int follow(self, partner) except -1
    cpdef run(self, queue, enqueue, tuple arguments)
    cdef submit(self, queue, Enqueue enqueue, void* context)
    cdef run_in_order(self, queue, Enqueue enqueue, void* context)
    cdef list order_before(self, queue)
    cdef mark_after(self, queue)
    cdef void clear(self) noexcept
