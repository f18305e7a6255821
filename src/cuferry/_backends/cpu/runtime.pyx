"""The engine: tracked memory, and kernels that it loads from PTX."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.string cimport memmove, memset
from libcpp.memory cimport unique_ptr
from libcpp.optional cimport optional
from libcpp.string cimport string
from libcpp.vector cimport vector

from cuferry._host.threads cimport Task, run_parallel

import threading

from cuferry._errors import DeviceError


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()


cdef extern from "cuferry/_backends/cpu/native/python.h" namespace "cuferry::cpu" nogil:
    cdef struct Index:
        unsigned x, y, z

    cdef cppclass Range:
        uintptr_t start

    cdef cppclass Part:
        size_t offset, size
        string label

    cdef cppclass Record:
        string json()

    cdef cppclass Signature:
        unsigned max_threads

    cdef cppclass Needs:
        bint synchronises_grid

    cdef cppclass NativeKernel "cuferry::cpu::Kernel":
        Signature signature
        Needs needs() except +

    cdef cppclass NativeImage "cuferry::cpu::Image":
        NativeImage(vector[string] units) except +
        const NativeKernel* kernel(size_t unit, string symbol) except +
        Range variable(size_t unit, string symbol)

    cdef enum Footprint "cuferry::cpu::Launch::Footprint":
        all_memory "cuferry::cpu::Launch::all"

    cdef cppclass Touch:
        pass

    cdef cppclass Launch:
        Footprint footprint
        const NativeKernel* kernel
        const void* parameters
        Index grid, block
        size_t shared_bytes, stack_limit
        bint checked
        void (*run_parallel)(int workers, Task task, void* context) noexcept nogil
        int (*should_stop)() noexcept nogil

    cdef cppclass Finding:
        string key
        Record record

    cdef cppclass Outcome:
        optional[Record] fault
        vector[Finding] findings
        string output
        vector[Touch] touches
        bint stopped

    cdef struct Runs:
        uintptr_t start
        size_t width, count, stride

    cdef cppclass StreamClock:
        pass

    cdef cppclass NativeStream "cuferry::cpu::Stream":
        pass

    cdef cppclass Ordering:
        const StreamClock& position(NativeStream&)
        const StreamClock& everything()
        void wait(NativeStream&, const StreamClock&) except +
        void finish(const StreamClock&) except +

    const size_t most_shared_bytes

    Outcome execute(Launch& launch) except +
    bint suits_processor()
    void grow_heap()
    uintptr_t native_allocate "cuferry::cpu::allocate"(size_t, int, vector[Part]&) except +
    void native_release "cuferry::cpu::release"(uintptr_t)
    bint native_in_heap "cuferry::cpu::in_heap"(uintptr_t)
    size_t native_heap_limit "cuferry::cpu::heap_limit"()
    void native_set_heap_limit "cuferry::cpu::set_heap_limit"(size_t)
    void native_trim "cuferry::cpu::trim"()
    void native_mark_spare "cuferry::cpu::mark_spare"(Runs vectors, size_t element) except +
    void follow_written(Runs target, Runs source) except +
    void note_users_launch(bint checked)
    Ordering& ordering()
    NativeStream* new_stream() except +
    vector[Finding] enqueue_launch(NativeStream&, uintptr_t, NativeKernel&, vector[Touch]&) except +
    vector[Finding] enqueue_copy(NativeStream&, uintptr_t, string, Runs, Runs) except +
    vector[Finding] check_transfer(uintptr_t, string, uintptr_t, size_t, bint) except +
    int usable_cores "cuferry::usable_cores"()


if not suits_processor():
    raise DeviceError(
        "This build of cuferry runs kernels only on processors with AVX2. Install it from source "
        "on this machine."
    )
grow_heap()

MOST_SHARED_BYTES = most_shared_bytes
cdef dict SPACES = {"device": 0, "managed": 1, "pinned": 2}


def cores():
    return usable_cores()


def allocate(size_t nbytes, str memory, parts):
    cdef vector[Part] named
    cdef Part part
    for offset, size, label in parts:
        part.offset, part.size, part.label = offset, size, label.encode()
        named.push_back(part)
    return native_allocate(nbytes, SPACES[memory], named)


def release(uintptr_t address):
    native_release(address)


def in_heap(uintptr_t address):
    return native_in_heap(address)


def heap_limit():
    return native_heap_limit()


def set_heap_limit(size_t nbytes):
    native_set_heap_limit(nbytes)


def trim():
    native_trim()


def zero(uintptr_t address, size_t nbytes):
    with nogil:
        memset(<void*>address, 0, nbytes)


def copy_runs(
    uintptr_t target,
    uintptr_t source,
    size_t width,
    size_t count,
    size_t target_stride,
    size_t source_stride,
):
    cdef size_t i
    with nogil:
        for i in range(count):
            memmove(<char*>target + i * target_stride, <char*>source + i * source_stride, width)


def mark_spare(uintptr_t vectors, size_t element, size_t count, size_t stride):
    native_mark_spare(Runs(vectors, 0, count, stride), element)


def mark_written(
    uintptr_t target,
    uintptr_t source,
    size_t width,
    size_t count=1,
    size_t target_stride=0,
    size_t source_stride=0,
):
    follow_written(
        Runs(target, width, count, target_stride), Runs(source, width, count, source_stride)
    )


cdef list listed(vector[Finding]& findings):
    return [(each.key, each.record.json()) for each in findings]


@cython.final
cdef class Position:
    cdef StreamClock clock

    def finish(self):
        ordering().finish(self.clock)


cdef Position position_at(const StreamClock& clock):
    cdef Position position = Position.__new__(Position)
    position.clock = clock
    return position


def after_everything():
    return position_at(ordering().everything())


def races_of_transfer(uintptr_t site, bytes name, uintptr_t address, size_t nbytes, bint write):
    return listed(check_transfer(site, name, address, nbytes, write))


@cython.final
cdef class Stream:
    cdef unique_ptr[NativeStream] native

    def __cinit__(self):
        self.native.reset(new_stream())

    def position(self):
        return position_at(ordering().position(self.native.get()[0]))

    def wait(self, Position position not None):
        ordering().wait(self.native.get()[0], position.clock)

    def note_copy(
        self,
        uintptr_t site,
        bytes name,
        uintptr_t target,
        uintptr_t source,
        size_t width,
        size_t count=1,
        size_t target_stride=0,
        size_t source_stride=0,
    ):
        cdef Runs to = Runs(target, width, count, target_stride)
        cdef Runs origin = Runs(source, width, count, source_stride)
        return listed(enqueue_copy(self.native.get()[0], site, name, to, origin))


@cython.final
cdef class Image:
    cdef unique_ptr[NativeImage] native

    def __init__(self, units):
        self.native.reset(new NativeImage(units))

    def kernel(self, size_t unit, str symbol):
        cdef Kernel kernel = Kernel.__new__(Kernel)
        kernel.image = self
        kernel.native = self.native.get().kernel(unit, symbol.encode())
        return kernel if kernel.native else None

    def variable(self, size_t unit, str symbol):
        return self.native.get().variable(unit, symbol.encode()).start or None


cdef int has_handler_raised() noexcept with gil:
    return check_signals() < 0


cdef int raise_what_is_set() except -1:
    return -1


@cython.final
cdef class Kernel:
    cdef Image image
    cdef const NativeKernel* native

    @property
    def max_threads(self):
        return self.native.signature.max_threads

    def synchronises_grid(self):
        return self.native.needs().synchronises_grid

    def launch(
        self,
        grid,
        block,
        size_t shared_bytes,
        const char* parameters,
        bint checked,
        size_t stack,
        bint is_users,
        Stream stream,
        uintptr_t site,
    ):
        cdef Launch launch
        cdef Outcome outcome
        launch.kernel, launch.parameters = self.native, parameters
        launch.grid.x, launch.grid.y, launch.grid.z = grid
        launch.block.x, launch.block.y, launch.block.z = block
        launch.shared_bytes, launch.checked, launch.stack_limit = shared_bytes, checked, stack
        launch.run_parallel = run_parallel
        if stream is not None:
            launch.footprint = all_memory
        if threading.current_thread() is threading.main_thread():  # which alone handles signals
            launch.should_stop = has_handler_raised
        with nogil:
            outcome = execute(launch)
        if is_users:
            note_users_launch(checked)
        if outcome.stopped:
            raise_what_is_set()
        fault = outcome.fault.value().json() if outcome.fault.has_value() else b""
        races = []
        if stream is not None and not fault:
            races = listed(
                enqueue_launch(stream.native.get()[0], site, self.native[0], outcome.touches)
            )
        return outcome.output, fault, listed(outcome.findings), races
