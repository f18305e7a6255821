#include "reals.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

Slot narrow(Formula& formula, const Real& real, Slot value, Rounding rounding) {
    const Format* format = real.format;
    if (rounding == Rounding::nearest && !real.stays_finite) {
        if (format == &formats::f16) return formula.apply(step<to_f16>, {value});
        if (format == &formats::bf16) return formula.apply(step<to_bf16>, {value});
    }
    unsigned shift = format == &formats::tf32 ? tf32_unused_bits : 0;
    return formula.compute(false, {value}, [=, finite = real.stays_finite](const Word* in) {
        return format->encode(from_bits<float>(in[0]), rounding, finite) << shift;
    });
}

}  // namespace

Real::Real(Lowering& code, Type type) : type(type) {
    static constexpr std::pair<Text, const Format*> known[] = {
        {"f32", nullptr},         {"f64", nullptr},         {"f16", &formats::f16},
        {"bf16", &formats::bf16}, {"tf32", &formats::tf32}, {"e4m3", &formats::e4m3},
        {"e5m2", &formats::e5m2},
    };
    Text element = type.name.substr(0, type.name.find("x2"));
    count = element == type.name ? 1 : 2;
    for (auto [name, its_format] : known) {
        if (name != element) continue;
        format = its_format;
        return;
    }
    code.lack();
}

void Real::take_limits(Lowering& code) {
    saturates = code.take("sat");
    if (format) rectifies = code.take("relu"), stays_finite = code.take("satfinite");
}

Slot Real::unpack(Formula& formula, Slot bits, unsigned element) const {
    if (!format) return flushes && is_single() ? formula.apply(step<flush>, {bits}) : bits;
    if (format == &formats::tf32) formula.code.lack();
    if (element)
        bits = formula.apply(step<shift_right<u32>>, {bits, formula.constant(type.width / 2)});
    if (flushes)
        bits = formula.apply(step<flush_short>, {bits, formula.constant(format->infinity())});
    if (format == &formats::f16) return formula.apply(step<from_f16>, {bits});
    if (format == &formats::bf16) return formula.apply(step<from_bf16>, {bits});
    return formula.compute(false, {bits}, [format = format](const Word* in) {
        return to_bits(format->decode(in[0]));
    });
}

Slot Real::pack(Formula& formula, Slots values, Rounding rounding) const {
    if (values.size() != count) formula.code.lack();
    for (Slot& value : values) {
        if (saturates) {
            value = formula.apply(
                type.is_wide() ? step<clamp_to_unit<double>> : step<clamp_to_unit<float>>, {value});
        }
        if (rectifies) value = formula.apply(step<rectify>, {value});
        if (format) value = narrow(formula, *this, value, rounding);
        if (flushes && format)
            value = formula.apply(step<flush_short>, {value, formula.constant(format->infinity())});
        if (flushes && is_single()) value = formula.apply(step<flush>, {value});
    }
    if (count == 1) return values[0];
    return formula.apply(step<join>, {values[0], values[1], formula.constant(type.width / 2)});
}

std::optional<Rounding> take_rounding(Lowering& code) {
    int found = code.take_one({"rn", "rz", "rm", "rp", "rna"});
    return found < 0 ? std::nullopt : std::optional(Rounding(found));
}

}  // namespace cuferry::cpu
