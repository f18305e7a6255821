// Operands and results of every floating-point type. The short ones are computed with as `float`.
#pragma once

#include "formula.h"

namespace cuferry::cpu {

// A floating-point type, with the modifiers that apply to an instruction's values of that type.
struct Real {
    // Lacks any other type.
    Real(Lowering& code, Type type);

    Type type;
    const Format* format = nullptr;  // of its elements; null for f32 and f64
    unsigned count = 1;              // of its elements
    bool flushes = false, saturates = false, rectifies = false, stays_finite = false;

    bool is_single() const { return !format && !type.is_wide(); }
    // Takes .sat, .relu and .satfinite.
    void take_limits(Lowering& code);

    // An element of a register, as a `float` or a `double`.
    Slot unpack(Formula& formula, Slot packed, unsigned element = 0) const;
    // The reverse, for all the elements from the lowest. `rounding` is for the short types.
    Slot pack(Formula& formula, Slots values, Rounding rounding = Rounding::nearest) const;
};

std::optional<Rounding> take_rounding(Lowering& code);

}  // namespace cuferry::cpu
