// Which of the host's objects stands for which of the device's, in a download.
#pragma once

#include "device_data.h"

namespace cf::internal {

// A range is filed under its size, rounded up to a power of two, and its start in units of that. So
// one that holds an offset is in one of two cells of each size.
class Counterparts {
public:
    struct Found {
        char* host;     // null for what a container has yet to make
        size_t holder;  // the number of the object that it is part of, or is owned by
    };

    [[gnu::noinline]] void add(const Range& range, Found found) {
        size_t size = range.count * range.type->size.device;
        int level = size > 1 ? 64 - __builtin_clzl(size - 1) : 0;
        size_t& newest = cells_(this, cell(range.offset >> level), level);
        Known added{range.offset, size, found, range.type, newest};
        levels_ |= size_t(1) << level;
        for (size_t at = newest; at; at = known_[at - 1].older) {
            Known& same = known_[at - 1];
            if (same.start != added.start || same.size != size) continue;
            // The later wins, since a pointer to an object may be met before its owner.
            if (same.type->size.host <= added.type->size.host)
                same.found = found, same.type = added.type;
            return;
        }
        known_.push_back(added);
        newest = known_.size();
    }

    // In the largest range that holds it.
    [[gnu::noinline]] bool find(const Range& range, Found& found) const {
        size_t stop = range.offset + range.count * range.type->size.device, largest = 0;
        for (size_t levels = levels_; levels && !largest;) {
            int level = 63 - __builtin_clzl(levels);
            levels ^= size_t(1) << level;
            for (size_t back = 0; back < 2; back++) {
                size_t at = cells_.get(this, cell((range.offset >> level) - back), level);
                for (; at; at = known_[at - 1].older) {
                    const Known& each = known_[at - 1];
                    bool holds = each.start <= range.offset && stop <= each.start + each.size;
                    if (!holds || each.size <= largest) continue;
                    size_t offset =
                        translate(*each.type, range.offset - each.start, Side::device, range.type);
                    if (offset == nowhere) continue;
                    found = each.found, largest = each.size;
                    if (found.host) found.host += offset;
                }
            }
        }
        return largest;
    }

private:
    struct Known {
        size_t start, size;
        Found found;
        const Type* type;
        size_t older;  // in its cell, plus one
    };

    static const void* cell(size_t number) { return reinterpret_cast<const void*>(number); }

    Table<Known> known_;
    Seen cells_;
    size_t levels_ = 0;  // a bit for each that is in use
};

}  // namespace cf::internal
