#pragma once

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

}  // namespace cuferry
