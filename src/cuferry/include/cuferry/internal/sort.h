// Sorts and searches, on one thread.
#pragma once

#include "table.h"

namespace cf::internal {

// It is stable, and needs room for half as many items at `spare`.
template <class T, class Less>
[[gnu::noinline]] void merge_sort(T* items, size_t count, T* spare, Less less) {
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(items, half, spare, less);
    merge_sort(items + half, count - half, spare, less);
    if (!less(items[half], items[half - 1])) return;
    std::memcpy(spare, items, half * sizeof(T));
    const T *left = spare, *right = items + half;
    for (T* out = items; left < spare + half; out++) {
        bool takes_right = right < items + count && less(*right, *left);
        *out = *(takes_right ? right : left);
        right += takes_right, left += !takes_right;
    }
}

// An address with a number, or with the end of its range.
struct Keyed {
    size_t key, item;
};

inline void merge_sort(Keyed* keys, size_t count, Keyed* spare) {
    merge_sort(keys, count, spare, [](const Keyed& a, const Keyed& b) { return a.key < b.key; });
}

[[gnu::noinline]] inline void sort_alone(Table<Keyed>& keys) {
    Table<Keyed> spare;
    spare.grow(keys.size() / 2);
    merge_sort(keys.begin(), keys.size(), spare.begin());
}

[[gnu::noinline]] inline Keyed* first_above(const Table<Keyed>& sorted, size_t key) {
    return partition_point(sorted.begin(), sorted.end(),
                           [=](const Keyed& each) { return each.key <= key; });
}

// The starts of the ranges ascend, and so do their ends.
inline bool lies_among(const Table<Keyed>& ranges, size_t address) {
    const Keyed* next = first_above(ranges, address);
    return next != ranges.begin() && next[-1].item > address;
}

}  // namespace cf::internal
