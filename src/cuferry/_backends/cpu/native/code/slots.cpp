// Gives registers whose lives do not overlap one slot, so that a team's registers stay in cache.
#include <numeric>
#include <set>

#include "draft.h"

namespace cuferry::cpu {
namespace {

// Of all the sets of live registers together. Time and memory follow it.
constexpr Size most_live = 1 << 28;

struct Life {
    u32 first = ~0u, last = 0;
    // One that is never live where lanes park shares no slot with one that is. Writing it then
    // never has to spare other lanes' values.
    bool parks = false;

    void reach(u32 position) { first = std::min(first, position), last = std::max(last, position); }
};

class Assigner {
public:
    explicit Assigner(Draft& draft)
        : draft_(draft),
          function_(draft.function),
          blocks_(draft.blocks),
          before_(blocks_.size()),
          live_in_(blocks_.size()),
          lives_(draft.registers.size()),
          slot_of_(draft.registers.size()) {}

    void run() {
        for (u32 number = 0; number < blocks_.size(); number++) {
            for (u32 next : blocks_[number].successors) before_[next].push_back(number);
        }
        find_live_in();
        flatten();
        pack();
        for (Op& op : function_.ops) rename(op.in), rename(op.out);
        std::set<Slot> parameters(function_.parameters.begin(), function_.parameters.end());
        for (Slot slot : live_in_[0]) {
            if (!parameters.count(slot)) function_.unset.push_back(slot_of_[slot]);
        }
        rename(function_.parameters);
        for (auto& [position, live] : parking_) {
            SlotSet& set = function_.live_sets.emplace_back(function_.wide.size() / 64 + 1);
            for (Slot slot : live) set[slot_of_[slot] / 64] |= Word(1) << slot_of_[slot] % 64;
            function_.ops[position].live = &set;
        }
    }

private:
    bool is_constant(Slot slot) const { return draft_.registers[slot].is_constant; }

    void rename(Slots& slots) const {
        for (Slot& slot : slots) slot = slot_of_[slot];
    }

    void spend(Size count) {
        if ((spent_ += count) <= most_live) return;
        throw BadPtx("`" + plain_name(function_.symbol->function->name) +
                     "` is too large: it keeps too many registers live across too many branches");
    }

    // Follows each register backwards from its uses to its definitions.
    void find_live_in() {
        std::vector<Slots> read_in(lives_.size()), set_in(lives_.size());
        for (u32 number = 0; number < blocks_.size(); number++) {
            auto has = [&](const Slots& list) { return !list.empty() && list.back() == number; };
            for (const Op& op : blocks_[number].ops) {
                for (Slot slot : op.in) {
                    if (is_constant(slot) || has(set_in[slot]) || has(read_in[slot])) continue;
                    read_in[slot].push_back(number);
                }
                for (Slot slot : op.out) {
                    if (!has(set_in[slot])) set_in[slot].push_back(number);
                }
            }
        }
        Slots sets(blocks_.size(), ~0u);
        for (Slot slot = 0; slot < lives_.size(); slot++) {
            for (u32 number : set_in[slot]) sets[number] = slot;
            for (Slots& pending = read_in[slot]; !pending.empty();) {
                u32 number = pending.back();
                pending.pop_back();
                if (!live_in_[number].empty() && live_in_[number].back() == slot) continue;
                live_in_[number].push_back(slot);
                spend(before_[number].size() + 1);
                for (u32 earlier : before_[number]) {
                    if (sets[earlier] != slot) pending.push_back(earlier);
                }
            }
        }
    }

    // A jump to the next block is needless if no other lanes can be waiting there.
    bool falls_through(u32 number) const {
        const Block& block = blocks_[number];
        return block.successors == Slots{number + 1} && before_[number + 1].size() == 1 &&
               block.ops.back().in.empty();
    }

    template <class Live>
    void park(u32 position, const Live& live) {
        spend(live.size());
        parking_[position].assign(live.begin(), live.end());
        for (Slot slot : live) lives_[slot].parks = true;
    }

