# distutils: extra_compile_args = --param=asan-stack=0
# Under `make sanitize`, marks on the stack would go stale, since kernels swap their stacks.
"""The native runtime: tracked memory and launches. Compiled kernels link against this library."""

from libc.stdint cimport uintptr_t
from libc.string cimport memmove, memset
from libcpp.string cimport string
from libcpp.vector cimport vector

from cuferry._host.threads cimport Task, run_parallel


cdef extern from "cuferry/_backends/cpu/native/python.h" namespace "cuferry::cpu" nogil:
    cdef struct Index:
        unsigned x, y, z

    cdef cppclass Part:
        size_t offset, size
        string label

    cdef cppclass Request:
        Index grid, extent
        size_t shared_bytes
        unsigned max_threads
        string fault, output

    const size_t most_shared_bytes
    void (*run_on_threads)(int workers, Task task, void* context) noexcept

    void submit(uintptr_t entry, const char* parameters, Request& request)
    uintptr_t native_allocate "cuferry::cpu::allocate"(size_t, int, vector[Part]&) except +
    void native_release "cuferry::cpu::release"(uintptr_t)
    bint native_in_heap "cuferry::cpu::in_heap"(uintptr_t)
    size_t native_heap_limit "cuferry::cpu::heap_limit"()
    void native_set_heap_limit "cuferry::cpu::set_heap_limit"(size_t)
    void native_trim "cuferry::cpu::trim"()
    int usable_cores "cuferry::usable_cores"()


run_on_threads = run_parallel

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


def max_threads(uintptr_t entry, const char* parameters):
    cdef Request request
    request.grid = Index(0, 0, 0)
    submit(entry, parameters, request)
    return request.max_threads


def launch(uintptr_t entry, grid, block, size_t shared_bytes, const char* parameters):
    cdef Request request
    request.grid.x, request.grid.y, request.grid.z = grid
    request.extent.x, request.extent.y, request.extent.z = block
    request.shared_bytes = shared_bytes
    with nogil:
        submit(entry, parameters, request)
    return request.output, request.fault
