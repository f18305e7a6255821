// Comparisons of floating-point numbers, and the rarer forms for integers.
#include "reals.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

unsigned take_comparison(Lowering& code) {
    int found = code.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                               "leu", "gtu", "neu", "geu"});
    if (found >= 0) return found + 1;
    constexpr unsigned for_unsigned[] = {below, below | same, above, above | same};
    found = code.take_one({"lo", "ls", "hi", "hs"});
    if (found < 0) code.lack();
    return for_unsigned[found];
}

constexpr bool is_mirrored(unsigned outcomes) { return (outcomes & (below | above)) == above; }

template <class T, unsigned... outcomes>
Step comparison_among(unsigned wanted) {
    Step found;
    ((found = outcomes == wanted ? step<holds<T, outcomes>> : found), ...);
    return found;
}

// Half of the one-sided ones are left out, since exchanging the operands gives them.
template <class T>
Step comparison(unsigned outcomes) {
    return comparison_among<T, 1, 2, 3, 5, 7, 8, 9, 10, 11, 13>(outcomes);
}

Slot compare_reals(Formula& formula, unsigned outcomes, Slot a, Slot b) {
    if (is_mirrored(outcomes)) outcomes ^= below | above, std::swap(a, b);
    bool wide = formula.code.is_wide(a);
    return formula.apply(wide ? comparison<double>(outcomes) : comparison<float>(outcomes), {a, b});
}

// Of the second and third operands: a predicate for each element.
Slots compare(Formula& formula, Type type) {
    unsigned outcomes = take_comparison(formula.code);
    Slot a = formula.read(1, type), b = formula.read(2, type);
    if (type.is_integer()) {
        return {formula.compute(false, {a, b}, [=](const Word* in) {
            __int128 x = integer_value(in[0], type), y = integer_value(in[1], type);
            return (outcomes & (x < y ? below : x == y ? same : above)) != 0;
        })};
    }
    Real real(formula.code, type);
    real.flushes = formula.code.take("ftz");
    Slots results;
    for (unsigned element = 0; element < real.count; element++) {
        Slot x = real.unpack(formula, a, element), y = real.unpack(formula, b, element);
        results.push_back(compare_reals(formula, outcomes, x, y));
    }
    return results;
}

// Applies .and, .or or .xor with the fourth operand.
void combine(Formula& formula, Slots& results) {
    constexpr u32 tables[] = {0b1000, 0b1110, 0b0110};
    int how = formula.code.take_one({"and", "or", "xor"});
    if (formula.code.operand_count() != (how < 0 ? 3 : 4)) formula.code.lack();
    if (how < 0) return;
    Slot other = formula.read(3, types::pred);
    for (Slot& result : results)
        result = formula.apply(step<look_up>, {result, other, formula.constant(tables[how])});
}

void lower_setp(Lowering& code) {
    Formula formula(code);
    Slots results = compare(formula, code.take_type());
    auto targets = code.elements(0);
    if (targets.size() > results.size()) {
        results.push_back(
            formula.apply(step<look_up>, {results[0], results[0], formula.constant(0b0001)}));
    }
    if (targets.size() != results.size()) code.lack();
    combine(formula, results);
    for (Size i = 0; i < targets.size(); i++) formula.write(*targets[i], types::pred, results[i]);
}

void lower_set(Lowering& code) {
    Formula formula(code);
    Type type = code.take_type();
    Slots results = compare(formula, code.take_type());
    code.take("ftz");
    combine(formula, results);
    u32 truth = low_bits(type.width / results.size());
    if (!type.is_integer()) {
        const Format* format = Real(code, type).format;
        truth = format ? format->encode(1, Rounding::nearest) : to_bits(1.0f);
    }
    Slot if_high = formula.constant(results.size() == 2 ? truth << 16 : 0);
    formula.write(type, formula.apply(step<spread>, {results[0], results.back(),
                                                     formula.constant(truth), if_high}));
}

void lower_slct(Lowering& code) {
    Formula formula(code);
    Type type = code.take_type(), tested = code.take_type();
    Slot a = formula.read(1, type), b = formula.read(2, type), c = formula.read(3, tested);
    if (tested.name == "s32") {
        c = formula.apply(step<is_not_negative>, {c});
    } else {
        Real real(code, tested);
        real.flushes = code.take("ftz");
        c = compare_reals(formula, above | same, real.unpack(formula, c), formula.constant(0));
    }
    formula.write(type, formula.apply(type.is_wide() ? step<choose<u64>> : step<choose<u32>>,
                                      {a, b, c}, Role::select));
}

void lower_testp(Lowering& code) {
    Formula formula(code);
    Real real(code, code.take_type());
    int test = code.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    if (test < 0 || real.format) code.lack();
    Slots in = formula.read_all(1, real.type);
    formula.write(types::pred,
                  formula.compute(false, in, [test, wide = real.type.is_wide()](const Word* in) {
                      int kind = wide ? std::fpclassify(from_bits<double>(in[0]))
                                      : std::fpclassify(from_bits<float>(in[0]));
                      // PTX counts zero as normal.
                      bool answers[] = {kind != FP_INFINITE && kind != FP_NAN,
                                        kind == FP_INFINITE,
                                        kind != FP_NAN,
                                        kind == FP_NAN,
                                        kind == FP_NORMAL || kind == FP_ZERO,
                                        kind == FP_SUBNORMAL};
                      return answers[test];
                  }));
}

}  // namespace

void add_comparisons(Handlers& handlers) {
    handlers.add({"setp"}, lower_setp);
    handlers.add({"set"}, lower_set);
    handlers.add({"slct"}, lower_slct);
    handlers.add({"testp"}, lower_testp);
}

}  // namespace cuferry::cpu
