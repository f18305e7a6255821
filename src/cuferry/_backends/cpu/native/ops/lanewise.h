// The two ways to make an op of a function of one thread's values.
#pragma once

#include "../code/lowering.h"
#include "../run/team.h"
#include "../scalar/bits.h"

namespace cuferry::cpu {

// Does the op if its result is affine. Otherwise it readies the operands and the result.
bool prepare(Team& team, const Op& op, Source* sources);

// `signature` is that of a template whose one argument is the function.
bool add_spelling(Run run, Text signature);

template <auto function>
const char* signature_of() {
    return __PRETTY_FUNCTION__;
}

template <auto function, class = decltype(function), class = void>
struct Lanewise;

template <auto function, class Result, class... Operands>
struct Lanewise<function, Result (*)(Operands...)> {
    template <Size... i>
    [[gnu::always_inline]] static void compute(Team& team, const Op& op,
                                               std::index_sequence<i...>) {
        Register *registers = team.registers, &out = registers[op.out[0]];
        const Slot* in = op.in.data();
        if (!(out.kept | ... | registers[in[i]].form)) {
            return out.set(to_bits(function(from_bits<Operands>(registers[in[i]].base)...)));
        }
        Source sources[sizeof...(i)];
        if (prepare(team, op, sources)) return;
        Stored<Result>* results = out.as<Stored<Result>>();
        if (team.active.sparse) {
            for (unsigned lane : team.active.list()) {
                results[lane] = to_bits(function(
                    from_bits<Operands>(*sources[i].template at<Stored<Operands>>(lane))...));
            }
            return;
        }
        for (unsigned w : Bits(team.active.warps)) {
            alignas(32) Stored<Result> aside[warp_size];
            u32 lanes = team.active.words[w];
            bool spares = out.kept && ~lanes;
            Stored<Result>* first = results + w * warp_size;
            warp(spares ? aside : first,
                 sources[i].template at<Stored<Operands>>(w * warp_size)...);
            if (spares) blend(first, aside, lanes);
        }
    }

    [[gnu::always_inline]] static void warp(Stored<Result>* results,
                                            const Stored<Operands>*... operands) {
#pragma GCC ivdep
#pragma GCC unroll 4
        for (unsigned lane = 0; lane < warp_size; lane++) {
            results[lane] = to_bits(function(from_bits<Operands>(operands[lane])...));
        }
    }

    [[gnu::flatten]] static const Op* run(Team& team, const Op* op) {
        static_cast<void>(is_spelled);
        return compute(team, *op, std::index_sequence_for<Operands...>()), op + 1;
    }

    static inline const bool is_spelled = add_spelling(run, signature_of<function>());
};

// For common instructions: a loop that compiles to vector code, at a cost in build time for each.
// The function must lie in scalar/, where the JIT finds it. It is also called on the leftovers of
// lanes that are not running, so it must take any values. Each operand must have been read with a
// type of its parameter's width.
template <auto function>
inline constexpr Run lanewise = Lanewise<function>::run;

// For the rest: it is called for each lane, with at most 16 values each way.
using PerLane = std::function<void(const Word* in, Word* out)>;
void per_lane(Lowering& code, Slots out, Slots in, PerLane function);

// Reads the instruction's operands from the second on as `types`, and writes the first as `result`.
inline Op& emit_plain(Lowering& code, Run run, Type result, std::initializer_list<Type> types) {
    if (code.operand_count() != types.size() + 1) code.lack();
    Slots in;
    for (Type type : types) in.push_back(code.read(in.size() + 1, type));
    return code.emit(run, {code.write(0, result)}, in);
}

namespace types {
inline constexpr Type pred{Type::predicate, 1, "pred"}, b16{Type::bits, 16, "b16"},
    b32{Type::bits, 32, "b32"}, b64{Type::bits, 64, "b64"};
}

}  // namespace cuferry::cpu
