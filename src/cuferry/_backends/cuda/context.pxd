from libc.stdint cimport int64_t, uint64_t

from cuferry._backends.cuda.deferred cimport Deferred


cdef extern from "native.h" namespace "cuferry" nogil:
    ctypedef void* Handle
    const unsigned host_memory_type
    const int not_ready, capture_implicit

    cdef cppclass Status:
        int code
        const char* call

    cdef cppclass Driver:
        Handle context
        const char* bind(void* library)
        bint enter(Status& status)
        void leave(Status& status)
        int exchange_capture_mode()
        int exchange_capture_mode(int mode)
        Status record(Handle event, Handle stream)
        Status query(Handle event)
        Status wait(Handle event)
        Status order(Handle stream, Handle event)
        Status synchronize(Handle stream)
        Status zero(uint64_t device, size_t nbytes, Handle stream)
        Status send(uint64_t device, const void* host, size_t nbytes, Handle stream)
        Status receive(void* host, uint64_t device, size_t nbytes, Handle stream)
        Status find(uint64_t address, unsigned& type, uint64_t& number)
        Status capture_status(Handle stream, int* capturing)
        Status stream_id(Handle stream, unsigned long long* id)
        Status launch_graph(Handle graph, Handle stream)
        Status launch(
            Handle function, const int64_t* grid, const int64_t* block, unsigned shared_bytes,
            Handle stream, char* parameters, const size_t* offsets, size_t count, bint cooperative,
        )

cdef enum:
    REMEMBERED_LAUNCHES = 8


cdef class Context:
    cdef Driver native
    cdef readonly str name
    cdef readonly int device
    cdef readonly Deferred deferred
    cdef object refusal  # the type and text of the error that every call now raises
    cdef list launches  # a ring of kernel names
    cdef size_t launch_count
    cdef list spare_events
    cdef dict captured  # by handle, the queues that were capturing when they were last seen
    cdef double next_collection
    cdef object __weakref__

    cpdef int require_usable(self) except -1
    cdef int check(self, Status status) except -1
    cdef int before_launch(self) except -1
    cdef int remember_launch(self, str kernel) except -1
    cdef Handle take_event(self) except NULL
    cdef void return_event(self, Handle event) noexcept
