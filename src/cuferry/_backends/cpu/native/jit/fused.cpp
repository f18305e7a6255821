// Runs a stretch of ops as one loop over the lanes. The interpreter finishes each op for all lanes
// before it starts the next, so this takes only as many ops as no lane could tell apart from that.
#include "../run/team_memory.h"

namespace cuferry::cpu {
namespace {

constexpr unsigned fewest_lanes = 16;

Word distance(Word step) { return s64(step) < 0 ? -step : step; }

bool overlap(Range a, Range b) { return a.start < b.end() && b.start < a.end(); }

// Whether two accesses use only elements that belong to their own lanes.
bool share_elements(const Team& team, const Rows& a, const Rows& b) {
    if (a.dx != b.dx || a.dy != b.dy) return false;
    s64 apart = b.base - a.base;
    Word span = std::max<s64>(a.size, apart + b.size) - std::min<s64>(0, apart);
    return distance(apart) < distance(a.dx) && span <= distance(a.dx) &&
           (team.is_linear(a) || distance(a.dy) >= distance(a.dx) * team.shape.width);
}

// Fills in the last of `all`. False if the loop must stop before it.
bool find_access(Team& team, const Op* op, std::vector<Rows>& all, bool& has_stores) {
    Rows& rows = all.back();
    if (!team.memory->find_rows(op, rows)) return false;
    // The checks need the values of a store that they watch.
    if (rows.writes && (rows.is_watched || !share_elements(team, rows, rows))) return false;
    Size own = rows.leader = all.size() - 1;
    for (Size i = 0; (has_stores || rows.writes) && i < own; i++) {
        Rows& earlier = all[i];
        if (!(earlier.writes || rows.writes) || !overlap(earlier.bounds, rows.bounds)) continue;
        if (!share_elements(team, earlier, rows)) return false;
        if (rows.leader == own) rows.leader = earlier.leader;
        if (earlier.leader != rows.leader && earlier.is_grouped) return false;
        earlier.leader = rows.leader, earlier.is_grouped = rows.is_grouped = true;
    }
    return has_stores |= rows.writes, true;
}

const Variant* choose(Team& team, const Region& region, JitState& state) {
    state.rows.clear();
    const Op* op = region.first;
    for (bool has_stores = false; op < region.end; op++) {
        if (!op->access) continue;
        state.rows.emplace_back();
        if (find_access(team, op, state.rows, has_stores)) continue;
        state.rows.pop_back();
        break;
    }
    if (op == region.first) return nullptr;
    state.key.resize(1 + region.inputs.size() + 4 * state.rows.size());
    s64* next = state.key.data();
    *next++ = op - region.first;
    for (Slot slot : region.inputs) *next++ = team.registers[slot].form;
    for (const Rows& rows : state.rows) {
        *next++ = distance(rows.dx) > AccessKey::longest_step ? AccessKey::given : rows.dx;
        *next++ = rows.leader, *next++ = rows.base - state.rows[rows.leader].base;
        *next++ = !rows.dx && !rows.dy;
    }
    return find_variant(team.code, region, state.key);
}

void list_runs(Team& team, bool is_linear, JitState& state) {
    Size width = is_linear ? ~Size(0) : team.shape.width;
    state.runs.clear();
    for (auto stretch : team.active.stretches()) {
        Size first = stretch.first, end = first + stretch.count + team.beyond;
        Size column = is_linear ? first : team.column(first), row = is_linear ? 0 : first / width;
        for (Size count; first < end; first += count, column = 0, row++)
            state.runs.emplace_back() = {first, count = std::min(end - first, width - column),
                                         column, row};
    }
}

void run(Team& team, const Variant& variant, JitState& state) {
    state.words.resize(3 * (variant.region.inputs.size() + state.rows.size()) +
                       variant.outputs.size());
    Word* next = state.words.data();
    bool is_linear = true;
    auto add = [&](const Affine& value) {
        *next++ = value.base, *next++ = value.dx, *next++ = value.dy;
        is_linear &= team.is_linear(value);
    };
    for (Slot slot : variant.region.inputs) {
        const Register& r = team.registers[slot];
        r.form == Register::affine
            ? add(r)
            : void(*next++ = r.form == Register::uniform ? r.base : address_of(r.lanes));
    }
    for (const Rows& rows : state.rows) {
        if (rows.is_watched) team.memory->observe_load(rows.op);
        add(rows);
    }
    const Word* results = next;
    for (auto [slot, varies] : variant.outputs)
        *next++ = varies ? address_of(team.target(team.registers[slot]).lanes) : 0;
    list_runs(team, is_linear, state);
    reinterpret_cast<FusedEntry*>(variant.entry.load())(state.words.data(), state.runs.data(),
                                                        state.runs.size());
    for (auto [slot, varies] : variant.outputs) {
        if (Word value = *results++; !varies) team.assign(team.registers[slot], {value});
    }
}

// In nanoseconds, roughly. The loop starts again for each run of lanes, which the interpreter's
// arithmetic need not, and it is the arithmetic's passes that it saves.
s64 saving(const Team& team, const Variant& variant, const JitState& state) {
    auto is_linear = [&](const Rows& rows) { return team.is_linear(rows); };
    s64 lanes = team.active.size, ops = variant.key[0], accesses = state.rows.size();
    s64 runs =
        std::all_of(state.rows.begin(), state.rows.end(), is_linear) ? 1 : lanes / team.shape.width;
    runs += team.active.gaps();
    return (variant.passes - 1) * (5 + lanes / 10) - 20 * accesses - runs * (2 + ops / 4);
}

// Single teams then take the ops, and warm them.
const Op* run_for_batch(Team& team, const Op* marker) {
    const Variant* variant = choose(team, region_of(*marker), team.jit);
    if (variant && variant->is_futile()) return marker + 1;
    auto is_watched = [](const Rows& rows) { return rows.is_watched; };
    if (!variant || !variant->entry || variant->needs_lanes ||
        std::any_of(team.jit.rows.begin(), team.jit.rows.end(), is_watched))
        return nullptr;
    team.fuel -= variant->key[0] * (team.beyond / warp_size);
    return run(team, *variant, team.jit), marker + 1 + variant->key[0];
}

}  // namespace

const Op* run_fused(Team& team, const Op* marker) {
    if (team.beyond) return run_for_batch(team, marker);
    if (team.active.size < fewest_lanes || team.active.sparse) return marker + 1;
    const Region& region = region_of(*marker);
    JitState& state = team.jit;
    Backoff& backoff = state.backoffs[region.number];
    Word time = region.count * (5 + team.active.size / 6);
    if (!backoff.is_due(time)) return marker + 1;
    const Variant* variant = choose(team, region, state);
    if (!variant || variant->is_futile()) return backoff.fail(), marker + 1;
    s64 saved = std::max<s64>(saving(team, *variant, state), team.code.jit.is_forced);
    if (!saved) return backoff.fail(), marker + 1;
    if (!variant->entry && !warm(team, *variant, backoff.fail() * saved / time)) return marker + 1;
    backoff.succeed(), run(team, *variant, state);
    return region.first + variant->key[0];
}

}  // namespace cuferry::cpu
