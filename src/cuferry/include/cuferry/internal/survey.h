// Most data shares nothing, which can be shown without a sort.
#pragma once

#include "marks.h"
#include "walk.h"

namespace cf::internal {

inline size_t start_of(const Block& block) { return size_t(block.host); }
inline size_t end_of(const Block& block) { return start_of(block) + block.bytes; }

// Its answers may be false of data that is apart, but never true of data that is not.
class Survey {
public:
    explicit Survey(const Walk& walk) : walk_(walk), blocks_(walk.blocks) {}

    // From each other. The root is tested by itself, since it is seldom allocated in turn with the
    // rest.
    CUFERRY_SELDOM bool are_blocks_apart() const {
        Table<Stretch> shares(shares_of(blocks_.size()));
        const Block root = blocks_[0];
        in_parallel(shares.size(), [&](size_t share) {
            Stretch own{};
            for (size_t i = share ? share * share_size : 1, stop = end_of_share(share); i < stop;
                 i++) {
                const Block& block = blocks_[i];
                if (block.role != Block::stored) continue;
                size_t start = start_of(block), end = end_of(block);
                bool meets =
                    root.role == Block::stored && end >= start_of(root) && start <= end_of(root);
                own.add({&block, &block, start, end, block.bytes, false, meets});
            }
            shares[share] = own;
        });
        Stretch all{};
        for (const Stretch& each : shares) all.add(each);
        if (all.meets_root || !all.descends) return !all.meets_root;
        Marks marks;
        return marks.cover(all.low, all.high, blocks_.size(), all.bytes, shares.size()) &&
               !any_block(1, &marks, true);
    }

    // From each other and from every block.
    CUFERRY_SELDOM bool are_groups_apart() {
        const Table<Group>& groups = walk_.groups;
        size_t low = nowhere, high = 0, count = 0, total = 0;
        bool ascends = true, is_sorted = true;
        size_t used = 0;
        extents_.grow(groups.size());
        for (size_t i = 0; i < groups.size(); i++) {
            const Group& group = groups[i];
            if (!group.high) continue;
            is_sorted &= high <= group.low;
            low = std::min(low, group.low), high = std::max(high, group.high);
            count += group.count, total += group.bytes;
            ascends &= group.ascends;
            extents_[used++] = {group.low, i};
        }
        extents_.truncate(used);
        if (ascends && !is_sorted) sort_alone(extents_);
        if (!high || (ascends && are_in_order() && !any_block(0, nullptr, false))) return true;
        Marks marks;
        constexpr size_t some =
            4 * share_size / Ragged::rows_at_once;  // fewer are not worth atomics
        size_t shares = round_up(groups.size(), some) / some;
        if (!marks.cover(low, high, count, total, shares)) return false;
        Atomic<bool> meets{false};
        in_parallel(shares, [&](size_t share) {
            for (size_t i = share * some; i < (share + 1) * some && i < groups.size() && !meets;
                 i++) {
                if (mark(groups[i], marks)) meets = true;
            }
        });
        return !meets && !any_block(0, &marks, false);
    }

private:
    // Some stored blocks, in the order in which they were found.
    struct Stretch {
        const Block *first, *last;
        size_t low, high, bytes;
        bool descends, meets_root;

        void add(const Stretch& next) {
            if (!next.first) return;
            if (!first) return void(*this = next);
            descends |= next.descends || !precedes(*last, *next.first);
            meets_root |= next.meets_root;
            bytes += next.bytes, last = next.last, low = std::min(low, next.low),
                                 high = std::max(high, next.high);
        }
    };

    // An empty block marks a place, such as the end of an array. Beside a leaf it gets that place
    // just by being next in order.
    static bool precedes(const Block& a, const Block& b) {
        if (end_of(a) != start_of(b)) return end_of(a) < start_of(b);
        return (a.bytes && b.bytes) || (!a.node && !b.node);
    }

    // Groups may touch only if they will on the device too. It leaves their ranges in `extents_`.
    [[gnu::noinline]] bool are_in_order() {
        const Group* before = nullptr;
        for (Keyed& extent : extents_) {
            const Group& group = walk_.groups[extent.item];
            if (before && before->high >= group.low &&
                (before->high > group.low || before + 1 != &group ||
                 before->ragged != group.ragged)) {
                return false;
            }
            extent.item = group.high, before = &group;
        }
        return true;
    }

    // Whether it met a mark. Rows with only an allocator's header between them are marked as one,
    // unless another link's rows could lie there.
    [[gnu::noinline]] bool mark(const Group& group, const Marks& marks) const {
        View buffer[Ragged::rows_at_once];
        const Ragged& of = walk_.ragged[group.ragged];
        Column row = of.on_host(group.rows, group.count, buffer), early = row;
        for (size_t left = group.count; left; left--, early.next())
            marks.prefetch(size_t(early.data()));
        size_t widest_gap = walk_.ragged.size() == 1 ? 24 : 0, start = 0, stop = 0;
        for (size_t left = group.count; left; left--, row.next()) {
            size_t next = size_t(row.data()), bytes = (row.count() + of.link->is_string) * of.size;
            if (!next) continue;
            if (!bytes || start == stop || next - stop > widest_gap) {
                if (start && marks.meet(start, stop - start, true)) return true;
                start = next;
            }
            stop = next + bytes;
        }
        return start && marks.meet(start, stop - start, true);
    }

    size_t end_of_share(size_t share) const {
        return std::min((share + 1) * share_size, blocks_.size());
    }

    // Whether a stored block, from `first` on, meets the marks or else touches a group's range.
    [[gnu::noinline]] bool any_block(size_t first, const Marks* marks, bool adds) const {
        Atomic<bool> meets{false};
        in_parallel(shares_of(blocks_.size()), [&](size_t share) {
            for (size_t i = share ? share * share_size : first; i < end_of_share(share) && !meets;
                 i++) {
                const Block& block = blocks_[i];
                if (block.role != Block::stored) continue;
                const Keyed* next = marks ? nullptr : first_above(extents_, end_of(block));
                if (marks ? marks->meet(start_of(block), block.bytes, adds)
                          : next != extents_.begin() && next[-1].item >= start_of(block)) {
                    meets = true;
                }
            }
        });
        return meets;
    }

    const Walk& walk_;
    const Table<Block>& blocks_;
    Table<Keyed> extents_;
};

}  // namespace cf::internal
