// The floating-point formats that are narrower than `float`.
#pragma once

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "../base/basics.h"

namespace cuferry::cpu {

// The first four are in the order of rn, rz, rm and rp. Rounding to odd keeps enough for a second
// rounding, to a format that is at least two bits shorter, to be correct.
enum class Rounding : u8 { nearest, to_zero, down, up, nearest_away, to_odd };

// Puts the processor in one of the first four modes while it lasts.
struct RoundingMode {
    explicit RoundingMode(Rounding rounding) {
        constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
        std::fesetround(modes[int(rounding)]);
    }
    ~RoundingMode() { std::fesetround(FE_TONEAREST); }
};

constexpr u32 sign_bit = 1u << 31, single_infinity = 0x7f800000, single_nan = 0x7fffffff;

// A GPU has only one NaN for results in single precision. In double precision it keeps payloads.
inline float canonical(float x) { return x != x ? bit_cast<float>(single_nan) : x; }
inline double canonical(double x) { return x; }

struct Format {
    unsigned exponent_bits, fraction_bits;
    bool has_infinity = true;

    int bias() const { return (1 << (exponent_bits - 1)) - 1; }
    u32 sign() const { return 1u << (exponent_bits + fraction_bits); }
    u32 nan() const { return sign() - 1; }
    u32 infinity() const { return sign() - (1u << fraction_bits); }
    u32 largest() const { return (has_infinity ? infinity() : nan()) - 1; }

    float decode(u32 bits) const {
        u32 rest = bits & nan(), exponent = std::max(rest >> fraction_bits, 1u);
        u32 digits = rest - ((exponent - 1) << fraction_bits);
        float size = std::ldexp(float(digits), int(exponent - fraction_bits) - bias());
        if (rest > largest()) size = has_infinity && rest == infinity() ? INFINITY : NAN;
        return canonical(bits & sign() ? -size : size);
    }

    u32 encode(double value, Rounding rounding, bool stays_finite = false) const {
        if (value != value) return nan();
        u32 negative = std::signbit(value) ? sign() : 0;
        u32 beyond = stays_finite ? largest() : largest() + 1;
        if (std::isinf(value)) return negative | beyond;
        int exponent = std::max(std::ilogb(value), 1 - bias());
        double scaled = std::ldexp(std::fabs(value), int(fraction_bits) - exponent);
        Word bits = (Word(exponent + bias() - 1) << fraction_bits) + Word(scaled);
        double rest = scaled - std::floor(scaled);
        if (rounding == Rounding::nearest || rounding == Rounding::nearest_away) {
            bits += rest > 0.5 || (rest == 0.5 && (bits & 1 || rounding != Rounding::nearest));
        } else if (rounding == (negative ? Rounding::down : Rounding::up)) {
            bits += rest > 0;
        } else {
            beyond = largest();
        }
        return negative | std::min<Word>(bits, beyond);
    }
};

namespace formats {
inline constexpr Format f16{5, 10}, bf16{8, 7}, tf32{8, 10}, e4m3{4, 3, false}, e5m2{5, 2};
}
constexpr unsigned tf32_unused_bits = 13;

// The commonest cases again, in forms that compile to vector code.

inline float from_f16(u32 bits) {
    s32 rest = bits & 0x7fff;
    u32 size = rest < 0x400 ? bit_cast<u32>(rest * 0x1p-24f) : (rest << 13) + (112 << 23);
    if (rest == 0x7c00) size = single_infinity;
    return bit_cast<float>(rest > 0x7c00 ? single_nan : (bits << 16 & sign_bit) | size);
}

inline u32 to_f16(float value) {
    s32 rest = bit_cast<u32>(value) & ~sign_bit;
    s32 normal = (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    s32 subnormal = bit_cast<s32>(std::fabs(value) + 0.5f) - bit_cast<s32>(0.5f);
    u32 size = rest < 113 << 23 ? subnormal : std::min(normal, 0x7c00);
    return value != value ? 0x7fff : (bit_cast<u32>(value) >> 16 & 0x8000) | size;
}

inline float from_bf16(u32 bits) { return bit_cast<float>(bits << 16); }

inline u32 to_bf16(float value) {
    u32 bits = bit_cast<u32>(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace cuferry::cpu
