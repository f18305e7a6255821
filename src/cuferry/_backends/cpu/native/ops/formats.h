// The floating-point formats that are narrower than `float`.
#pragma once

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "../base/basics.h"
#include "../scalar/reals.h"

namespace cuferry::cpu {

using scalar::canonical, scalar::Rounding;
using scalar::from_bf16, scalar::from_f16, scalar::to_bf16, scalar::to_f16;

// Puts the processor in one of the first four modes while it lasts.
struct RoundingMode {
    explicit RoundingMode(Rounding rounding) {
        constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
        std::fesetround(modes[int(rounding)]);
    }
    ~RoundingMode() { std::fesetround(FE_TONEAREST); }
};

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

}  // namespace cuferry::cpu
