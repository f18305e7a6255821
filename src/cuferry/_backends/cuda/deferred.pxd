cdef class Cleanup:
    cdef list markers  # those that are left
    cdef object action, subject, key


cdef class Deferred:
    cdef object new, ready, lock
    cdef dict waiting
    cdef bint sorting

    cpdef int add(self, pending, action, subject, key=*) except -1
    cdef Cleanup take_only(self, key)
    cpdef int collect(self) except -1
    cdef Cleanup take_back(self, key, queue)
    cdef int do_ready(self) except -1
    cdef int sort(self) except -1
