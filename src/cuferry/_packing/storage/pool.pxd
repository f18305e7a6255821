cimport cython
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from cuferry._packing.storage.program cimport ColumnProgram
from cuferry._packing.plan.node cimport Node
from cuferry._host.source cimport Source
from cuferry._host.tables cimport Table


# A range of a pool with one origin. The low bits of `origin` say which, and the rest is an
# object, an offset into the image, or a program.
cdef struct Segment:
    int64_t end
    uintptr_t origin


cdef enum:
    FROM_OBJECT, FROM_IMAGE, FROM_PROGRAM, FROM_ZEROS
    ORIGIN_BITS = 2
    ORIGIN_MASK = 3


cdef extern from *:
    bint __builtin_mul_overflow(int64_t, int64_t, int64_t*) nogil


@cython.final
cdef class Pool(Source):
    cdef readonly int number
    cdef readonly Node element
    cdef readonly str label
    cdef readonly bint text
    cdef readonly bint records_sequences
    cdef public uint64_t address
    cdef Table[char] image            # what the walk wrote, with places for pointers
    cdef int64_t image_size           # includes room that is reserved but not yet written
    cdef Table[Segment] segments
    cdef Table[int64_t] sequences     # the offset, length and room of each, in bytes
    cdef list programs
    cdef int64_t room                 # below the limit on a pool's size

    cdef inline int64_t bytes_of(self, int64_t count) except -1:
        cdef int64_t nbytes
        if __builtin_mul_overflow(count, self.element.size, &nbytes) or not 0 <= nbytes < self.room:
            self.refuse(count)
        self.room -= nbytes
        return nbytes

    cdef inline int add_segment(self, int64_t nbytes, uintptr_t origin) except -1:
        self.segments.push(Segment(self.nbytes + nbytes, origin))
        self.nbytes += nbytes
        return 0

    cdef inline int64_t add_image(self, int64_t count) except -1:
        """Reserves elements for the walk to write, and returns their offset in the image."""
        cdef int64_t offset = self.image_size, nbytes = self.bytes_of(count)
        if self.segments.size() and self.segments.back().origin & ORIGIN_MASK == FROM_IMAGE:
            self.nbytes += nbytes
            self.segments.back().end = self.nbytes
        elif nbytes:
            self.add_segment(nbytes, offset << ORIGIN_BITS | FROM_IMAGE)
        self.image_size += nbytes
        return offset

    cdef bint is_blank(self) noexcept
    cdef int refuse(self, int64_t count) except -1
    cdef int add_array(self, array, int64_t count) except -1
    cdef Segment* add_objects(self, int64_t count, int64_t elements) except? NULL
    cdef int add_program(self, ColumnProgram program) except -1
    cdef int add_zeros(self, int64_t count) except -1
    cdef int64_t segment_at(self, int64_t offset) noexcept nogil
    cdef bint fill_segment(self, int64_t index, int64_t start, int64_t stop, char* out) noexcept nogil
    cdef bint fill_units(self, uintptr_t origin, int64_t first, int64_t count, char* out) noexcept nogil
