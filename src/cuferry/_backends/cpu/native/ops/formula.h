// Builds an instruction from several vector ops, so that each modifier is written and compiled
// once, and not once for each instruction that takes it.
#pragma once

#include "formats.h"
#include "lanewise.h"

namespace cuferry::cpu {

// A `lanewise` function, and which of its values have 64 bits.
struct Step {
    Run run = nullptr;
    bool is_wide = false;
    unsigned operands = 0, wide_operands = 0;
};

template <class Result, class... Operands>
constexpr Step describe_step(Run run, Result (*)(Operands...)) {
    Step made{run, sizeof(Result) == 8};
    ((made.wide_operands |= (sizeof(Operands) == 8) << made.operands++), ...);
    return made;
}

template <auto function>
inline constexpr Step step = describe_step(lanewise<function>, function);

class Formula {
public:
    explicit Formula(Lowering& code) : code(code) {}

    Lowering& code;

    Slot read(const Operand& operand, Type type) {
        return last_ = nullptr, code.read(operand, type);
    }
    Slot read(Size number, Type type) { return read(code.operand(number), type); }
    // The operands from the second on, of which there must be `count`.
    Slots read_all(Size count, Type type);
    Slot constant(u32 value) { return code.constant(value, false); }

    // Each returns a new register. A step that does not fit its operands is lacking.
    Slot apply(const Step& step, Slots in, Role role = Role::number);
    Slot apply(const Step& step, const Slots& in, Rounding rounding);
    // For rare forms. `function` takes an array of one lane's operands.
    template <class Function>
    Slot compute(bool wide, Slots in, Function function) {
        Slot result = code.temporary(wide);
        per_lane(code, {result}, std::move(in),
                 [=](const Word* values, Word* out) { *out = function(values); });
        return last_ = nullptr, result;
    }

    // `value` is not to be used afterwards.
    void write(const Operand& operand, Type type, Slot value);
    void write(Type type, Slot value) { write(code.operand(0), type, value); }

private:
    Op* last_ = nullptr;
};

// The low bits of a value, extended as a type of that width would be.
inline s64 extend(Word value, unsigned width, bool is_signed) {
    return is_signed ? s64(value << (64 - width)) >> (64 - width) : value & low_bits(width);
}

inline __int128 integer_value(Word value, Type type) {
    s64 extended = extend(value, type.width, type.is_signed());
    return type.is_signed() ? __int128(extended) : __int128(Word(extended));
}

// The nearest value that an integer type has.
inline s64 saturate(__int128 value, unsigned width, bool is_signed) {
    __int128 most = low_bits(width - is_signed);
    return std::clamp(value, is_signed ? -most - 1 : 0, most);
}

// Takes the type of an instruction for integers of 16, 32 or 64 bits.
inline Type take_integer_type(Lowering& code) {
    Type type = code.take_type();
    if (!type.is_integer() || type.width < 16 || type.width > 64) code.lack();
    return type;
}

}  // namespace cuferry::cpu
