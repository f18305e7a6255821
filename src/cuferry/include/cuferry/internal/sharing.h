// Turns blocks that overlap on the host into aliases of one, so that they overlap on the device.
#pragma once

#include "walk.h"

namespace cf::internal {

class Sharing {
public:
    static void find(Walk& walk) {
        Sharing sharing(walk);
        if (sharing.are_apart()) return;
        while (!sharing.merge()) walk.finish();
    }

private:
    explicit Sharing(Walk& walk) : walk_(walk), blocks_(walk.blocks) {}

    static size_t start_of(const Block& block) { return size_t(block.host); }
    static size_t end_of(const Block& block) { return start_of(block) + block.bytes; }

    // An empty block marks a place, such as the end of an array. Beside a leaf it gets that place
    // just by being next in order.
    static bool precedes(const Block& a, const Block& b) {
        if (end_of(a) != start_of(b)) return end_of(a) < start_of(b);
        return (a.bytes && b.bytes) || (!a.node && !b.node);
    }

    // Most data shares nothing, which can be shown without a sort. The root is tested by itself,
    // since it is seldom allocated in turn with the rest.
    bool are_apart() const {
        struct Survey {
            const Block *first, *last;
            size_t low, high;
            bool descends, meets_root;

            void add(const Survey& next) {
                if (!next.first) return;
                if (!first) return void(*this = next);
                descends |= next.descends || !precedes(*last, *next.first);
                meets_root |= next.meets_root;
                last = next.last, low = std::min(low, next.low), high = std::max(high, next.high);
            }
        };
        Table<Survey> shares(shares_of(blocks_.size()));
        const Block root = blocks_[0];
        in_parallel(shares.size(), [&](size_t share) {
            Survey own{};
            for_stored(share, [&](const Block& block) {
                size_t start = start_of(block), end = end_of(block);
                bool meets =
                    root.role == Block::stored && end >= start_of(root) && start <= end_of(root);
                own.add({&block, &block, start, end, false, meets});
            });
            shares[share] = own;
        });
        Survey all{};
        for (const Survey& each : shares) all.add(each);
        return !all.meets_root && (!all.descends || have_own_words(all.low, all.high));
    }

    // Marks each block's words in a bitmap, unless they are spread too thinly for one.
    bool have_own_words(size_t low, size_t high) const {
        constexpr size_t word = 8, bits = 64;
        size_t origin = (low - 1) / word, size = (high / word - origin) / bits + 1;
        if (size > 8 * blocks_.size()) return false;
        Table<std::uint64_t> marks;
        marks.grow(size);
        in_parallel(shares_of(size / 8 + 1), [&](size_t share) {
            size_t first = std::min(share * share_size * 8, size);
            std::memset(&marks[first], 0, std::min(share_size * 8, size - first) * sizeof marks[0]);
        });
        std::atomic<bool> holds{true};
        in_parallel(shares_of(blocks_.size()), [&](size_t share) {
            std::uint64_t taken = !holds;
            for_stored(share, [&](const Block& block) {
                // An empty block touches what lies on either side.
                size_t first = (start_of(block) - !block.bytes) / word - origin;
                size_t last = (end_of(block) - !!block.bytes) / word - origin;
                for (size_t at = first / bits; at <= last / bits && !taken; at++) {
                    std::uint64_t mask = ~0ul << (at == first / bits ? first % bits : 0);
                    if (at == last / bits) mask &= ~0ul >> (bits - 1 - last % bits);
                    taken = __atomic_fetch_or(&marks[at], mask, __ATOMIC_RELAXED) & mask;
                }
            });
            if (taken) holds = false;
        });
        return holds;
    }

    template <class Use>
    void for_stored(size_t share, Use use) const {
        const Block* stop = &blocks_[std::min((share + 1) * share_size, blocks_.size())];
        for (const Block* each = &blocks_[share ? share * share_size : 1]; each < stop; each++) {
            if (each->role == Block::stored) use(*each);
        }
    }

    // False if it added nodes, whose blocks need another round.
    bool merge() {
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
        size_t count = last - keys.begin(), nodes = walk_.nodes.size();
        std::atomic<bool> touches{false};
        in_parallel(shares_of(count), [&](size_t share) {
            size_t stop = std::min((share + 1) * share_size + 1, count);
            for (size_t i = share * share_size + 1; i < stop && !touches; i++) {
                const Block& before = blocks_[keys[i - 1].item];
                if (joins(blocks_[keys[i].item], start_of(before), end_of(before))) touches = true;
            }
        });
        if (touches) unite_overlapping(keys.begin(), last);
        return walk_.nodes.size() == nodes;
    }

    void unite_overlapping(const Keyed* first, const Keyed* last) {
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
    static bool outranks(const Block& a, const Block& b) {
        if (a.is_anchored != b.is_anchored && a.type == b.type) return a.is_anchored;
        if (!a.node != !b.node) return a.node;
        if (a.type->size.host != b.type->size.host) return a.type->size.host > b.type->size.host;
        return a.node && translate(*b.type, 0, Side::host, a.type) == nowhere;
    }

    [[gnu::cold]] void unite(const Keyed* first, const Keyed* last, size_t start, size_t end) {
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
            return walk_.add_run(like, reinterpret_cast<char*>(start), (end - start) / size);
        }
        if (whole == nowhere) blocks_[whole = first->item].bytes = end - start;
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
