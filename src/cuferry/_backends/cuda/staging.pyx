"""Transfers between host and device: the lanes that they borrow, and how they are cut up."""

import threading
from contextlib import ExitStack
from ctypes import c_void_p

cimport cython
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from cuferry._backends.cuda.context cimport Context, Driver, Handle, Status
from cuferry._host.source cimport Source
from cuferry._host.threads cimport copy_workers, run_parallel

from cuferry._backends.cuda.driver import CU
from cuferry._errors import OutOfMemoryError


cdef extern from "pipeline.h" namespace "cuferry" nogil:
    cdef struct Lane:
        Handle stream
        Handle crossed[2]
        char* chunks[2]

    ctypedef bool (*Fill)(void* source, int64_t start, int64_t stop, char* out) noexcept

    cdef cppclass Transfer:
        const Driver* driver
        vector[Lane] lanes
        uint64_t device
        int64_t nbytes, piece_bytes
        Fill fill
        void* source
        char* out
        Status status
        atomic[bool] refused

    const int SENDING_LANES "cuferry::kSendingLanes"
    void work "cuferry::Transfer::work"(void* transfer, int worker) noexcept

# Measured on PCIe 5. Smaller chunks leave the bus idle between copies, and larger ones send the
# bytes through main memory instead of the cache.
cdef int64_t CHUNK_BYTES = 2 << 20
cdef size_t MOST_LANES = 16
cdef int64_t SMALLEST_PIECE_BYTES = 256 << 10  # below it the driver's calls cost more than the copy
cdef int64_t BYTES_PER_WORKER = 512 << 10  # less is done before another thread has woken
cdef int64_t PIECES_PER_LANE = 2


cdef bool fill_from(void* source, int64_t start, int64_t stop, char* out) noexcept nogil:
    return (<Source>source).fill(start, stop, out)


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

    def write(self, uint64_t address, Source source not None):
        cdef Transfer transfer
        transfer.device = address
        transfer.nbytes = source.nbytes
        transfer.fill = fill_from
        transfer.source = <void*>source
        self.run(transfer)
        if transfer.refused.load():
            source.raise_failure()

    def read(self, uint64_t address, unsigned char[::1] out not None):
        cdef Transfer transfer
        transfer.device = address
        transfer.nbytes = out.shape[0]
        transfer.out = <char*>&out[0] if out.shape[0] else NULL
        self.run(transfer)

    cdef int run(self, Transfer& transfer) except -1:
        self.context.require_usable()
        if transfer.nbytes == 0:
            return 0
        cdef int64_t workers = transfer.nbytes // BYTES_PER_WORKER - 1
        workers = min(workers, copy_workers()) if workers > 1 else 1
        transfer.driver = &self.context.native
        try:
            if transfer.out:
                self.borrow(transfer.lanes, workers)
                workers, transfer.piece_bytes = transfer.lanes.size(), CHUNK_BYTES
            else:
                is_lone = transfer.nbytes <= SMALLEST_PIECE_BYTES
                self.borrow(transfer.lanes, 1 if is_lone else min(2 * workers, SENDING_LANES))
                transfer.piece_bytes = 2 * CHUNK_BYTES
            while (
                transfer.piece_bytes > SMALLEST_PIECE_BYTES
                and transfer.piece_bytes * PIECES_PER_LANE * <int64_t>transfer.lanes.size()
                > transfer.nbytes
            ):
                transfer.piece_bytes //= 2
            with nogil:
                run_parallel(workers, work, &transfer)
        finally:
            self.give_back(transfer.lanes)
        return self.context.check(transfer.status)

    cdef int borrow(self, vector[Lane]& lanes, size_t wanted) except -1:
        """Adds at least one lane to `lanes`, and `wanted` if that takes no waiting."""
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
        lane.crossed[0] = lane.crossed[1] = NULL
        self.lane_count += 1
        try:
            with ExitStack() as undo:
                stream = context.get(c_void_p, "cuStreamCreate", CU.STREAM_NON_BLOCKING)
                undo.callback(context.call, "cuStreamDestroy_v2", stream)
                for side in range(2):
                    lane.crossed[side] = context.take_event()
                chunks = context.get(c_void_p, "cuMemHostAlloc", 2 * CHUNK_BYTES, 0)
                undo.pop_all()
        except BaseException:
            self.lane_count -= 1
            for side in range(2):
                if lane.crossed[side]:
                    context.return_event(lane.crossed[side])
            raise
        lane.stream = <Handle><uintptr_t>stream
        lane.chunks[0] = <char*><uintptr_t>chunks
        lane.chunks[1] = lane.chunks[0] + CHUNK_BYTES
        return lane
