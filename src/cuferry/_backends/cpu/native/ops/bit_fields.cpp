// Instructions that count, find and move bits.
#include "formula.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

Type take_word_type(Lowering& code) {
    Type type = take_integer_type(code);
    if (type.width < 32) code.lack();
    return type;
}

Slot count_leading_zeros(Formula& formula, Slot value) {
    return formula.apply(
        formula.code.is_wide(value) ? step<wide_leading_zeros> : step<leading_zeros>, {value});
}

void lower_count(Lowering& code) {
    Formula formula(code);
    Type type = take_word_type(code);
    Slots in = formula.read_all(1, type);
    if (code.opcode == "clz") return formula.write(types::b32, count_leading_zeros(formula, in[0]));
    formula.write(types::b32,
                  formula.apply(type.is_wide() ? step<wide_population> : step<population>, in));
}

void lower_brev(Lowering& code) {
    Formula formula(code);
    Type type = take_word_type(code);
    formula.write(type, formula.apply(type.is_wide() ? step<wide_reverse> : step<reverse>,
                                      formula.read_all(1, type)));
}

void lower_bfind(Lowering& code) {
    Formula formula(code);
    Type type = take_word_type(code);
    Slot value = formula.read_all(1, type)[0];
    if (type.is_signed()) {
        value = formula.compute(type.is_wide(), {value}, [=](const Word* in) {
            s64 x = extend(in[0], type.width, true);
            return x < 0 ? ~x : x;
        });
    }
    Slot flip = formula.constant(code.take("shiftamt") ? 0 : type.width - 1);
    formula.write(types::b32,
                  formula.apply(step<found_position>, {count_leading_zeros(formula, value),
                                                       formula.constant(type.width), flip}));
}

void lower_fns(Lowering& code) {
    Formula formula(code);
    if (!code.take("b32")) code.lack();
    formula.write(types::b32,
                  formula.compute(false, formula.read_all(3, types::b32), [](const Word* in) {
                      u32 mask = in[0], position = in[1];
                      s64 offset = s32(in[2]), left = std::abs(offset);
                      if (offset == 0) return shift_down(mask, position) & 1 ? position : ~0u;
                      for (; position < 32; position += offset < 0 ? -1 : 1) {
                          if (mask >> position & 1 && --left == 0) return position;
                      }
                      return ~0u;
                  }));
}

void lower_bfe(Lowering& code) {
    static constexpr Step steps[] = {step<extract<u32>>, step<extract_signed<u32>>,
                                     step<extract<u64>>, step<extract_signed<u64>>};
    Type type = take_word_type(code);
    Run run = steps[2 * type.is_wide() + type.is_signed()].run;
    emit_plain(code, run, type, {type, types::b32, types::b32}).role = Role::bitwise;
}

void lower_bfi(Lowering& code) {
    Type type = take_word_type(code);
    Run run = type.is_wide() ? lanewise<insert<u64>> : lanewise<insert<u32>>;
    emit_plain(code, run, type, {type, type, types::b32, types::b32}).role = Role::bitwise;
}

// The bits of a count that are used, by .wrap or .clamp.
u32 take_count_mask(Lowering& code) {
    int mode = code.take_one({"wrap", "clamp"});
    if (mode < 0) code.lack();
    return mode ? ~0u : 31;
}

void lower_bmsk(Lowering& code) {
    Formula formula(code);
    u32 used = take_count_mask(code);
    if (!code.take("b32")) code.lack();
    formula.write(types::b32,
                  formula.compute(false, formula.read_all(2, types::b32), [=](const Word* in) {
                      return shift_up(ones<u32>(in[1] & used), in[0] & used);
                  }));
}

void lower_szext(Lowering& code) {
    Formula formula(code);
    u32 used = take_count_mask(code);
    Type type = take_word_type(code);
    formula.write(type, formula.compute(false, formula.read_all(2, type), [=](const Word* in) {
        u32 width = std::min<u32>(in[1] & used, 32);
        return width ? u32(extend(in[0], width, type.is_signed())) : 0;
    }));
}

void lower_shf(Lowering& code) {
    Formula formula(code);
    int direction = code.take_one({"r", "l"});
    if (direction < 0 || !code.take("b32")) code.lack();
    Slots in = formula.read_all(3, types::b32);
    in.push_back(formula.constant(take_count_mask(code)));
    formula.write(types::b32, formula.apply(direction ? step<funnel<true>> : step<funnel<false>>,
                                            in, Role::bitwise));
}

void lower_prmt(Lowering& code) {
    static constexpr u16 modes[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
    };
    Formula formula(code);
    if (!code.take("b32")) code.lack();
    Slots in = formula.read_all(3, types::b32);
    if (int mode = code.take_one({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
        in[2] =
            formula.compute(false, {in[2]}, [=](const Word* in) { return modes[mode][in[0] & 3]; });
    }
    formula.write(types::b32, formula.apply(step<permute>, in, Role::bitwise));
}

void lower_lop3(Lowering& code) {
    Formula formula(code);
    int how = code.take_one({"and", "or"});
    auto targets = code.elements(0);
    if (!code.take("b32") || targets.size() != (how < 0 ? 1 : 2)) code.lack();
    Slots in;
    while (in.size() < 4) in.push_back(formula.read(in.size() + 1, types::b32));
    Slot result = formula.apply(step<look_up_bits>, in, Role::bitwise);
    if (how >= 0) {
        formula.write(
            *targets[1], types::pred,
            formula.compute(false, {result, formula.read(5, types::pred)},
                            [=](const Word* in) { return how ? in[0] || in[1] : in[0] && in[1]; }));
    }
    formula.write(*targets[0], types::b32, result);
}

void lower_cnot(Lowering& code) {
    Formula formula(code);
    Type type = take_integer_type(code);
    formula.write(type,
                  formula.compute(type.is_wide(), formula.read_all(1, type),
                                  [=](const Word* in) { return !(in[0] & low_bits(type.width)); }));
}

}  // namespace

void add_bit_fields(Handlers& handlers) {
    handlers.add({"popc", "clz"}, lower_count);
    handlers.add({"brev"}, lower_brev);
    handlers.add({"bfind"}, lower_bfind);
    handlers.add({"fns"}, lower_fns);
    handlers.add({"bfe"}, lower_bfe);
    handlers.add({"bfi"}, lower_bfi);
    handlers.add({"bmsk"}, lower_bmsk);
    handlers.add({"szext"}, lower_szext);
    handlers.add({"shf"}, lower_shf);
    handlers.add({"prmt"}, lower_prmt);
    handlers.add({"lop3"}, lower_lop3);
    handlers.add({"cnot"}, lower_cnot);
}

}  // namespace cuferry::cpu
