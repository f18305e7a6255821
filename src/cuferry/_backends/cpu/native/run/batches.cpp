// The part of Team that chooses the threads it stands for, so that their values stay affine.
//
// A batch takes in the teams that follow, for as long as no register varies. Their lanes are then
// only more rows of its affine values, and a plain loop over an array runs as one compiled loop. At
// any other op the batch splits, and each part goes on from there.
//
// A cut is a split within a team, where a test or a clamp of an index tells its lanes apart, as at
// the edges of a stencil. Lanes that race could notice it, so it must not depend on the batch or on
// what has been compiled.
#include "team_memory.h"

namespace cuferry::cpu {

// In a launch of fewer teams, a warp may well be the only one that uses its memory.
constexpr Word fewest_teams_to_cut = 64;
// Each part costs as many dispatches as a whole team.
constexpr unsigned most_cuts = 8;

void Team::start_batch(Word available) {
    Word first = std::max(origin(), end_), lanes = shape.lanes;
    while (!splits_.empty() && splits_.back().end <= first) splits_.pop_back();
    const Split* split = splits_.empty() ? nullptr : &splits_.back();
    if (split) {
        end_ = split->is_final ? std::min(split->end, origin() + lanes) : split->end;
    } else {
        Word in_row = shape.blocks ? Word(shape.grid.x - block.x) * shape.width : lanes;
        end_ = origin() + std::min(std::clamp<Word>(available, 1, longest_batch) * lanes, in_row);
        std::fill(std::begin(cuts_), std::end(cuts_), 0);
    }
    stand_for(first - origin(), end_ - origin());
    call(nullptr, code.functions[0], alive);
    Group& all = ready_.back();
    Register* target = all.frame->registers.data();
    if (!split || !split->op) {
        for (Size i = 0; may_cut() && i < code.functions[0].variables(); i++) target[i].set(0);
        return;
    }
    all.op = split->op;
    Word rows = (number - split->number) * shape.blocks;
    for (Affine value : split->registers)
        value.base += value.dy * rows, (target++)->set(narrowed(value));
}

Word Team::next_number() const {
    bool is_cut_short = !splits_.empty() && end_ < splits_[0].end;
    return (end_ + (is_cut_short ? 0 : shape.lanes - 1)) / shape.lanes;
}

void Team::stand_for(Word first, Word end) {
    Word own_end = std::min<Word>(end, shape.lanes);
    alive = Mask::first(own_end), beyond = end - own_end;
    if (first) alive -= Mask::first(first);
    alive_count = started_with_ = own_end - first;
}

// With only one row, any value is linear, and with only one lane it is uniform.
Affine Team::narrowed(Affine value) const {
    if (beyond) return value;
    if (started_with_ == 1) return {affine_at(value, alive.first())};
    return {value.base, value.dx, shape.width == shape.lanes ? value.dx * shape.width : value.dy};
}

void Team::split_batch(const Op* op, Word kept, bool is_final) {
    List<Register> variables{registers, registers + frame->function->variables()};
    auto is_varying = [](const Register& r) { return r.form == Register::varying; };
    Split& split = splits_.emplace_back(Split{nullptr, number, end_, is_final});
    // Nothing before a cut has an effect, so the others can as well start again.
    if (beyond || std::none_of(variables.begin(), variables.end(), is_varying))
        split.op = op, split.registers.assign(variables.begin(), variables.end());
    bool had_more = beyond;
    end_ = origin() + kept, stand_for(active.low, kept);
    if (alive_count != active.size) active = alive, frame->lanes_inside = alive_count;
    for (Register& r : variables) {
        if (r.form == Register::affine && (had_more || alive_count == 1)) r.set(narrowed(r));
    }
}

bool Team::may_cut() const {
    return shape.blocks && shape.teams >= fewest_teams_to_cut && !launch.checked &&
           !code.order_matters;
}

bool Team::cut(const Op& op) {
    if (!may_cut() || active.size != started_with_) return false;
    unsigned indices = 0;
    for (Slot slot : op.in) {
        if (!is_linear(registers[slot])) return false;
        indices += registers[slot].form == Register::affine;
    }
    if (indices != 1) return false;
    // The rule holds for the lanes up to `good`. Edges lie near the ends, so the search starts
    // there.
    s64 good = active.low, bad = active.high + 1 + beyond, whole = beyond;
    auto try_up_to = [&](s64 end) {
        if (end <= good || end >= bad) return;
        Affine result;
        beyond = end - 1 - active.high, (op.rule(*this, op, result) ? good : bad) = end;
    };
    for (s64 step = 2; bad - good > 1; step *= 4) {
        try_up_to(good + std::min(step, (bad - good + 1) / 2));
        try_up_to(bad - std::min(step / 2, (bad - good + 1) / 2));
    }
    beyond = whole;
    if (good == active.low) return false;
    if (Word team = good / shape.lanes, start = team * shape.lanes; Word(good) != start) {
        Word lanes =
            std::min(end_ - origin(), start + shape.lanes) - std::max<Word>(active.low, start);
        u8& made = cuts_[(number + team) % longest_batch];
        if (lanes <= few_lanes || made == most_cuts) return false;
        made++;
    }
    return split_batch(&op, good, false), true;
}

const Op* Team::run_batch(const Op* op) {
    while (op && beyond) {
        int forms = 0;
        for (Slot slot : op->in) forms |= registers[slot].form;
        bool is_uniform = forms == Register::uniform;
        fuel -= beyond / warp_size;
        if (op->rule && !is_uniform) {
            // Mostly a bound lies within the batch.
            if (Affine result; op->rule(*this, *op, result)) {
                registers[op++->out[0]].set(result);
            } else if (!op->may_cut || !cut(*op)) {
                split_batch(op, ((beyond - 1) / shape.lanes / 2 + 1) * shape.lanes, false);
            }
        } else if (op->role == Role::marker) {
            const Region& region = region_of(*op);
            const Op* next = region.kind == Region::fused ? run_fused(*this, op) : op + 1;
            if (region.kind == Region::reading && region.is_irregular()) next = nullptr;
            next ? void(op = next) : split_batch(op, shape.lanes, true);
        } else if (op->is_invariant || op->role == Role::copy || op->run == run_exit ||
                   (is_uniform && has_no_effect(op))) {
            op = op->run(*this, op);
        } else {
            split_batch(op, shape.lanes, true);
        }
    }
    return op;
}

bool Team::has_no_effect(const Op* op) {
    if (op->role != Role::load)
        return op->function || op->role == Role::jump || op->role == Role::divisor;
    Rows rows;
    return !op->access->strong && memory->find_rows(op, rows) && !rows.is_watched;
}

}  // namespace cuferry::cpu
