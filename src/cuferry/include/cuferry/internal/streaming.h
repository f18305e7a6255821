#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace cuferry {

// memcpy past the cache, for one piece of a long transfer. The C library sees only the piece, and
// would write it through the cache.
inline void stream_bytes(char* out, const char* source, size_t count) {
#ifdef __SSE2__
    // In assembly, since <emmintrin.h> would add to every compile.
    typedef long long Wide __attribute__((vector_size(16), may_alias));
    constexpr size_t kLine = 64, kPage = 4096, kPages = 4;
    if (count >= kPages * kPage + kLine) {
        size_t done = -uintptr_t(out) % kLine;
        std::memcpy(out, source, done);
        // Several pages at once, since the processor prefetches within each on its own.
        for (; done + kPages * kPage <= count; done += kPages * kPage) {
            for (size_t line = done; line < done + kPage; line += kLine) {
                for (size_t at = line; at < line + kPages * kPage; at += kPage) {
                    for (size_t i = 0; i < kLine; i += sizeof(Wide)) {
                        Wide bytes;
                        std::memcpy(&bytes, source + at + i, sizeof bytes);
                        auto* to = reinterpret_cast<Wide*>(out + at + i);
                        __asm__("movntdq %1, %0" : "=m"(*to) : "x"(bytes));
                    }
                }
            }
        }
        __asm__ volatile("sfence" ::: "memory");
        out += done, source += done, count -= done;
    }
#endif
    std::memcpy(out, source, count);
}

}  // namespace cuferry
