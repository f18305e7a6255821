// Counting, finding and moving bits.
#pragma once

#include "integers.h"

namespace cuferry::cpu::scalar {

template <class T>
constexpr u32 width_of = 8 * sizeof(T);

// Unlike C++'s, these shifts take any count.
template <class T>
T shift_up(T value, u32 count) {
    return count < width_of<T> ? value << (count & (width_of<T> - 1)) : 0;
}

template <class T>
T shift_down(T value, u32 count) {
    return count < width_of<T> ? value >> (count & (width_of<T> - 1)) : 0;
}

template <class T>
T ones(u32 count) {
    return ~shift_up(~T(0), count);
}

// AVX2 has no instruction for this one or the next.
inline u32 population(u32 x) {
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    x += x >> 8;
    return (x + (x >> 16)) & 63;
}

inline u32 leading_zeros(u32 x) {
    s32 upper = x >> 8, part = upper ? upper : x;  // a float holds either exactly
    return least((upper ? 150 : 158) - (bit_cast<s32>(float(part)) >> 23), 32);
}

inline u32 wide_population(u64 x) { return count_bits(x); }
inline u32 wide_leading_zeros(u64 x) { return x ? 63 - highest(x) : 64; }

inline u32 reverse(u32 x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

inline u64 wide_reverse(u64 x) { return u64(reverse(x)) << 32 | reverse(x >> 32); }

inline u32 found_position(u32 zeros, u32 width, u32 flip) {
    return zeros == width ? ~0u : zeros ^ flip;
}

// A field's start or length. PTX takes it modulo 256, which a GPU does only for 32-bit values.
template <class T>
u32 field_count(u32 count) {
    return sizeof(T) == 8 ? least(count, 255u) : count & 255;
}

template <class T>
T extract(T value, u32 start, u32 length) {
    return shift_down(value, field_count<T>(start)) & ones<T>(field_count<T>(length));
}

template <class T>
T extract_signed(T value, u32 start, u32 length) {
    start = field_count<T>(start), length = field_count<T>(length);
    u32 end = least(start + length, width_of<T>);
    T sign = length ? shift_down(value, end - 1) & 1 : 0;
    return extract(value, start, length) | shift_up(-sign, end - least(start, end));
}

template <class T>
T insert(T field, T base, u32 start, u32 length) {
    T mask = shift_up(ones<T>(field_count<T>(length)), field_count<T>(start));
    return (base & ~mask) | (shift_up(field, field_count<T>(start)) & mask);
}

template <bool left>
u32 funnel(u32 low, u32 high, u32 count, u32 used) {
    count = least(count & used, 32u);
    return shift_up(high, left ? count : 32 - count) | shift_down(low, left ? 32 - count : count);
}

inline u32 permute(u32 a, u32 b, u32 selectors) {
    auto byte = [&](u32 selector) {
        s32 top = (selector & 4 ? b : a) << (~selector & 3) * 8;
        return u32(selector & 8 ? top >> 31 : top) >> 24;
    };
    return byte(selectors) | byte(selectors >> 4) << 8 | byte(selectors >> 8) << 16 |
           byte(selectors >> 12) << 24;
}

inline u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
    auto choose = [](u32 bits, u32 if_set, u32 if_clear) {
        return (bits & if_set) | (~bits & if_clear);
    };
    auto by_c = [&](u32 rest) { return choose(c, -(rest >> 1 & 1), -(rest & 1)); };
    auto by_b = [&](u32 rest) { return choose(b, by_c(rest >> 2), by_c(rest)); };
    return choose(a, by_b(table >> 4), by_b(table));
}

inline u64 join_words(u32 low, u32 high) { return low | u64(high) << 32; }
inline u32 join_halves(u16 low, u16 high) { return low | u32(high) << 16; }
inline u32 join_bytes(u8 low, u8 high) { return low | u32(high) << 8; }
inline u32 high_word(u64 both) { return both >> 32; }
inline u32 high_half(u32 both) { return both >> 16; }
inline u32 high_byte(u32 both) { return both >> 8; }

inline u32 part_of(u64 piece, u32 shift) { return piece >> shift % 64; }
inline u64 with_part(u64 piece, u32 part, u32 shift, u64 mask) {
    return (piece & ~mask) | (u64(part) << shift % 64 & mask);
}

inline u32 look_up(u32 a, u32 b, u32 table) { return table >> ((2 * a + b) & 3) & 1; }

inline u32 spread(u32 low, u32 high, u32 if_low, u32 if_high) {
    return (-low & if_low) | (-high & if_high);
}

inline bool is_not_negative(s32 value) { return value >= 0; }

inline u32 join(u32 low, u32 high, u32 width) { return low | high << (width & 31); }

}  // namespace cuferry::cpu::scalar
