// Any address will do for these.
#pragma once

#include <cstddef>

namespace cuferry {

inline void prefetch(const void* address) {
    __builtin_prefetch(address);
    asm volatile("");  // else GCC drops a function or loop that does nothing but prefetch
}

inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));  // needs no -m flag
#else
    __builtin_prefetch(address, 1);
    asm volatile("");
#endif
}

// For a short array that is about to be copied. The processor finds the rest of a long one itself.
inline void prefetch_bytes(const char* data, std::size_t count) {
    // No branch depends on the count, since it would be mispredicted.
    std::size_t last = count - !!count;
    auto line = [&](std::size_t at) { prefetch(data + (at < last ? at : last)); };
    line(0), line(64), line(128), line(192), line(256), line(320), line(384), line(448);
}

}  // namespace cuferry
