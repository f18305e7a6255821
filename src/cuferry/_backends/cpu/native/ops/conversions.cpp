// The forms of `cvt` that round or saturate.
#include "reals.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

template <class T>
constexpr Step whole_steps[] = {step<to_whole<T, Rounding::nearest>>,
                                step<to_whole<T, Rounding::to_zero>>,
                                step<to_whole<T, Rounding::down>>, step<to_whole<T, Rounding::up>>};

// These two are in the order of `number_of`.
template <class T>
constexpr Step truncations[] = {step<truncate<u32, T>>, step<truncate<s32, T>>,
                                step<truncate<u64, T>>, step<truncate<s64, T>>};
template <class T>
constexpr Step from_integers[] = {step<cast<T, u32>>, step<cast<T, s32>>, step<cast<T, u64>>,
                                  step<cast<T, s64>>};

unsigned number_of(Type integer) { return 2 * integer.is_wide() + integer.is_signed(); }

Slot round_to_whole(Formula& formula, Slot value, int rounding) {
    return formula.apply(
        (formula.code.is_wide(value) ? whole_steps<double> : whole_steps<float>)[rounding],
        {value});
}

int take_whole_rounding(Lowering& code) { return code.take_one({"rni", "rzi", "rmi", "rpi"}); }

Slot integer_to_integer(Formula& formula, Type to, Type from) {
    if (!formula.code.take("sat")) formula.code.lack();
    return formula.compute(to.is_wide(), formula.read_all(1, from), [=](const Word* in) {
        return saturate(integer_value(in[0], from), to.width, to.is_signed());
    });
}

Slot real_to_integer(Formula& formula, Type to, Real from) {
    Lowering& code = formula.code;
    int rounding = take_whole_rounding(code);
    if (rounding < 0 || from.count > 1) code.lack();
    code.take("sat");
    from.flushes = code.take("ftz");
    bool wide = from.type.is_wide();
    Slot value = from.unpack(formula, formula.read_all(1, from.type)[0]);
    if (Rounding(rounding) != Rounding::to_zero) value = round_to_whole(formula, value, rounding);
    if (to.width >= 32)
        return formula.apply((wide ? truncations<double> : truncations<float>)[number_of(to)],
                             {value});
    return formula.compute(false, {value}, [=](const Word* in) -> Word {
        double x = wide ? from_bits<double>(in[0]) : from_bits<float>(in[0]);
        if (x != x) return Word(wide) << (to.width - 1);
        return saturate(truncate<s32>(x), to.width, to.is_signed());
    });
}

Slot integer_to_real(Formula& formula, Real to, Type from) {
    Rounding rounding = take_rounding(formula.code).value_or(Rounding::nearest);
    formula.code.take("ftz");
    to.take_limits(formula.code);
    Slot value = formula.read_all(1, from)[0];
    if (from.width < 32) {
        Slot sign = formula.constant(from.is_signed() << (from.width - 1));
        value = formula.apply(step<extend_short>,
                              {value, formula.constant(low_bits(from.width)), sign});
    }
    const Step& convert =
        (to.type.is_wide() ? from_integers<double> : from_integers<float>)[number_of(from)];
    return to.pack(formula,
                   {formula.apply(convert, {value}, to.format ? Rounding::to_odd : rounding)},
                   rounding);
}

Slot real_to_real(Formula& formula, Real to, Real from) {
    Lowering& code = formula.code;
    Rounding rounding = take_rounding(code).value_or(Rounding::nearest);
    int whole = take_whole_rounding(code);
    if (code.take("ftz")) to.flushes = to.is_single(), from.flushes = from.is_single();
    to.take_limits(code);
    if (from.count > to.count) code.lack();
    Slots values;
    for (Slot operand : formula.read_all(to.count / from.count, from.type)) {
        // Of two operands, the first gives the upper half.
        for (unsigned element = from.count; element--;)
            values.insert(values.begin(), from.unpack(formula, operand, element));
    }
    for (Slot& value : values) {
        if (whole >= 0) value = round_to_whole(formula, value, whole);
        if (to.type.is_wide() == from.type.is_wide()) continue;
        value = to.type.is_wide() ? formula.apply(step<cast<double, float>>, {value})
                                  : formula.apply(step<cast<float, double>>, {value},
                                                  to.format ? Rounding::to_odd : rounding);
    }
    return to.pack(formula, values, rounding);
}

Slot convert(Formula& formula, Type to, Type from) {
    Lowering& code = formula.code;
    if (to.is_integer()) {
        return from.is_integer() ? integer_to_integer(formula, to, from)
                                 : real_to_integer(formula, to, {code, from});
    }
    return from.is_integer() ? integer_to_real(formula, {code, to}, from)
                             : real_to_real(formula, {code, to}, {code, from});
}

void lower_cvt(Lowering& code) {
    Formula formula(code);
    Type to = code.take_type(), from = code.take_type();
    if (to.width > 64) code.lack();
    formula.write(to, convert(formula, to, from));
}

// Two saturated fields go into the lowest bits, and the third operand is shifted above them.
void lower_cvt_pack(Lowering& code) {
    int type = code.take_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
    if (type < 0 || !code.take("pack") || !code.take("sat") || !code.take("s32")) code.lack();
    Formula formula(code);
    unsigned width = 2 << type / 2;
    Slots in = formula.read_all(code.take("b32") ? 3 : 2, types::b32);
    in.resize(3, formula.constant(0));
    formula.write(types::b32, formula.compute(false, in, [=](const Word* in) {
        auto field = [&](s32 value) { return saturate(value, width, type % 2) & low_bits(width); };
        return u32((in[2] << width | field(in[0])) << width | field(in[1]));
    }));
}

}  // namespace

void add_conversions(Handlers& handlers) {
    handlers.add({"cvt"}, lower_cvt);
    handlers.add({"cvt"}, lower_cvt_pack);
}

}  // namespace cuferry::cpu
