// A bit for each word of the host's memory, in 64 at a time, which threads may set together.
#pragma once

#include "parallel.h"
#include "prefetch.h"

namespace cf::internal {

class Marks {
public:
    // Makes room for some ranges between two addresses: an array if they lie close, and else a hash
    // table. False if they are so long that a sort is less work.
    CUFERRY_SELDOM bool cover(size_t low, size_t high, size_t ranges, size_t bytes, size_t shares) {
        low_ = (low - 1) / word, high_ = high / word;
        size_t size = (high_ - low_) / bits + 1, used = bytes / (word * bits) + 2 * ranges;
        if (used > 16 * ranges) return false;
        if (size > 4 * used) shift_ = __builtin_clzl(used), size = size_t(2) << (64 - shift_);
        is_shared_ = shares > 1 && copy_workers() > 1;
        marks_.grow(size);
        in_parallel(shares_of(size / 8 + 1), [&](size_t share) {
            size_t first = std::min(share * share_size * 8, size);
            std::memset(&marks_[first], 0, std::min(share_size * 8, size - first) * sizeof(size_t));
        });
        return true;
    }

    // Whether a word of the range had been marked. An empty one touches what lies on either side.
    [[gnu::noinline]] bool meet(size_t start, size_t bytes, bool marks) const {
        size_t first = std::max((start - !bytes) / word, low_);
        size_t last = std::min((start + bytes - !!bytes) / word, high_);
        if (first > last) return false;
        first -= low_, last -= low_;
        size_t met = 0, mask = ~0ul << first % bits;
        for (size_t at = first / bits; at <= last / bits && !met; at++, mask = ~0ul) {
            if (at == last / bits) mask &= ~0ul >> (bits - 1 - last % bits);
            size_t* some = shift_ ? find(at + 1, marks) : &marks_[at];
            met = mask &
                  (marks && is_shared_ ? __atomic_fetch_or(some, mask, __ATOMIC_RELAXED) : *some);
            if (marks && !is_shared_) *some |= mask;
        }
        return met;
    }

    void prefetch(size_t start) const {
        if (start && !shift_) cuferry::prefetch_to_write(&marks_[(start / word - low_) / bits]);
    }

private:
    static constexpr size_t word = 8, bits = 64;

    // Each slot is a key and its bits. If the key is absent and not added, the bits are zeros.
    size_t* find(size_t key, bool adds) const {
        for (size_t at = key * 0x9E3779B97F4A7C15 >> shift_;; at++) {
            size_t* slot = &marks_[2 * at & (marks_.size() - 1)];
            size_t found = __atomic_load_n(slot, __ATOMIC_RELAXED);
            if (!found && adds) found = __sync_val_compare_and_swap(slot, 0, key);
            if (!found || found == key) return slot + 1;
        }
    }

    size_t low_ = 0, high_ = 0;
    int shift_ = 0;  // of a hash, or zero for an array
    bool is_shared_ = false;
    Table<size_t> marks_;
};

}  // namespace cf::internal
