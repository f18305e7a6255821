"""Transfers between host and device: the lanes that they borrow, and how they are cut up."""

import threading
from ctypes import c_void_p

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy
from libcpp cimport bool
from libcpp.algorithm cimport reverse
from libcpp.vector cimport vector

from cuferry._backends.cuda.context cimport Context, Driver, Handle, Status, host_memory_type
from cuferry._backends.cuda.queues cimport Marker, Queue
from cuferry._host.source cimport HostRange, Source
from cuferry._host.threads cimport copy_workers, run_parallel

from cuferry._backends.cuda.driver import CU
from cuferry._errors import OutOfMemoryError

cnp.import_array()


cdef extern from "cuferry/include/cuferry/internal/pipeline.h" namespace "cuferry" nogil:
    cdef struct Lane:
        Handle stream
        Handle crossed[2]
        char* chunks[2]

    cdef struct Verbatim:
        int64_t start, stop
        const char* host

    ctypedef bool (*Fill)(void* source, int64_t start, int64_t stop, char* out) noexcept

    cdef cppclass Transfer "cuferry::Transfer<cuferry::Driver>":
        const Driver* driver
        vector[Lane] lanes
        uint64_t device
        int64_t nbytes
        Fill fill
        void* source
        char* out
        bool is_bus_busy, leaves_last_wait
        vector[Verbatim] verbatim
        Status status
        bool refused
        int workers_wanted(int (*available)() noexcept nogil)
        int lanes_wanted(int workers)
        int cut(int workers)

    const size_t MOST_LANES "cuferry::kMostLanes"
    const int64_t CHUNK_BYTES "cuferry::kChunkBytes"
    const int64_t SMALLEST_PIECE_BYTES "cuferry::kSmallestPiece"
    const int64_t LONGEST_INLINED_BYTES "cuferry::kLongestInlined"
    void work "cuferry::Transfer<cuferry::Driver>::work"(void* transfer, int worker) noexcept

cdef enum:
    SMALLEST_DIRECT_READ = 8 << 10  # less is copied before the driver says if it is pinned
    SMALLEST_DIRECT_WRITE = 64 << 10  # and less joins its neighbours sooner than it crosses alone


# The bytes of a source from `start` on.
cdef struct Part:
    PyObject* source
    int64_t start


cdef bool fill_from(void* context, int64_t start, int64_t stop, char* out) noexcept nogil:
    cdef Part* part = <Part*>context
    return (<Source>part.source).fill(part.start + start, part.start + stop, out)


cdef bint is_open(marker):
    """Whether it still stands at the end of its queue."""
    return type(marker) is Marker and (<Marker>marker).queue.open_marker is marker


