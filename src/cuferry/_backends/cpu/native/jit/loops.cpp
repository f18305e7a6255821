// Runs a loop to its end for one lane after another. The order of the lanes cannot show, since
// there is either just one, or none writes memory.
#include "../run/team_memory.h"

namespace cuferry::cpu {
namespace {

// Of compiled ops, in the time that a unit of fuel stands for.
constexpr s64 ops_per_fuel = 16, ops_per_nanosecond = 4;
// Several lanes cannot pause and stay in step, so they must all finish within this many ops.
constexpr s64 most_ops_for_lanes = 1 << 26;

struct Call : LoopCall {
    Team& team;
    const Region& region;
    bool is_alone;
};

// What a pass takes in the interpreter, in nanoseconds.
Word time_of_pass(const Region& region, const Active& active) {
    Word per_warp = 3 * region.narrow + 8 * region.wide + 4 * region.diverges;
    Word computing = active.sparse ? active.size * (region.narrow + region.wide)
                                   : count_bits(active.warps) * per_warp;
    return 5 * region.pass + computing + active.size * region.scattered;
}

// Of that time. Vector code is the faster while most of its lanes have work.
s64 saving(const Region& region, const Active& active, s64 time) {
    if (!region.is_irregular() && active.size > few_lanes) return 0;
    return time - active.size * region.pass / ops_per_nanosecond;
}

bool access(LoopCall& base, unsigned number, Address address, Size beyond, Window& window,
            char* bytes) {
    Team& team = static_cast<Call&>(base).team;
    const Op* op = static_cast<Call&>(base).region.first + number;
    const Access& access = *op->access;
    if (const Area* area = team.memory->unwatched_area(access, address)) {
        Address start = round_up(area->bytes.start, access.alignment);
        s64 room = area->bytes.end() - access.size - beyond - start;
        window = {start, room < 0 ? 0 : Size(room) / access.alignment + 1, area->to_host};
        access.writes ? std::memcpy(area->host(address), bytes, access.size)
                      : std::memcpy(bytes, area->host(address), access.size);
        return true;
    }
    // The checks must see several lanes' accesses in the interpreter's order.
    if (!static_cast<Call&>(base).is_alone) return false;
    access.writes ? team.memory->write(op, access, team.active.low, address, bytes)
                  : team.memory->read(op, access, team.active.low, address, bytes);
    return true;
}

template <class T>
void put(T* to, const Word* values, const Mask& lanes) {
    for (unsigned w : Bits(lanes.warps)) {
        T fresh[warp_size];
        std::copy_n(values + w * warp_size, warp_size, fresh);
        blend(to + w * warp_size, fresh, lanes.words[w]);
    }
}

void leave(Team& team, const Region::Exit& exit, Mask& lanes, const LoopCall& call) {
    for (Size i = 0; i < exit.outputs.size(); i++) {
        Register& r = team.registers[exit.outputs[i]];
        const Word* values = call.outputs[i];
        if (team.active.size == 1) {
            team.assign(r, {values[team.active.low]});
        } else {
            team.target(r).wide ? put(r.as<u64>(), values, lanes) : put(r.as<u32>(), values, lanes);
        }
    }
    team.park(exit.to, lanes);
}

const Op* run(Team& team, const Region& region, LoopEntry* entry, Backoff& backoff) {
    JitState& state = team.jit;
    state.inputs.clear();
    for (Slot slot : region.inputs) {
        auto [data, mask] = team.source(team.registers[slot]);
        state.inputs.push_back({data, mask});
    }
    for (const Region::Exit& exit : region.exits)
        state.outputs.resize(std::max(state.outputs.size(), exit.outputs.size() * most_threads));
    state.exits.assign(region.exits.size() * most_warps, 0);
    List<u16> lanes = team.active.list();
    bool is_alone = team.is_alone_until(region.end);
    s64 budget = is_alone ? std::max<s64>(team.fuel, 1) * ops_per_fuel : most_ops_for_lanes;
    Call call{{lanes.first, lanes.last, state.inputs.data(),
               reinterpret_cast<Word(*)[most_threads]>(state.outputs.data()),
               reinterpret_cast<u32(*)[most_warps]>(state.exits.data()), budget, access},
              team,
              region,
              is_alone};
    int stopped = entry(call);
    Word spent = budget - call.budget + team.active.size * region.pass;
    team.fuel -= spent / ops_per_fuel + 1;
    if (stopped >= 0 || (call.budget < 0 && !is_alone)) {
        // Nothing has changed, so the interpreter can start again and report what it finds.
        if (region.kind == Region::reading)
            return backoff.fail(spent / ops_per_nanosecond), region.first + 1;
        const Op* check = region.first + stopped;  // of a divisor
        return team.assign(team.registers[check->in[0]], {0}), check;
    }
    backoff.succeed();
    for (Size i = 0; i < region.exits.size(); i++) {
        Mask leaving;
        std::copy_n(call.exits[i], most_warps, leaving.words), leaving.find_warps();
        if (leaving) leave(team, region.exits[i], leaving, call);
    }
    return team.pick();
}

}  // namespace

const Op* run_loops(Team& team, const Op* marker) {
    const Region& region = region_of(*marker);
    if (region.kind == Region::writing && !team.is_alone_until(region.end)) return marker + 1;
    if (team.has_polled()) return marker + 1;  // the next jump back may put lanes to sleep
    Word time = time_of_pass(region, team.active);
    s64 saved = std::max<s64>(saving(region, team.active, time), team.code.jit.is_forced);
    if (!saved) return marker + 1;
    Backoff& backoff = team.jit.backoffs[region.number];
    if (!backoff.is_due(time)) return marker + 1;
    const Variant* variant = find_variant(team.code, region, {});
    if (!variant) return marker + 1;
    if (!variant->entry) {
        Word heat = backoff.fail() * saved / time;
        // Its own marker is passed too seldom to show what it would save.
        const Variant* wider = region.wider ? find_variant(team.code, *region.wider, {}) : nullptr;
        if (wider) wider->heat += heat;
        if (!warm(team, *variant, heat)) return marker + 1;
    }
    return run(team, region, reinterpret_cast<LoopEntry*>(variant->entry.load()), backoff);
}

}  // namespace cuferry::cpu
