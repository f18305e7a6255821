from cuferry._data.ordering cimport TrackedMemory


cdef class Allocations(TrackedMemory):
    cdef public object backend, memory, owner
    cdef public bint read_only, exported
    cdef readonly list blocks
    cdef readonly dict cached_rows
    cdef object known, describe

    cpdef allocate(self, nbytes, parts, bint exact=*, bint oversubscribe=*, queue=*)
