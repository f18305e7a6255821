// Which of the host's objects stands for which of the device's, in a download.
#pragma once

#include "device_data.h"

namespace cf::internal {

// A range is filed under its size, rounded up to a power of two, and its start in units of that. So
// one that holds an offset is in one of two cells of each size.
class Counterparts {
public:
    [[gnu::noinline]] void add(const DeviceData::Range& range, char* host) {
        size_t size = range.count * range.type->size.device;
        int level = size > 1 ? 64 - __builtin_clzl(size - 1) : 0;
        size_t& newest = cells_(this, cell(range.offset >> level), level);
        Known added{range.offset, size, host, range.type, newest};
        levels_ |= size_t(1) << level;
        for (size_t at = newest; at; at = known_[at - 1].older) {
            Known& same = known_[at - 1];
            if (same.start != added.start || same.size != size) continue;
            // The later wins, since a pointer to an object may be met before its owner.
            if (same.type->size.host <= added.type->size.host)
                same.host = host, same.type = added.type;
            return;
        }
        known_.push_back(added);
        newest = known_.size();
    }

    // In the largest range that holds it. `host` is null for what a container has yet to make.
    [[gnu::noinline]] bool find(const DeviceData::Range& range, char*& host) const {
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
                    host = each.host ? each.host + offset : nullptr, largest = each.size;
                }
            }
        }
        return largest;
    }

private:
    struct Known {
        size_t start, size;
        char* host;
        const Type* type;
        size_t older;  // in its cell, plus one
    };

    static const void* cell(size_t number) { return reinterpret_cast<const void*>(number); }

    Table<Known> known_;
    Seen cells_;
    size_t levels_ = 0;  // a bit for each that is in use
};

// Each range is a start and an end, and both ascend.
inline bool lies_among(const Table<Keyed>& ranges, const char* address) {
    auto next = first_above(ranges, size_t(address));
    return next != ranges.begin() && next[-1].item > size_t(address);
}

// Host memory that a download will free or move, and so no pointer may lead into.
class Upheavals {
public:
    [[gnu::noinline]] void add(const char* start, size_t bytes) {
        if (!bytes || is_sealed_) return;
        std::lock_guard<std::mutex> lock(mutex_);
        ranges_.push_back({size_t(start), size_t(start) + bytes});
    }

    // False if there are none. Each range's end becomes the farthest so far.
    bool seal() {
        sort_keys(ranges_);
        for (size_t i = 1; i < ranges_.size(); i++) {
            ranges_[i].item = std::max(ranges_[i].item, ranges_[i - 1].item);
        }
        return is_sealed_ = ranges_.size();
    }

    bool is_sealed() const { return is_sealed_; }

    void require_outside(const char* pointer) const {
        if (is_sealed_ && lies_among(ranges_, pointer)) {
            fail("leads into a container whose size the kernel changed. Use download()");
        }
    }

private:
    Table<Keyed> ranges_;
    std::mutex mutex_;
    bool is_sealed_ = false;
};

// The memory that the process cannot write, such as that of string literals.
class Constants {
public:
    [[gnu::cold]] bool hold(const char* address) {
        std::lock_guard<std::mutex> lock(mutex_);
        if (std::FILE* maps = ranges_.size() ? nullptr : std::fopen("/proc/self/maps", "re")) {
            AtExit close{[=] { std::fclose(maps); }};
            Keyed range;
            char rights[5];
            while (std::fscanf(maps, "%zx-%zx %4s%*[^\n]", &range.key, &range.item, rights) == 3) {
                if (rights[1] != 'w') ranges_.push_back(range);
            }
        }
        return lies_among(ranges_, address);
    }

private:
    Table<Keyed> ranges_;
    std::mutex mutex_;
};

}  // namespace cf::internal
