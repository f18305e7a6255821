from cuferry._backends.cuda.context cimport Context, Handle

cdef class Queue


cdef class Marker:
    cdef readonly Queue queue
    cdef Context context
    cdef Handle event  # null until it is recorded
    cdef bint reached
    cdef Queue follower  # the latest queue to wait for it, which need not wait again

    cdef int try_to_record(self) except -1
    cdef int record(self) except -1


cdef class Held:
    cdef readonly Queue queue
    cdef Marker marker
    cdef list owners

    cdef Marker close(self)


cdef class Queue:
    cdef Context context
    cdef Handle stream
    cdef object owner
    cdef bint lazy
    cdef Marker open_marker
    cdef Held held
    cdef object __weakref__

    cdef Marker new_marker(self)
    cpdef bint is_capturing(self) except -1
    cdef int refuse_capturing(self) except -1