@cython.final
cdef class Staging:
    """Lanes are made when they are first needed, and kept. The GIL guards the idle ones."""

    cdef Context context
    cdef vector[Lane] idle
    cdef size_t lane_count
    cdef int waiters
    cdef object returned

    def __init__(self, Context context):
        self.context = context
        self.idle.reserve(MOST_LANES)
        self.returned = threading.Condition()

    cpdef bint is_pinned(self, uint64_t host, int64_t nbytes) except -1:
        cdef uint64_t first = 0, last = 0
        cdef unsigned kind = 0
        self.context.require_usable()
        self.context.check(self.context.native.find(host, kind, first))
        if kind != host_memory_type or not nbytes:
            return False
        self.context.check(self.context.native.find(host + nbytes - 1, kind, last))
        return kind == host_memory_type and first == last

    def is_known(self, uint64_t address):
        cdef uint64_t number = 0
        cdef unsigned kind = 0
        self.context.require_usable()
        return not self.context.native.find(address, kind, number).code and kind != 0

    def zero(self, uint64_t address, size_t nbytes, Queue queue not None):
        cdef Status status
        if nbytes:
            self.context.require_usable()
            with nogil:
                status = self.context.native.zero(address, nbytes, queue.stream)
            self.context.check(status)

    def write(self, uint64_t address, Source source not None, meanwhile=None):
        """What lies in pinned memory crosses the bus from there, while the rest is staged."""
        cdef vector[HostRange] ranges, pinned, pageable
        cdef vector[Lane] lanes
        cdef HostRange each
        cdef Status status
        cdef int64_t nbytes, done = 0
        cdef bint are_lanes_in_use = False
        self.context.require_usable()
        if not source.nbytes:
            return
        source.list_ranges(0, LONGEST_INLINED_BYTES, ranges)
        for each in ranges:
            nbytes = each.stop - each.start
            if nbytes >= SMALLEST_DIRECT_WRITE and self.is_pinned(<uintptr_t>each.host, nbytes):
                pinned.push_back(each)
            else:
                pageable.push_back(each)
        reverse(pageable.begin(), pageable.end())  # `stage` takes them off the back
        try:
            self.borrow(lanes, 1)
            for each in pinned:
                with nogil:
                    status = self.context.native.send(
                        address + each.start, each.host, each.stop - each.start, lanes[0].stream
                    )
                self.context.check(status)
            pinned.push_back(HostRange(source.nbytes, source.nbytes, NULL))  # ends the last part
            for each in pinned:
                if done < each.start:
                    if are_lanes_in_use:
                        self.context.check(self.await_lanes(lanes))
                    self.stage(lanes, address, source, done, each.start, pageable)
                    are_lanes_in_use = True
                done = each.stop
            if meanwhile is not None:
                meanwhile()
        finally:
            status = self.await_lanes(lanes)
            self.give_back(lanes)
        self.context.check(status)

    cdef int stage(
        self, vector[Lane]& lanes, uint64_t address, Source source, int64_t start, int64_t stop,
        vector[HostRange]& ranges,
    ) except -1:
        """The last of these bytes may still be crossing when it returns."""
        cdef Transfer transfer
        cdef HostRange each
        cdef Part part = Part(<PyObject*>source, start)
        transfer.device, transfer.nbytes = address + start, stop - start
        transfer.is_bus_busy, transfer.leaves_last_wait = stop - start < source.nbytes, True
        transfer.fill = fill_from
        transfer.source = &part
        while not ranges.empty() and ranges.back().start < stop:
            each = ranges.back()
            transfer.verbatim.push_back(Verbatim(each.start - start, each.stop - start, each.host))
            ranges.pop_back()
        self.run(transfer, lanes, source.needs_gil)
        if transfer.refused:
            source.raise_failure()
        return 0

    cdef Status await_lanes(self, vector[Lane]& lanes) noexcept:
        cdef Status status
        if lanes.size() and lanes[0].stream:
            with nogil:
                status = self.finish(lanes[0].stream)
        return status

    def read(self, uint64_t address, cnp.ndarray out not None, pending=()):
        cdef Transfer transfer
        cdef vector[Lane] lanes
        if not (cnp.PyArray_IS_C_CONTIGUOUS(out) and cnp.PyArray_ISWRITEABLE(out)):
            raise ValueError("the buffer is not contiguous and writable")
        cdef int64_t nbytes = cnp.PyArray_NBYTES(out)
        cdef bint is_direct = self.goes_direct(out.data, nbytes)
        cdef bint is_one_copy = is_direct or 0 < nbytes <= SMALLEST_PIECE_BYTES
        cdef Queue queue = None
        for marker in pending:
            if is_one_copy and is_open(marker) and queue in (None, (<Marker>marker).queue):
                queue = (<Marker>marker).queue  # following its work saves a round trip
            else:
                marker.wait()
        if is_one_copy:
            self.read_at_once(address, out.data, nbytes, is_direct, queue)
            return
        transfer.device, transfer.nbytes, transfer.out = address, nbytes, out.data
        self.context.require_usable()
        try:
            if nbytes:
                self.run(transfer, lanes, False)
        finally:
            self.give_back(lanes)

    cdef bint goes_direct(self, const char* host, int64_t nbytes) except -1:
        return nbytes >= SMALLEST_DIRECT_READ and self.is_pinned(<uintptr_t>host, nbytes)

    cdef int read_at_once(
        self, uint64_t address, char* out, int64_t nbytes, bint is_direct, Queue queue
    ) except -1:
        """On `queue`, or on a lane's stream for None."""
        cdef vector[Lane] lanes
        cdef Status status
        cdef Handle stream
        self.context.require_usable()
        cdef Marker covered = None if queue is None else queue.open_marker
        if covered is not None:
            queue.open_marker = None
        try:
            self.borrow(lanes, 1)
            stream = lanes[0].stream if queue is None else queue.stream
            with nogil:
                status = self.context.native.receive(
                    out if is_direct else lanes[0].chunks[0], address, nbytes, stream
                )
                if not status.code:
                    status = self.finish(stream)
                if not (status.code or is_direct):
                    memcpy(out, lanes[0].chunks[0], nbytes)
        finally:
            self.give_back(lanes)
        self.context.check(status)
        if covered is not None:
            covered.reached = True
            self.context.deferred.collect()
        return 0

    cdef Status finish(self, Handle stream) noexcept nogil:
        """After a failure it waits once more, since the host's bytes are about to be let go."""
        cdef Status status = self.context.native.synchronize(stream)
        if status.code:
            self.context.native.synchronize(stream)
        return status

    cdef int run(self, Transfer& transfer, vector[Lane]& lanes, bint needs_gil) except -1:
        """It adds to `lanes`, which the caller gives back."""
        cdef int workers = transfer.workers_wanted(copy_workers)
        self.borrow(lanes, transfer.lanes_wanted(workers))
        transfer.driver, transfer.lanes = &self.context.native, lanes
        workers = transfer.cut(workers)
        if needs_gil:
            run_parallel(workers, work, &transfer)
        else:
            with nogil:
                run_parallel(workers, work, &transfer)
        return self.context.check(transfer.status)

    cdef int borrow(self, vector[Lane]& lanes, size_t wanted) except -1:
        """Leaves at least one lane in `lanes`, and `wanted` if that takes no waiting."""
        while lanes.size() < wanted:
            if not self.idle.empty():
                lanes.push_back(self.idle.back())
                self.idle.pop_back()
            elif self.lane_count < MOST_LANES:
                try:
                    lanes.push_back(self.new_lane())
                except OutOfMemoryError:
                    if lanes.empty():
                        raise
                    break
            elif lanes.empty():
                self.wait_for_lane()
            else:
                break
        # Only now, since streams that are many share hardware queues, and then wait for each other.
        if not lanes[0].stream:
            stream = self.context.get(c_void_p, "cuStreamCreate", CU.STREAM_NON_BLOCKING)
            lanes[0].stream = <Handle><uintptr_t>stream
        return 0

    cdef wait_for_lane(self):
        self.waiters += 1
        try:
            with self.returned:
                if self.idle.empty() and self.lane_count == MOST_LANES:
                    self.returned.wait()
        finally:
            self.waiters -= 1

    cdef int give_back(self, vector[Lane]& lanes) except -1:
        self.idle.insert(self.idle.end(), lanes.rbegin(), lanes.rend())
        if self.waiters:
            with self.returned:
                self.returned.notify_all()
        return 0

    cdef Lane new_lane(self) except *:
        cdef Lane lane
        cdef Context context = self.context
        cdef int side
        lane.stream = lane.crossed[0] = lane.crossed[1] = NULL
        self.lane_count += 1
        try:
            for side in range(2):
                lane.crossed[side] = context.take_event()
            chunks = context.get(c_void_p, "cuMemHostAlloc", 2 * CHUNK_BYTES, 0)
        except BaseException:
            self.lane_count -= 1
            for side in range(2):
                if lane.crossed[side]:
                    context.return_event(lane.crossed[side])
            raise
        lane.chunks[0] = <char*><uintptr_t>chunks
        lane.chunks[1] = lane.chunks[0] + CHUNK_BYTES
        return lane
