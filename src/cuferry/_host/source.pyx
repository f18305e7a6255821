"""Bytes that are made on demand, so that a transfer needs no host copy of the whole."""

from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from cuferry._host.threads cimport in_shares

from weakref import ref

from numpy import ndarray

cdef int64_t PIECE_BYTES = 2 << 20  # a huge page, so that one thread takes each page fault


cpdef list guards(array):
    """While these live, no other thread can free the memory of a NumPy array.

    NumPy refuses to resize an array that has a weak reference, even with `refcheck=False`.
    """
    cdef list found = []
    while isinstance(array, ndarray):
        found.append(ref(array))
        array = array.base
    return found


cdef struct Job:
    PyObject* source
    char* out
    atomic[int] failed


cdef void fill_piece(void* context, int64_t start, int64_t stop) noexcept nogil:
    cdef Job* job = <Job*>context
    if not job.failed.load() and not (<Source>job.source).fill(start, stop, job.out + start):
        job.failed.store(True)


cdef class Source:
    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil:
        return False

    def raise_failure(self):
        """Raises the error that made `fill` return False."""
        raise NotImplementedError

    cdef int list_ranges(self, int64_t offset, int64_t shortest, vector[HostRange]& found) except -1:
        return 0

    def copy_to(self, uintptr_t address):
        """Writes all the bytes to memory that the host can reach, on all cores."""
        cdef Job job
        job.source, job.out = <PyObject*>self, <char*>address
        job.failed.store(False)
        if self.nbytes <= PIECE_BYTES:
            fill_piece(&job, 0, self.nbytes)
        elif self.needs_gil:
            in_shares(self.nbytes, PIECE_BYTES, fill_piece, &job)
        else:
            with nogil:
                in_shares(self.nbytes, PIECE_BYTES, fill_piece, &job)
        if job.failed.load():
            self.raise_failure()


cdef class HostBytes(Source):
    """Bytes that already lie in host memory, kept there by `owner`."""

    def __init__(self, uintptr_t address, int64_t nbytes, owner=None):
        self.data = <const char*>address
        self.nbytes = nbytes
        self.owner = owner

    @staticmethod
    def of(buffer):
        """The contents of a contiguous buffer."""
        view = memoryview(buffer)
        if not view.c_contiguous:
            raise ValueError("the buffer is not contiguous")
        cdef Py_buffer* data = PyMemoryView_GET_BUFFER(view)
        return HostBytes(<uintptr_t>data.buf, data.len, (view, guards(buffer)))

    cdef bint fill(self, int64_t start, int64_t stop, char* out) noexcept nogil:
        memcpy(out, self.data + start, stop - start)
        return True

    cdef int list_ranges(self, int64_t offset, int64_t shortest, vector[HostRange]& found) except -1:
        if self.nbytes >= shortest:
            found.push_back(HostRange(offset, offset + self.nbytes, self.data))
        return 0
