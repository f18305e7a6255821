// The engine as the Python extension uses it.
#pragma once

#include <unistd.h>

#include "engine.h"
#include "python/spare_room.h"
#include "python/timeline.h"

namespace cuferry::cpu {

// A module's heap is as large as on a GPU with this much memory: see cuda/program.py.
inline void grow_heap() {
    Size total = Size(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    LockedMemory()->heap_limit = std::min<Size>(total / 64, 1 << 30);
}

inline bool suits_processor() {
#if NEEDS_AVX2
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
#else
    return true;
#endif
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
    ordering().forget(allocation->bytes);
    return allocation->bytes.start;
}

inline void release(Address address) {
    LockedMemory memory;
    SpareRoom::instance().forget(address);
    memory->release(*memory->find(address));
}

inline bool in_heap(Address address) {
    LockedMemory memory;
    const Allocation* allocation = memory->find(address);
    return allocation && allocation->space == Space::heap;
}

inline Size heap_limit() { return LockedMemory()->heap_limit; }
inline void set_heap_limit(Size size) { LockedMemory()->heap_limit = size; }

inline void trim() {
    trim_shadow_memory();
    LockedMemory()->trim();
}

}  // namespace cuferry::cpu
