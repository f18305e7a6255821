// Turns blocks that overlap on the host into aliases of one, so that they overlap on the device.
#pragma once

#include "survey.h"

namespace cf::internal {

class Sharing {
public:
    CUFERRY_SELDOM static void find(Walk& walk, const Features& features) {
        Survey survey(walk);
        bool borrows_leaves = features.single_leaves || features.counted_leaves;
        if (borrows_leaves && !survey.are_groups_apart()) walk.ungroup();
        if (survey.are_blocks_apart()) return;
        for (Sharing sharing(walk); sharing.merge(), !walk.is_finished();) walk.ungroup();
    }

private:
    explicit Sharing(Walk& walk) : walk_(walk), blocks_(walk.blocks) {}

    // It may add nodes, whose blocks need another round.
    CUFERRY_SELDOM void merge() {
        Table<Keyed> keys;
        keys.grow(blocks_.size());
        in_parallel(shares_of(keys.size()), [&](size_t share) {
            size_t stop = std::min((share + 1) * share_size, keys.size());
            for (size_t i = share * share_size; i < stop; i++) {
                const Block& block = blocks_[i];
                // The others go last, spread out so that they fill no one bucket.
                size_t key = 2 * start_of(block) + (block.bytes != 0);
                keys[i] = {block.role == Block::stored ? key : unstored + i, i};
            }
        });
        sort_keys(keys);
        const Keyed* last = first_above(keys, unstored - 1);
        size_t count = last - keys.begin();
        Atomic<bool> touches{false};
        in_parallel(shares_of(count), [&](size_t share) {
            size_t stop = std::min((share + 1) * share_size + 1, count);
            for (size_t i = share * share_size + 1; i < stop && !touches; i++) {
                const Block& before = blocks_[keys[i - 1].item];
                if (joins(blocks_[keys[i].item], start_of(before), end_of(before))) touches = true;
            }
        });
        if (touches) unite_overlapping(keys.begin(), last);
    }

    [[gnu::noinline]] void unite_overlapping(const Keyed* first, const Keyed* last) {
        for (const Keyed* next; first < last; first = next) {
            size_t start = start_of(blocks_[first->item]), end = end_of(blocks_[first->item]);
            for (next = first + 1; next < last && joins(blocks_[next->item], start, end); next++) {
                end = std::max(end, end_of(blocks_[next->item]));
            }
            if (next - first > 1) unite(first, next, start, end);
        }
    }

    static bool joins(const Block& block, size_t start, size_t end) {
        return start_of(block) < end || (start_of(block) == end && (!block.bytes || start == end));
    }

    // Of two blocks with the same bytes, the one that can hold the other.
    [[gnu::noinline]] static bool outranks(const Block& a, const Block& b) {
        if (a.is_anchored != b.is_anchored && a.type == b.type) return a.is_anchored;
        if (!a.node != !b.node) return a.node;
        if (a.type->size.host != b.type->size.host) return a.type->size.host > b.type->size.host;
        return a.node && translate(*b.type, 0, Side::host, a.type) == nowhere;
    }

    [[gnu::noinline]] void unite(const Keyed* first, const Keyed* last, size_t start, size_t end) {
        size_t whole = nowhere, best = first->item;
        for (const Keyed* each = first; each < last; each++) {
            const Block& block = blocks_[each->item];
            if (outranks(block, blocks_[best])) best = each->item;
            bool is_whole = start_of(block) == start && end_of(block) == end;
            if (is_whole && (whole == nowhere || outranks(block, blocks_[whole])))
                whole = each->item;
        }
        if (whole == nowhere && blocks_[best].node) {
            const Node like = walk_.nodes[blocks_[best].node - 1];
            size_t size = like.type->size.host;
            if ((start_of(blocks_[best]) - start) % size || (end - start) % size) {
                refuse(blocks_[best]);
            }
            return walk_.add_run(like.trail, like.scope, *like.type, start, (end - start) / size);
        }
        if (whole == nowhere) blocks_[whole = first->item].bytes = end - start;
        if (size_t node = blocks_[whole].node; node && walk_.nodes[node - 1].is_deferred) {
            walk_.resume(node - 1);
        }
        Table<Keyed> apart;  // which may still overlap each other
        for (const Keyed* each = first; each < last; each++) {
            if (each->item == whole) continue;
            put_within(whole, blocks_[each->item]);
            if (blocks_[each->item].role == Block::stored) apart.push_back(*each);
        }
        unite_overlapping(apart.begin(), apart.end());
    }

    void put_within(size_t index, Block& block) {
        Block& owner = blocks_[index];
        const Type& type = *owner.type;
        size_t offset = start_of(block) - start_of(owner);
        if (block.is_anchored) refuse(block);
        if (block.node && !(owner.node && embeds(type, offset, *block.type, Side::host))) {
            refuse(block);
        }
        size_t there = translate(type, offset, Side::host, block.type);
        if (there == nowhere && block.node) refuse(block);
        if (!block.node && !type.is_same && there != nowhere && block.bytes) {
            size_t final = translate(type, offset + block.bytes - 1, Side::host);
            if (final != there + block.bytes - 1) there = nowhere;
        }
        if (there == nowhere) return;  // such as a short string, which lies in its own object
        if (!owner.node && block.alignment_bits > owner.alignment_bits) {
            owner.alignment_bits = block.alignment_bits, owner.keeps_phase = true;
        }
        walk_.shares |= block.bytes != 0;
        block.make_alias(index, there);
    }

    [[noreturn, gnu::cold]] void refuse(const Block& block) const {
        fail_at(walk_.nodes, walk_.nodes[block.node - 1].trail,
                "leads to memory that another pointer reaches as something else, so the two cannot "
                "share one copy");
    }

    static constexpr size_t unstored = size_t(1) << 63;

    Walk& walk_;
    Table<Block>& blocks_;
};

}  // namespace cf::internal
