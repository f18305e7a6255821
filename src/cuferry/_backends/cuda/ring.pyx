"""Small writes that are left on a queue. Their bytes wait for it in a ring of pinned memory."""

cimport cython
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from cuferry._backends.cuda.context cimport Context, Status
from cuferry._backends.cuda.queues cimport Queue
from cuferry._host.source cimport Source

from collections import deque
from ctypes import c_void_p

cdef enum:
    SEGMENT_BYTES = 512 << 10  # also the most for one write: threads fill more than that sooner
    MOST_SEGMENTS = 8
    ALIGNMENT = 256

MOST_BYTES = SEGMENT_BYTES


@cython.final
cdef class Segment:
    cdef char* data
    cdef int64_t used
    cdef dict markers  # by queue, after the latest copy out of it

    cdef bint is_done(self) except -1:
        # Each is asked, since that also fixes the place of a marker that is still open.
        return all([marker.done() for marker in list(self.markers.values())])


@cython.final
cdef class Ring:
    """A thread takes a segment out while it writes, so no lock is needed beside the GIL."""

    cdef Context context
    cdef list open
    cdef object full  # the oldest first
    cdef int count

    def __init__(self, Context context):
        self.context, self.open, self.full = context, [], deque()

    def write(self, uint64_t address, Source source not None, Queue queue not None):
        """Takes up to MOST_BYTES. It waits only if the queues are a whole ring behind."""
        cdef Status status
        cdef int64_t nbytes = source.nbytes
        self.context.require_usable()
        if nbytes > SEGMENT_BYTES:
            raise ValueError(f"{nbytes} bytes do not fit a segment")
        if not nbytes:
            return
        cdef Segment segment = self.with_room(nbytes)
        cdef char* pinned = segment.data + segment.used
        try:
            if not source.fill(0, nbytes, pinned):  # too brief to be worth releasing the GIL
                source.raise_failure()
            with nogil:
                status = self.context.native.send(address, pinned, nbytes, queue.stream)
            self.context.check(status)
            segment.used += (nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
            segment.markers[queue] = queue.mark()
        finally:
            self.open.append(segment)

    def trim(self):
        """Lets go of the queues that are done with it."""
        cdef Segment segment
        for segment in [*self.open, *self.full]:
            markers = segment.markers.copy()
            if all([marker.done() for marker in markers.values()]) and segment.markers == markers:
                segment.markers = {}

    cdef Segment with_room(self, int64_t nbytes):
        cdef Segment segment
        while self.open:
            segment = self.open.pop()
            if segment.used + nbytes <= SEGMENT_BYTES:
                return segment
            try:
                segment.is_done()
            finally:
                self.full.append(segment)
        if self.full:
            segment = self.full.popleft()
            try:
                if self.count >= MOST_SEGMENTS:
                    for marker in list(segment.markers.values()):
                        marker.wait()
                if segment.is_done():
                    segment.used, segment.markers = 0, {}
                    return segment
            except BaseException:
                self.full.appendleft(segment)
                raise
            self.full.appendleft(segment)
        segment = Segment.__new__(Segment)
        segment.data = <char*><uintptr_t>self.context.get(c_void_p, "cuMemHostAlloc", SEGMENT_BYTES, 0)
        segment.markers = {}
        self.count += 1
        return segment
