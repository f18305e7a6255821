// Integers and their bits. Code that is compiled while a kernel runs includes this, so it is light.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuferry::cpu {

using Size = std::size_t;
using Address = std::uintptr_t;
using Word = std::uint64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

inline unsigned lowest(Word bits) { return __builtin_ctzll(bits); }
inline unsigned highest(Word bits) { return 63 - __builtin_clzll(bits); }
inline unsigned count_bits(Word bits) { return __builtin_popcountll(bits); }
inline Word low_bits(unsigned count) { return count >= 64 ? ~Word(0) : (Word(1) << count) - 1; }

template <class To, class From>
To bit_cast(From from) {
    return __builtin_bit_cast(To, from);
}

}  // namespace cuferry::cpu
