#include <numeric>
#include <queue>

#include "draft.h"

namespace cuferry::cpu {
namespace {

using Numbers = std::vector<u32>;

class Sorter {
public:
    explicit Sorter(Draft& draft) : draft_(draft), blocks_(draft.blocks) {}

    Numbers order;

    // Sorts the blocks of `region` that `entry` reaches. Edges back to `entry` are left out, so
    // the components that remain are the loops within it.
    void sort(const Numbers& region, u32 entry, int depth) {
        notes_.resize(blocks_.size());
        u32 visit = ++visits_;
        for (u32 block : region) notes_[block] = {visit};
        std::vector<Numbers> components = find_components(entry, visit);
        std::vector<Numbers> after(components.size());
        Numbers before(components.size()), entries(components.size(), ~0u);
        entries[notes_[entry].component] = entry;
        for (u32 from = 0; from < components.size(); from++) {
            for (u32 block : components[from]) {
                for (u32 next : blocks_[block].successors) {
                    u32 to = notes_[next].component;
                    if (notes_[next].visit != visit || next == entry || to == from) continue;
                    after[from].push_back(to), before[to]++;
                    entries[to] = std::min(entries[to], next);
                }
            }
        }
        // Where there is a choice, the compiler's own order stays.
        using Choice = std::pair<u32, u32>;
        std::priority_queue<Choice, std::vector<Choice>, std::greater<>> ready;
        for (ready.push({entry, notes_[entry].component}); !ready.empty();) {
            auto [first, component] = ready.top();
            ready.pop();
            place(components[component], first, depth);
            for (u32 next : after[component]) {
                if (--before[next] == 0) ready.push({entries[next], next});
            }
        }
    }

private:
    static constexpr int deepest = 32;  // beyond it, lanes merely meet later

    struct Note {
        u32 visit = 0, index = 0, low = 0, component = ~0u;
    };

    void place(Numbers& members, u32 header, int depth) {
        if (members.size() == 1 || depth == deepest) {
            std::sort(members.begin(), members.end());
            return void(order.insert(order.end(), members.begin(), members.end()));
        }
        sort(members, header, depth + 1);
        u32 last = order.back(), latch = blocks_.size();
        auto goes_back = [&](u32 block) {
            return std::count(blocks_[block].successors.begin(), blocks_[block].successors.end(),
                              header) > 0;
        };
        // A `continue` would otherwise start the next pass ahead of the other lanes.
        if (std::none_of(members.begin(), members.end(),
                         [&](u32 b) { return b != last && goes_back(b); })) {
            return;
        }
        for (u32 block : members) {
            Numbers& successors = blocks_[block].successors;
            std::replace(successors.begin(), successors.end(), header, latch);
        }
        Op jump{draft_.jump};
        jump.role = Role::jump;
        blocks_.push_back({{jump}, {header}});
        notes_.emplace_back();
        order.push_back(latch);
    }

    // Tarjan's algorithm, with a stack of its own.
    std::vector<Numbers> find_components(u32 entry, u32 visit) {
        std::vector<Numbers> components;
        std::vector<std::pair<u32, Size>> path;
        Numbers open;
        u32 count = 0;
        auto enter = [&](u32 block) {
            notes_[block].index = notes_[block].low = ++count;
            path.push_back({block, 0}), open.push_back(block);
        };
        for (enter(entry); !path.empty();) {
            auto [block, edge] = path.back();
            Note& note = notes_[block];
            if (edge < blocks_[block].successors.size()) {
                path.back().second++;
                u32 next = blocks_[block].successors[edge];
                if (notes_[next].visit != visit || next == entry) continue;
                if (!notes_[next].index) {
                    enter(next);
                } else if (notes_[next].component == ~0u) {
                    note.low = std::min(note.low, notes_[next].index);
                }
                continue;
            }
            path.pop_back();
            if (!path.empty()) {
                u32& low = notes_[path.back().first].low;
                low = std::min(low, note.low);
            }
            if (note.low != note.index) continue;
            Numbers& members = components.emplace_back();
            do {
                members.push_back(open.back()), open.pop_back();
                notes_[members.back()].component = components.size() - 1;
            } while (members.back() != block);
        }
        return components;
    }

    Draft& draft_;
    std::vector<Block>& blocks_;
    std::vector<Note> notes_;
    u32 visits_ = 0;
};

// A block that only jumps on costs a dispatch, and may be a needless place to wait.
void skip_empty_blocks(std::vector<Block>& blocks) {
    for (Block& block : blocks) {
        for (u32& next : block.successors) {
            for (int steps = 0; steps < 8; steps++) {
                const Block& target = blocks[next];
                if (target.ops.size() != 1 || target.successors.size() != 1) break;
                if (!target.ops[0].in.empty()) break;
                next = target.successors[0];
            }
        }
    }
}

}  // namespace

void order_blocks(Draft& draft) {
    skip_empty_blocks(draft.blocks);
    Numbers all(draft.blocks.size());
    std::iota(all.begin(), all.end(), 0);
    Sorter sorter(draft);
    sorter.sort(all, 0, 0);
    Numbers position(draft.blocks.size());
    std::vector<Block> ordered;
    for (u32 block : sorter.order) {
        position[block] = ordered.size();
        ordered.push_back(std::move(draft.blocks[block]));
    }
    for (Block& block : ordered) {
        for (u32& next : block.successors) next = position[next];
    }
    draft.blocks = std::move(ordered);
}

}  // namespace cuferry::cpu
