// The integer arithmetic that C has no operators for: upper halves, carries, saturation, and
// packed operands.
#include "formula.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

Slot product(Formula& formula, Type type, Slot a, Slot b) {
    static constexpr Step highs[] = {step<high_unsigned>, step<high_signed>,
                                     step<wide_high_unsigned>, step<wide_high_signed>};
    int high = formula.code.take_one({"lo", "hi"});
    if (high < 0) formula.code.lack();
    bool of_24 = formula.code.opcode.back() == '4';
    if (of_24 && !high)
        return formula.apply(step<low_of_24>, {a, b, formula.constant(type.is_signed() << 23)});
    if (!of_24 && high && type.width > 16)
        return formula.apply(highs[2 * type.is_wide() + type.is_signed()], {a, b});
    unsigned width = of_24 ? 24 : type.width;
    return formula.compute(type.is_wide(), {a, b}, [=](const Word* in) {
        return extend(in[0], width, type.is_signed()) * extend(in[1], width, type.is_signed()) >>
               16 * high;
    });
}

void lower_product(Lowering& code) {
    Formula formula(code);
    Type type = take_integer_type(code);
    Slots in = formula.read_all(2, type);
    formula.write(type, product(formula, type, in[0], in[1]));
}

// A GPU subtracts by adding the complement, so its flag is set when there is no borrow. That shows
// only in chains that mix additions and subtractions.
void lower_sum(Lowering& code) {
    Formula formula(code);
    Type type = take_integer_type(code);
    bool subtracts = code.opcode[0] == 's', multiplies = code.opcode[0] == 'm';
    Slots in = formula.read_all(2 + multiplies, type);
    if (multiplies) in = {product(formula, type, in[0], in[1]), in[2]};
    if (type.name == "s32" && code.take("sat")) {
        return formula.write(type, formula.compute(false, in, [=](const Word* in) {
            return saturate(s32(in[0]) + (subtracts ? -1 : 1) * s64(s32(in[1])), 32, true);
        }));
    }
    in.push_back(formula.constant(subtracts));
    in.push_back(code.opcode.back() == 'c' ? code.carry() : in.back());
    std::optional<Slot> carry;
    if (code.take("cc"))
        carry = formula.apply(type.is_wide() ? step<carry_out<u64>> : step<carry_out<u32>>, in);
    formula.write(
        type,
        formula.apply(type.is_wide() ? step<add_with_carry<u64>> : step<add_with_carry<u32>>, in));
    if (carry) code.copy(code.carry(), *carry);
}

void lower_sad(Lowering& code) {
    Formula formula(code);
    Type type = take_integer_type(code);
    formula.write(type,
                  formula.compute(type.is_wide(), formula.read_all(3, type), [=](const Word* in) {
                      __int128 difference = integer_value(in[0], type) - integer_value(in[1], type);
                      return in[2] + Word(difference < 0 ? -difference : difference);
                  }));
}

// The forms of `add`, `min` and `max` that have two halves or .relu.
void lower_packed(Lowering& code) {
    int type = code.take_one({"u16x2", "s16x2", "s32"});
    bool rectifies = code.take("relu");
    if (type < 0 || (type == 2 && !rectifies)) code.lack();
    Formula formula(code);
    unsigned width = type == 2 ? 32 : 16;
    bool adds = code.opcode == "add", least = code.opcode == "min";
    formula.write(
        types::b32, formula.compute(false, formula.read_all(2, types::b32), [=](const Word* in) {
            Word result = 0;
            for (unsigned at = 0; at < 32; at += width) {
                s64 a = extend(in[0] >> at, width, type), b = extend(in[1] >> at, width, type);
                s64 part = adds ? a + b : least ? std::min(a, b) : std::max(a, b);
                result |= (rectifies && part < 0 ? 0 : part & low_bits(width)) << at;
            }
            return result;
        }));
}

void lower_dot(Lowering& code) {
    Formula formula(code);
    bool of_bytes = code.opcode == "dp4a";
    Step chosen = of_bytes                           ? step<dot<4, 0>>
                  : code.take_one({"lo", "hi"}) == 1 ? step<dot<2, 2>>
                                                     : step<dot<2, 0>>;
    Slots in = formula.read_all(3, types::b32);
    in.push_back(formula.constant(code.take_type().is_signed() << (of_bytes ? 7 : 15)));
    in.push_back(formula.constant(code.take_type().is_signed() << 7));
    formula.write(types::b32, formula.apply(chosen, in));
}

}  // namespace

void add_integer_variants(Handlers& handlers) {
    handlers.add({"mul", "mul24"}, lower_product);
    handlers.add({"add", "addc", "sub", "subc", "mad", "madc", "mad24"}, lower_sum);
    handlers.add({"sad"}, lower_sad);
    handlers.add({"add", "min", "max"}, lower_packed);
    handlers.add({"dp4a", "dp2a"}, lower_dot);
}

}  // namespace cuferry::cpu
