// Floating-point arithmetic, comparisons and conversions.
#pragma once

#include <limits>

#include "integers.h"

namespace cuferry::cpu::scalar {

#define CUFERRY_BUILT_IN(name)                          \
    template <class T, class... Rest>                   \
    T name(T first, Rest... rest) {                     \
        if constexpr (sizeof first == 4) {              \
            return __builtin_##name##f(first, rest...); \
        } else {                                        \
            return __builtin_##name(first, rest...);    \
        }                                               \
    }
// clang-format off
CUFERRY_BUILT_IN(fma) CUFERRY_BUILT_IN(sqrt) CUFERRY_BUILT_IN(fabs) CUFERRY_BUILT_IN(copysign)
CUFERRY_BUILT_IN(floor) CUFERRY_BUILT_IN(ceil) CUFERRY_BUILT_IN(trunc) CUFERRY_BUILT_IN(rint)
// clang-format on
#undef CUFERRY_BUILT_IN

    // The first four are in the order of rn, rz, rm and rp. Rounding to odd keeps enough for a
    // second rounding, to a format that is at least two bits shorter, to be correct.
    enum class Rounding : u8 {
        nearest,
        to_zero,
        down,
        up,
        nearest_away,
        to_odd
    };

constexpr u32 sign_bit = 1u << 31, single_infinity = 0x7f800000, single_nan = 0x7fffffff;

// A GPU has only one NaN for results in single precision. In double precision it keeps payloads.
inline float canonical(float x) { return x != x ? bit_cast<float>(single_nan) : x; }
inline double canonical(double x) { return x; }

// The result of arithmetic, before `canonical`. Further arithmetic can take it as it is.
template <class T>
struct Raw {
    T value;
    operator T() const { return canonical(value); }
};

template <class T>
Stored<T> to_bits(Raw<T> result) {
    return cpu::to_bits(T(result));
}
using cpu::to_bits;

// What .ftz does.
inline float flush(float x) {
    u32 bits = bit_cast<u32>(x);
    return bit_cast<float>(bits & single_infinity ? bits : bits & sign_bit);
}

// clang-format off
template <class T> Raw<T> add_reals(T a, T b) { return {a + b}; }
template <class T> Raw<T> subtract_reals(T a, T b) { return {a - b}; }
template <class T> Raw<T> multiply_reals(T a, T b) { return {a * b}; }
template <class T> Raw<T> fused(T a, T b, T c) { return {fma(a, b, c)}; }
template <class T> Raw<T> divide_reals(T a, T b) { return {a / b}; }
template <class T> Raw<T> reciprocal(T a) { return {1 / a}; }
template <class T> Raw<T> root(T a) { return {sqrt(a)}; }
template <class T> Raw<T> reciprocal_root(T a) { return {1 / sqrt(a)}; }
template <class T> Raw<T> negate(T a) { return {-a}; }
template <class T> Raw<T> absolute(T a) { return {fabs(a)}; }
template <class T> T copy_sign(T a, T b) { return copysign(b, a); }
// clang-format on

// A number wins over a NaN, and -0 is less than +0.
template <class T, bool greatest>
Raw<T> extreme(T a, T b) {
    T tie = from_bits<T>(greatest ? to_bits(a) & to_bits(b) : to_bits(a) | to_bits(b));
    T other = (greatest ? a < b : b < a) | (a != a) ? b : a;
    return {a == b ? tie : other};
}

inline float keep_nan(float result, float a, float b) {
    return __builtin_isunordered(a, b) ? bit_cast<float>(single_nan) : result;
}

inline float multiply_signs(float result, u32 a, u32 b) {
    return canonical(copysign(result, bit_cast<float>(a ^ b)));
}

template <auto function, class... Operands>
Raw<float> flushed(Operands... operands) {
    return {flush(function(flush(operands)...).value)};
}

// A comparison is the set of the outcomes for which it holds.
enum Relation : unsigned { below = 1, same = 2, above = 4, unordered = 8 };

template <class T, unsigned outcomes>
bool holds(T a, T b) {
    if constexpr (outcomes & unordered) return !holds<T, 15 - outcomes>(a, b);
    if (outcomes == below) return a < b;
    if (outcomes == same) return a == b;
    if (outcomes == (below | same)) return a <= b;
    if (outcomes == above) return a > b;
    if (outcomes == (above | same)) return a >= b;
    return outcomes & same ? !__builtin_isunordered(a, b) : (a < b) | (a > b);
}

template <class T, Rounding rounding>
T to_whole(T x) {
    if (rounding == Rounding::down) return canonical(floor(x));
    if (rounding == Rounding::up) return canonical(ceil(x));
    return canonical(rounding == Rounding::to_zero ? trunc(x) : rint(x));
}

// A NaN gives only the top bit if either type has 64 bits, and otherwise zero.
template <class To, class From>
To truncate(From x) {
    using Limits = std::numeric_limits<To>;
    constexpr From least = Limits::min(), beyond = From(Limits::max() / 2 + 1) * 2;
    constexpr To for_nan =
        sizeof(To) == 8 || sizeof(From) == 8 ? To(Word(1) << (8 * sizeof(To) - 1)) : 0;
    From above = x > least ? x : least;
    To inside = To(above < beyond ? above : 0);
    return x != x ? for_nan : x >= beyond ? Limits::max() : inside;
}

template <class T>
T clamp_to_unit(T x) {
    return x > 0 ? x < 1 ? x : 1 : 0;
}

inline float rectify(float x) { return x <= 0 ? 0 : x; }
inline u32 flush_short(u32 bits, u32 exponent) { return bits & exponent ? bits : bits & 0x8000; }

inline u32 odd_one(u32 below, u32 above) { return below & 1 ? below : above; }

// The commonest conversions of `Format` again, in forms that compile to vector code.

inline float from_f16(u32 bits) {
    s32 rest = bits & 0x7fff;
    u32 size = rest < 0x400 ? bit_cast<u32>(rest * 0x1p-24f) : (rest << 13) + (112 << 23);
    if (rest == 0x7c00) size = single_infinity;
    return bit_cast<float>(rest > 0x7c00 ? single_nan : (bits << 16 & sign_bit) | size);
}

inline u32 to_f16(float value) {
    s32 rest = bit_cast<u32>(value) & ~sign_bit;
    s32 normal = (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    s32 subnormal = bit_cast<s32>(fabs(value) + 0.5f) - bit_cast<s32>(0.5f);
    u32 size = rest < 113 << 23 ? subnormal : least(normal, 0x7c00);
    return value != value ? 0x7fff : (bit_cast<u32>(value) >> 16 & 0x8000) | size;
}

inline float from_bf16(u32 bits) { return bit_cast<float>(bits << 16); }

inline u32 to_bf16(float value) {
    u32 bits = bit_cast<u32>(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace cuferry::cpu::scalar