    void flatten() {
        std::vector<Op>& ops = function_.ops;
        Slots starts;
        for (u32 number = 0; number < blocks_.size(); number++) {
            Block& block = blocks_[number];
            u32 start = ops.size();
            starts.push_back(start);
            if (falls_through(number)) block.ops.pop_back();
            std::move(block.ops.begin(), block.ops.end(), std::back_inserter(ops));
            starts_next_.push_back(ops.size());
            follow_lives(number, start, ops.size());
        }
        for (u32 number = 0; number < blocks_.size(); number++) {
            Op* last =
                starts_next_[number] > starts[number] ? &ops[starts_next_[number] - 1] : nullptr;
            if (!last || last->role != Role::jump) continue;
            for (u32 next : blocks_[number].successors) last->targets.push_back(&ops[starts[next]]);
        }
        for (Slot slot : function_.parameters) lives_[slot].reach(0), lives_[slot].parks = true;
    }

    void follow_lives(u32 number, u32 start, u32 end) {
        const std::vector<Op>& ops = function_.ops;
        bool pauses = std::any_of(ops.begin() + start, ops.begin() + end,
                                  [](const Op& op) { return op.pauses; });
        std::set<Slot> live;
        for (u32 next : blocks_[number].successors) {
            spend(live_in_[next].size());
            for (Slot slot : live_in_[next]) lives_[slot].reach(end - (end > start));
            if (pauses) live.insert(live_in_[next].begin(), live_in_[next].end());
        }
        for (u32 position = end; position-- > start;) {
            const Op& op = ops[position];
            if (op.pauses) park(position + 1, live), note_frame(op, live);
            for (Slot slot : op.out) lives_[slot].reach(position), live.erase(slot);
            for (Slot slot : op.in) {
                lives_[slot].reach(position);
                if (pauses && !is_constant(slot)) live.insert(slot);
            }
            if (op.pauses) park(position, live);
        }
        for (Slot slot : live_in_[number]) lives_[slot].reach(start);
        park(start, live_in_[number]);
    }

    // A GPU saves what lives across a call, and the return address.
    void note_frame(const Op& op, const std::set<Slot>& live) {
        if (op.role != Role::call) return;
        Size kept = live.size() - std::count_if(op.out.begin(), op.out.end(),
                                                [&](Slot s) { return live.count(s); });
        function_.stack_bytes = std::max(function_.stack_bytes, round_up(8 + 4 * kept, 8));
    }

    void pack() {
        Slots starting, constants;
        for (Slot slot = 0; slot < lives_.size(); slot++) {
            if (lives_[slot].first != ~0u)
                (is_constant(slot) ? constants : starting).push_back(slot);
        }
        Slots ending = starting, spare[4];
        std::stable_sort(starting.begin(), starting.end(),
                         [&](Slot a, Slot b) { return lives_[a].first < lives_[b].first; });
        std::stable_sort(ending.begin(), ending.end(),
                         [&](Slot a, Slot b) { return lives_[a].last < lives_[b].last; });
        auto spare_for = [&](Slot slot) -> Slots& {
            return spare[2 * lives_[slot].parks + draft_.registers[slot].wide];
        };
        auto add_slot = [&](Slot slot) {
            slot_of_[slot] = function_.wide.size();
            function_.wide.push_back(draft_.registers[slot].wide);
        };
        auto ended = ending.begin();
        for (Slot slot : starting) {
            // An op's results never take the slots of its operands.
            for (; lives_[*ended].last < lives_[slot].first; ++ended) {
                spare_for(*ended).push_back(slot_of_[*ended]);
            }
            if (Slots& free = spare_for(slot); free.empty()) {
                add_slot(slot);
            } else {
                slot_of_[slot] = free.back(), free.pop_back();
            }
        }
        for (Slot slot : constants) {
            add_slot(slot);
            Function::Constant& constant = function_.constants.emplace_back();
            constant.value = draft_.registers[slot].value;
            Size size = draft_.registers[slot].wide ? 8 : 4;
            for (unsigned lane = 0; lane < warp_size; lane++) {
                std::memcpy(constant.lanes + lane * size, &constant.value, size);
            }
        }
    }

    Draft& draft_;
    Function& function_;
    std::vector<Block>& blocks_;
    std::vector<Slots> before_, live_in_;  // for each block
    Slots starts_next_;
    std::vector<Life> lives_;
    Slots slot_of_;
    std::map<u32, Slots> parking_;  // what is live at each op where lanes may park
    Size spent_ = 0;
};

}  // namespace

void assign_slots(Draft& draft) { Assigner(draft).run(); }

}  // namespace cuferry::cpu
