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


cdef class Work:
    cdef readonly list used, accesses
    cdef readonly list owners, partners  # of borrowed memory; None if there is none
    cdef public list log  # if it is set, it gets the arguments of each `use`
    cdef set guards  # None if there are none

    cpdef int use(self, TrackedMemory memory, Access access, bint through_pointers=*, Access beyond=*) except -1
    cdef int add(self, TrackedMemory memory, Access access) except -1
    cpdef int borrow(self, owner, partner) except -1
    cdef int follow(self, partner) except -1
    cpdef run(self, queue, enqueue, tuple arguments)
    cdef submit(self, queue, enqueue, tuple arguments)
    cdef run_in_order(self, queue, enqueue, tuple arguments)
