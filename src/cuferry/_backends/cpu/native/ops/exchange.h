// Instructions in which the lanes of a warp wait for each other and exchange values.
#pragma once

#include "lanewise.h"

namespace cuferry::cpu {

struct Exchange {
    static constexpr Size most_values = 32;

    Exchange(Team& team, const Op* op) : team(team), op(op) {}

    Team& team;
    const Op* op;
    unsigned first;  // the team's number for the warp's lane 0
    u32 lanes;       // those that take part; only their values mean anything
    Word in[most_values][warp_size], out[most_values][warp_size];
};

using Combine = void (*)(Exchange&);

// `members` has the lanes to wait for. Lanes at different ops meet if their `combine` and
// `immediate` are the same. The op's `in` ends with `members`, and `immediate` is for the caller.
Op& exchange(Lowering& code, Slots out, Slots in, Slot members, Combine combine);

}  // namespace cuferry::cpu
