#include <numeric>

#include "draft.h"

namespace cuferry::cpu {
namespace {

bool is_pure(const Op& op) { return op.role >= Role::number && op.role <= Role::select; }

// A register that is set once, by a copy, can stand for its source if that cannot change first.
void propagate_copies(Draft& draft) {
    Size count = draft.registers.size();
    std::vector<u32> definitions(count), defined_in(count, ~0u);
    for (Slot slot : draft.function.parameters) definitions[slot]++, defined_in[slot] = 0;
    for (const Block& block : draft.blocks) {
        for (const Op& op : block.ops) {
            for (Slot slot : op.out) definitions[slot]++;
        }
    }
    Slots source(count);
    std::iota(source.begin(), source.end(), 0);
    for (u32 number = 0; number < draft.blocks.size(); number++) {
        for (const Op& op : draft.blocks[number].ops) {
            if (op.role == Role::copy && definitions[op.out[0]] == 1) {
                Slot from = source[op.in[0]];
                // Nothing jumps back to the first block.
                bool settled =
                    definitions[from] == 1 && (defined_in[from] == 0 || defined_in[from] == number);
                if (settled || draft.registers[from].is_constant) source[op.out[0]] = from;
            }
            for (Slot slot : op.out) defined_in[slot] = number;
        }
    }
    for (Block& block : draft.blocks) {
        for (Op& op : block.ops) {
            for (Slot& slot : op.in) slot = source[slot];
        }
    }
}

void remove_unused(Draft& draft) {
    std::vector<u32> uses(draft.registers.size());
    for (const Block& block : draft.blocks) {
        for (const Op& op : block.ops) {
            for (Slot slot : op.in) uses[slot]++;
        }
    }
    auto is_used = [&](Slot slot) { return uses[slot] > 0; };
    for (auto block = draft.blocks.rbegin(); block != draft.blocks.rend(); ++block) {
        std::vector<Op>& ops = block->ops;
        for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
            if (std::any_of(op->out.begin(), op->out.end(), is_used)) continue;
            if (op->role == Role::atomic) op->out.clear();
            if (!is_pure(*op)) continue;
            for (Slot slot : op->in) uses[slot]--;
            op->run = nullptr;
        }
        ops.erase(std::remove_if(ops.begin(), ops.end(), [](const Op& op) { return !op.run; }),
                  ops.end());
    }
}

}  // namespace

void simplify(Draft& draft) {
    propagate_copies(draft);
    remove_unused(draft);
}

}  // namespace cuferry::cpu
