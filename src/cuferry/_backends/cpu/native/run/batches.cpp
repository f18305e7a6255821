// The part of Team that stands in for the teams after it too, for as long as no register varies.
// Their lanes are then only more rows of its affine values, and a plain loop over an array runs as
// one compiled loop. At any other op the batch splits, and each part goes on from there.
#include "team_memory.h"

namespace cuferry::cpu {

constexpr Word longest_batch = 64;

void Team::start_batch(Word available) {
    while (!splits_.empty() && splits_.back().end <= number) splits_.pop_back();
    if (splits_.empty()) {
        Word in_row = shape.blocks ? (shape.grid.x - block.x) / shape.blocks : 1;
        batch = std::clamp<Word>(std::min(available, in_row), 1, longest_batch);
        return;
    }
    const Split& split = splits_.back();
    batch = split.is_final ? 1 : split.end - number;
    ready_.back().op = split.op;
    Word rows = (number - split.first) * shape.blocks;
    Register* target = ready_.back().frame->registers.data();
    for (Affine value : split.registers) {
        value.base += value.dy * rows;
        (target++)->set(batch == 1 ? narrowed(value) : value);
    }
}

// With only one row, any value is linear.
Affine Team::narrowed(Affine value) const {
    return {value.base, value.dx, shape.blocks == 1 ? value.dx * shape.width : value.dy};
}

void Team::split_batch(const Op* op, unsigned kept) {
    Size count = frame->function->variables();
    splits_.push_back({op, number, number + batch, kept == 0, {registers, registers + count}});
    batch = std::max(kept, 1u);
    for (Register* r = registers; batch == 1 && r < registers + count; r++) r->set(narrowed(*r));
}

const Op* Team::run_batch(const Op* op) {
    while (op && batch > 1) {
        int forms = 0;
        for (Slot slot : op->in) forms |= registers[slot].form;
        bool is_uniform = forms == Register::uniform;
        fuel -= (batch - 1) * count_bits(active.warps);
        if (op->rule && !is_uniform) {
            // Mostly a bound lies within the batch.
            Affine result;
            op->rule(*this, *op, result) ? registers[op++->out[0]].set(result)
                                         : split_batch(op, batch / 2);
        } else if (op->role == Role::marker) {
            const Op* next = region_of(*op).kind == Region::fused ? run_fused(*this, op) : op + 1;
            next ? void(op = next) : split_batch(op, 0);
        } else if (op->is_invariant || op->role == Role::copy || op->run == run_exit ||
                   (is_uniform && has_no_effect(op))) {
            op = op->run(*this, op);
        } else {
            split_batch(op, 0);
        }
    }
    return op;
}

bool Team::has_no_effect(const Op* op) {
    if (op->role != Role::load)
        return op->function || op->role == Role::jump || op->role == Role::divisor;
    std::optional<Rows> rows = op->access->strong ? std::nullopt : memory->rows(op);
    return rows && !rows->is_watched;
}

}  // namespace cuferry::cpu
