// Integer arithmetic.
#pragma once

#include "values.h"

namespace cuferry::cpu::scalar {

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T multiply_add(T a, T b, T c) { return a * b + c; }
template <class Wide, class T> Wide multiply_wide(T a, T b) { return Wide(a) * Wide(b); }
template <class To, class From> To cast(From a) { return To(a); }
template <class T> T both(T a, T b) { return a & b; }
template <class T> T either(T a, T b) { return a | b; }
template <class T> T differ(T a, T b) { return a ^ b; }
template <class T> T least(T a, T b) { return a < b ? a : b; }
template <class T> T greatest(T a, T b) { return a < b ? b : a; }
template <class T> T magnitude(T a) { return a < 0 ? -a : a; }
template <class T> T choose(T a, T b, u32 first) { return first ? a : b; }
template <class T> T shift_left(T a, u32 by) { return (a << by % (8 * sizeof a)) & -T(by < 8 * sizeof a); }
template <class T> u32 less(T a, T b) { return a < b; }
template <class T> u32 not_less(T a, T b) { return a >= b; }
template <class T> u32 equal(T a, T b) { return a == b; }
template <class T> u32 unequal(T a, T b) { return a != b; }
// clang-format on

template <class T>
T shift_right(T a, u32 by) {
    constexpr u32 width = 8 * sizeof a;
    if constexpr (std::is_signed_v<T>) return a >> least(by, width - 1);
    return (a >> by % width) & -T(by < width);
}

// A double holds any quotient of 32 bits exactly enough, and divides in vector code. For a
// divisor of zero, the code from ptxas sets every bit of the quotient and of the remainder.
template <class T, bool wants_remainder>
T divide(T a, T b) {
    T quotient;
    if constexpr (sizeof(T) == 8) {
        quotient = b == 0 ? -1 : std::is_signed_v<T> && b == T(-1) ? -a : a / b;
    } else if constexpr (std::is_signed_v<T>) {
        double exact = double(a) / double(b | (b == 0));
        quotient = b == 0 ? -1 : s32(exact < 0x1p31 ? exact : -0x1p31);
    } else {
        auto real = [](u32 x) { return double(s32(x ^ 1u << 31)) + 0x1p31; };
        quotient = b == 0 ? -1 : b == 1 ? a : s32(real(a) / real(greatest(b, 2u)));
    }
    return wants_remainder && b ? a - quotient * b : quotient;
}

inline u32 high_unsigned(u32 a, u32 b) { return u64(a) * b >> 32; }
inline s32 high_signed(s32 a, s32 b) { return s64(a) * b >> 32; }
inline u64 wide_high_unsigned(u64 a, u64 b) { return static_cast<unsigned __int128>(a) * b >> 64; }
inline s64 wide_high_signed(s64 a, s64 b) { return __int128(a) * b >> 64; }

inline u32 low_of_24(u32 a, u32 b, u32 sign) {
    auto field = [&](u32 value) { return ((value & 0xffffff) ^ sign) - sign; };
    return field(a) * field(b);
}

template <class T>
T add_with_carry(T a, T b, u32 inverts, u32 carry) {
    return a + (b ^ -T(inverts)) + carry;
}

template <class T>
u32 carry_out(T a, T b, u32 inverts, u32 carry) {
    b ^= -T(inverts);
    return ((a & b) | ((a | b) & ~(a + b + carry))) >> (8 * sizeof(T) - 1);
}

// Each `sign` is the top bit of an element if it is signed, and otherwise zero.
template <unsigned count, unsigned skipped>
u32 dot(u32 a, u32 b, u32 total, u32 a_sign, u32 b_sign) {
    constexpr unsigned width = 32 / count;
    for (unsigned i = 0; i < count; i++) {
        u32 x = a >> i * width & ((1 << width) - 1), y = b >> (i + skipped) * 8 & 255;
        total += ((x ^ a_sign) - a_sign) * ((y ^ b_sign) - b_sign);
    }
    return total;
}

inline u32 extend_short(u32 value, u32 mask, u32 sign) { return ((value & mask) ^ sign) - sign; }

inline u32 is_within(u64 address, u64 start, u64 size) { return address - start < size; }

}  // namespace cuferry::cpu::scalar
