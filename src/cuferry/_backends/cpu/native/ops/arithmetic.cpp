// Arithmetic in every floating-point type.
#include "../scalar/approximations.h"
#include "reals.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

struct Operation {
    Text opcode;
    enum Kind { exact, rounded, approximate } kind;
    Step single, twice = {};
    Step flushing = {};  // in one op, for those that fill code built with --use_fast_math
};

constexpr Operation operations[] = {
    {"add", Operation::rounded, step<add_reals<float>>, step<add_reals<double>>,
     step<flushed<add_reals<float>, float, float>>},
    {"sub", Operation::rounded, step<subtract_reals<float>>, step<subtract_reals<double>>,
     step<flushed<subtract_reals<float>, float, float>>},
    {"mul", Operation::rounded, step<multiply_reals<float>>, step<multiply_reals<double>>,
     step<flushed<multiply_reals<float>, float, float>>},
    {"fma", Operation::rounded, step<fused<float>>, step<fused<double>>,
     step<flushed<fused<float>, float, float, float>>},
    {"div", Operation::rounded, step<divide_reals<float>>, step<divide_reals<double>>},
    {"rcp", Operation::rounded, step<reciprocal<float>>, step<reciprocal<double>>},
    {"sqrt", Operation::rounded, step<root<float>>, step<root<double>>},
    {"neg", Operation::exact, step<negate<float>>, step<negate<double>>},
    {"abs", Operation::exact, step<absolute<float>>, step<absolute<double>>},
    {"copysign", Operation::exact, step<copy_sign<float>>, step<copy_sign<double>>},
    {"min", Operation::exact, step<extreme<float, false>>, step<extreme<double, false>>},
    {"max", Operation::exact, step<extreme<float, true>>, step<extreme<double, true>>},
    {"div", Operation::approximate, step<approximate::divide>},
    {"rcp", Operation::approximate, step<reciprocal<float>>, step<reciprocal<double>>},
    {"sqrt", Operation::approximate, step<root<float>>},
    {"rsqrt", Operation::approximate, step<reciprocal_root<float>>, step<reciprocal_root<double>>},
    {"ex2", Operation::approximate, step<approximate::ex2>},
    {"lg2", Operation::approximate, step<approximate::lg2>},
    {"sin", Operation::approximate, step<approximate::sine<false>>},
    {"cos", Operation::approximate, step<approximate::sine<true>>},
    {"sin.2pi", Operation::approximate, step<approximate::sine<false, true>>},
    {"cos.2pi", Operation::approximate, step<approximate::sine<true, true>>},
    {"tanh", Operation::approximate, step<approximate::tanh>},
};

const Operation& take_operation(Lowering& code) {
    bool is_approximate = code.take("approx");
    std::string opcode(code.opcode == "mad" ? "fma" : code.opcode);
    if (code.take("2pi")) opcode += ".2pi";
    if (opcode == "div") code.take("full");
    for (const Operation& each : operations) {
        if (each.opcode == opcode && (each.kind == Operation::approximate) == is_approximate)
            return each;
    }
    code.lack();
}

// `contract` negates operands.
Slots read_operands(Formula& formula, const Real& real, Size count) {
    if (formula.code.operand_count() != count + 1) formula.code.lack();
    Slots slots;
    while (slots.size() < count) {
        Operand operand = formula.code.operand(slots.size() + 1);
        bool negated = std::exchange(operand.negated, false), wide = real.type.is_wide();
        Slot value = formula.read(operand, real.type);
        Word sign = Word(1) << (real.type.width - 1), signs = sign | sign >> (real.count - 1) * 16;
        slots.push_back(negated ? formula.apply(wide ? step<differ<u64>> : step<differ<u32>>,
                                                {value, formula.code.constant(signs, wide)})
                                : value);
    }
    return slots;
}

void lower_arithmetic(Lowering& code) {
    Real real(code, code.take_type());
    const Operation& operation = take_operation(code);
    Step chosen = real.type.is_wide() ? operation.twice : operation.single;
    real.flushes = code.take("ftz");
    real.take_limits(code);
    if (real.flushes && real.is_single() && operation.flushing.run)
        chosen = operation.flushing, real.flushes = false;
    bool is_coarse = real.flushes && real.type.is_wide();

    Rounding rounding = Rounding::nearest;
    if (operation.kind == Operation::rounded) rounding = take_rounding(code).value_or(rounding);
    if (real.format && rounding != Rounding::nearest) code.lack();
    // A short sum or product is right although it is rounded twice. A fused one would not be.
    if (real.format && operation.opcode == "fma") rounding = Rounding::to_odd;

    bool is_extreme = code.opcode == "min" || code.opcode == "max";
    bool keeps_nan = is_extreme && code.take("NaN");
    bool by_size = is_extreme && code.has("abs") && code.take("xorsign") && code.take("abs");

    Formula formula(code);
    Slots operands = read_operands(formula, real, chosen.operands), results;
    for (unsigned element = 0; element < real.count; element++) {
        Slots values;
        for (Slot operand : operands) values.push_back(real.unpack(formula, operand, element));
        Slots in = values;
        for (Slot& value : in) {
            if (by_size) value = formula.apply(step<absolute<float>>, {value});
            if (is_coarse) value = formula.apply(step<approximate::upper_half>, {value});
        }
        Slot result = formula.apply(chosen, in, rounding);
        if (is_coarse) result = formula.apply(step<approximate::upper_half>, {result});
        if (keeps_nan) result = formula.apply(step<keep_nan>, {result, values[0], values[1]});
        if (by_size) result = formula.apply(step<multiply_signs>, {result, values[0], values[1]});
        results.push_back(result);
    }
    formula.write(real.type, real.pack(formula, results));
}

}  // namespace

void add_arithmetic(Handlers& handlers) {
    handlers.add({"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "neg", "abs",
                  "copysign", "min", "max", "ex2", "lg2", "sin", "cos", "tanh"},
                 lower_arithmetic);
}

}  // namespace cuferry::cpu
