// Instructions that count, find and move bits.
#include "formula.h"

namespace cuferry::cpu {
namespace {

template <class T>
constexpr u32 width_of = 8 * sizeof(T);

// Unlike C++'s, these shifts take any count.
template <class T>
T shift_up(T value, u32 count) {
    return count < width_of<T> ? value << (count & (width_of<T> - 1)) : 0;
}

template <class T>
T shift_down(T value, u32 count) {
    return count < width_of<T> ? value >> (count & (width_of<T> - 1)) : 0;
}

template <class T>
T ones(u32 count) {
    return ~shift_up(~T(0), count);
}

// AVX2 has no instruction for this one or the next.
u32 population(u32 x) {
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    x += x >> 8;
    return (x + (x >> 16)) & 63;
}

u32 leading_zeros(u32 x) {
    s32 upper = x >> 8, part = upper ? upper : x;  // a float holds either exactly
    return std::min((upper ? 150 : 158) - (bit_cast<s32>(float(part)) >> 23), 32);
}

u32 wide_population(u64 x) { return count_bits(x); }
u32 wide_leading_zeros(u64 x) { return x ? 63 - highest(x) : 64; }

u32 reverse(u32 x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

u64 wide_reverse(u64 x) { return u64(reverse(x)) << 32 | reverse(x >> 32); }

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

u32 found_position(u32 zeros, u32 width, u32 flip) { return zeros == width ? ~0u : zeros ^ flip; }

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

template <class T>
T extract(T value, u32 start, u32 length) {
    return shift_down(value, start & 255) & ones<T>(length & 255);
}

template <class T>
T extract_signed(T value, u32 start, u32 length) {
    start &= 255, length &= 255;
    u32 end = std::min(start + length, width_of<T>);
    T sign = length ? shift_down(value, end - 1) & 1 : 0;
    return extract(value, start, length) | shift_up(-sign, end - std::min(start, end));
}

void lower_bfe(Lowering& code) {
    static constexpr Step steps[] = {step<extract<u32>>, step<extract_signed<u32>>,
                                     step<extract<u64>>, step<extract_signed<u64>>};
    Type type = take_word_type(code);
    Run run = steps[2 * type.is_wide() + type.is_signed()].run;
    emit_plain(code, run, type, {type, types::b32, types::b32}).role = Role::bitwise;
}

template <class T>
T insert(T field, T base, u32 start, u32 length) {
    T mask = shift_up(ones<T>(length & 255), start & 255);
    return (base & ~mask) | (shift_up(field, start & 255) & mask);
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

template <bool left>
u32 funnel(u32 low, u32 high, u32 count, u32 used) {
    count = std::min(count & used, 32u);
    return shift_up(high, left ? count : 32 - count) | shift_down(low, left ? 32 - count : count);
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

u32 permute(u32 a, u32 b, u32 selectors) {
    auto byte = [&](u32 selector) {
        s32 top = (selector & 4 ? b : a) << (~selector & 3) * 8;
        return u32(selector & 8 ? top >> 31 : top) >> 24;
    };
    return byte(selectors) | byte(selectors >> 4) << 8 | byte(selectors >> 8) << 16 |
           byte(selectors >> 12) << 24;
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

u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
    auto choose = [](u32 bits, u32 if_set, u32 if_clear) {
        return (bits & if_set) | (~bits & if_clear);
    };
    auto by_c = [&](u32 rest) { return choose(c, -(rest >> 1 & 1), -(rest & 1)); };
    auto by_b = [&](u32 rest) { return choose(b, by_c(rest >> 2), by_c(rest)); };
    return choose(a, by_b(table >> 4), by_b(table));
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
