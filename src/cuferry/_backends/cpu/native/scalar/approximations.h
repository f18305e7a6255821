// The functions that a GPU approximates in hardware. PTX only bounds their errors. These use
// nothing but IEEE arithmetic, so every machine gives the same answers, and compile to vector code.
#pragma once

#include "reals.h"

namespace cuferry::cpu::scalar::approximate {

constexpr double ln2 = 0.6931471805599453, pi = 3.141592653589793;

// The coefficients start with the constant.
template <class... Rest>
inline double polynomial(double x, double first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return first;
    } else {
        return first + x * polynomial(x, rest...);
    }
}

// For powers within the exponents of `double`.
inline double power_of_two(double power) {
    constexpr double shifter = 0x1.8p52 + 1023;  // leaves a biased exponent in the lowest bits
    double shifted = power + shifter, x = (power - (shifted - shifter)) * ln2;
    double series =
        polynomial(x, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320);
    return series * bit_cast<double>(bit_cast<u64>(shifted) << 52);
}

inline float limited(float x, float most) { return fabs(x) > most ? copysign(most, x) : x; }

inline float ex2(float x) { return canonical(float(power_of_two(limited(x, 160)))); }

inline float lg2(float x) {
    bool is_tiny = x < 0x1p-126f;
    s32 bits = bit_cast<s32>(is_tiny ? x * 0x1p24f : x);
    s32 exponent = (bits - bit_cast<s32>(0.70710678f)) >> 23;
    double near_one = bit_cast<float>(bits - s32(u32(exponent) << 23));
    double s = (near_one - 1) / (near_one + 1);
    double series = s * polynomial(s * s, 1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11);
    float result = (exponent - (is_tiny ? 24 : 0)) + series * (2 / ln2);
    if (x == __builtin_inff()) result = x;
    if (x == 0) result = -__builtin_inff();
    return x >= 0 ? result : bit_cast<float>(single_nan);
}

template <bool is_cosine, bool in_turns = false>
float sine(float angle) {
    double half_turns = angle * (in_turns ? 2 : 1 / pi);
    double whole = rint(half_turns) + 0.0;  // never -0
    double rest = half_turns - whole, x = (is_cosine ? 0.5 - fabs(rest) : rest) * pi;
    double sign = 1 - 2 * fabs(whole - 2 * rint(whole / 2));
    double series = polynomial(x * x, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                               1. / 6227020800);
    return canonical(float(sign * x * series));
}

inline float tanh(float x) {
    double growth = power_of_two(limited(x, 20) * (2 / ln2));
    float result = (growth - 1) / (growth + 1);
    return canonical(fabs(x) < 0x1p-13f ? x : result);
}

// A GPU multiplies by the reciprocal, which it flushes to zero.
inline float divide(float a, float b) {
    return canonical(a / (fabs(b) > 0x1p126f ? b * __builtin_inff() : b));
}

// With .ftz, the reciprocal and its root use only the upper half of a `double`, in and out.
inline u64 upper_half(double x) {
    u64 bits = bit_cast<u64>(x);
    if (x != x) return u64(single_nan) << 32;
    return bits & u64(fabs(x) < 0x1p-1022 ? sign_bit : ~0u) << 32;
}

}  // namespace cuferry::cpu::scalar::approximate
