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
    cdef list used, accesses
    cdef set guards  # None if there are none

    cpdef int use(self, TrackedMemory memory, Access access, bint through_pointers=*, Access beyond=*) except -1
    cpdef run(self, queue, enqueue, tuple arguments)
    cdef run_in_order(self, queue, enqueue, tuple arguments)
