// The runtime as the Python extension uses it. Only kernels run here, never a user's host code.
#pragma once

#include "execute.h"

namespace cuferry::cpu {

void check_host_access(Address, Size, bool, Address) {}
void* host_allocate(Size, const void*) { return nullptr; }
bool host_free(void*, const char*) { return false; }
bool belongs_to_host(Worker&, Address, bool) { return false; }
std::optional<Record> describe_host_memory(Address) { return {}; }

// A module's heap is as large as on a GPU with this much memory: see cuda/program.py.
[[gnu::constructor]] static void grow_heap() {
    Size total = Size(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    Memory::instance().heap_limit = std::min<Size>(total / 64, 1 << 30);
}

// Unpacks a block of parameters and calls the kernel's function, which calls cuferry_launch.
using Entry = void (*)(const char* parameters);

struct Request {
    Index grid, extent;  // an empty grid only asks for `max_threads`
    Size shared_bytes;
    unsigned max_threads;
    std::string fault, output;
};

inline thread_local Request* current_request;
static RunParallel run_on_threads;  // the pool of _host/threads.pyx, which transfers use too

inline void submit(Address entry, const char* parameters, Request& request) {
    current_request = &request;
    reinterpret_cast<Entry>(entry)(parameters);
}

// Zero if there is no room.
inline Address allocate(Size size, int space, std::vector<Part>& parts) {
    std::sort(parts.begin(), parts.end(), [](const Part& a, const Part& b) {
        return std::pair(a.offset, a.size) < std::pair(b.offset, b.size);
    });
    LockedMemory memory;
    Allocation* allocation = memory->allocate(size, static_cast<Space>(space));
    if (!allocation) return 0;
    allocation->parts = std::move(parts);
    return allocation->bytes.start;
}

inline void release(Address address) {
    LockedMemory memory;
    memory->release(*memory->find(address));
}

inline bool in_heap(Address address) {
    LockedMemory memory;
    const Allocation* allocation = memory->find(address);
    return allocation && allocation->space == Space::heap;
}

inline Size heap_limit() { return LockedMemory()->heap_limit; }
inline void set_heap_limit(Size size) { LockedMemory()->heap_limit = size; }

inline void trim() { LockedMemory()->trim(); }

extern "C" void cuferry_launch(const Kernel* kernel, const void* arguments) {
    Request& request = *current_request;
    request.max_threads = kernel->max_threads;
    Launch launch{kernel, arguments, request.grid, request.extent, request.shared_bytes};
    if (launch.blocks() == 0) return;
    try {
        execute(launch, run_on_threads);
        if (launch.failed()) request.fault = launch.fault.json();
        request.output = printed_by(launch);
    } catch (const std::bad_alloc&) {
        // Kernels are compiled without the means to pass an exception on.
        request.fault = Record().text("kind", "out-of-memory").json();
    }
}

}  // namespace cuferry::cpu
