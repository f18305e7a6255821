// Stretches of ops that may be compiled to machine code once they prove hot. Each starts with a
// marker, which either runs that code and skips the ops, or does nothing.
#pragma once

#include "code.h"

namespace cuferry::cpu {

struct Variant;

// Of loops: the ops in a pass, and those that cost something for each lane, by how much.
struct LoopCosts {
    unsigned pass = 0, narrow = 0, wide = 0, scattered = 0;
    bool diverges = false;

    bool is_irregular() const { return diverges || scattered; }
};

struct Region : LoopCosts {
    enum Kind : u8 {
        fused,    // has no jumps, and becomes one vector loop over the lanes
        reading,  // loops that write no memory, which lanes can run one after another
        writing,  // a loop for a lane that runs alone
    } kind;
    unsigned number;  // in the kernel
    // Its ops if it is fused, or else its backward jumps.
    unsigned count = 0;

    // It holds this one, with the loops and tests before it, for which lanes then need not part.
    const Region* wider = nullptr;

    // The rest is filled in by `finish_regions`.
    const Function* function = nullptr;
    const Op *first = nullptr, *end = nullptr;
    Slots inputs;  // in the order of their first uses

    struct Exit {
        const Op* to;
        Slots outputs;
    };
    std::vector<Exit> exits;  // of loops, which may also pause at their heads

    mutable std::atomic<const Variant*> variants{nullptr};  // a list, which `Code::jit` owns

    explicit Region(Kind kind, unsigned number) : kind(kind), number(number) {}
};

// So few gain from compiled code in any loop.
constexpr unsigned few_lanes = 8;

// Over the lanes, in the interpreter, for an op whose result varies. A loop that replaces fewer
// than two gains nothing.
inline unsigned passes_of(const Op& op) {
    return op.role == Role::store && op.access->space != Access::shared ? 2 : 1;
}

// jit/ defines these.
const Op* run_fused(Team& team, const Op* marker);  // null if a batch must split
const Op* run_loops(Team& team, const Op* marker);

inline const Region& region_of(const Op& marker) { return *marker.get<const Region*>(); }

}  // namespace cuferry::cpu
