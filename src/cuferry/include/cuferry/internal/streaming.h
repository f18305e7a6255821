#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace cuferry {

// memcpy past the cache, for one piece of a long transfer. The C library sees only the piece, and
// would write it through the cache.
inline void stream_bytes(char* out, const char* source, size_t count) {
#ifdef __SSE2__
    constexpr size_t kLine = 64, kPage = 4096, kPages = 4;
    if (count >= kPages * kPage + kLine) {
        size_t done = -uintptr_t(out) % kLine;
        std::memcpy(out, source, done);
        // Several pages at once, since the processor prefetches within each on its own.
        for (; done + kPages * kPage <= count; done += kPages * kPage) {
            for (size_t line = done; line < done + kPage; line += kLine) {
                for (size_t at = line; at < line + kPages * kPage; at += kPage) {
                    auto* from = reinterpret_cast<const __m128i*>(source + at);
                    auto* to = reinterpret_cast<__m128i*>(out + at);
                    for (int i = 0; i < 4; i++) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
                }
            }
        }
        _mm_sfence();
        out += done, source += done, count -= done;
    }
#endif
    std::memcpy(out, source, count);
}

}  // namespace cuferry
