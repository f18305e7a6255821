// Which bytes of Python's arrays are unwritten. All start as written, and only the spare room of
// vectors is marked otherwise, so most arrays have no bitmap. All of it needs Memory's mutex.
#pragma once

#include <unordered_set>

#include "../base/memory.h"

namespace cuferry::cpu {

// `count` runs of `width` bytes.
struct Runs {
    Address start;
    Size width, count, stride;

    Address at(Size index) const { return start + index * stride; }
    Size span() const { return at(count - 1) + width - start; }
    bool is_empty() const { return !width || !count; }
};

class SpareRoom {
public:
    static SpareRoom& instance() {
        static auto& only = *new SpareRoom;
        return only;
    }

    // Each run is a `cf::vector`.
    void mark_spare(Runs vectors, Size element) {
        for (Size i = 0; i < vectors.count; i++) {
            struct {
                Address data;
                Size size, capacity;
            } vector;
            std::memcpy(&vector, reinterpret_cast<void*>(vectors.at(i)), sizeof vector);
            if (vector.size >= vector.capacity) continue;
            Range room{vector.data + vector.size * element,
                       (vector.capacity - vector.size) * element};
            if (Allocation* holder = holder_of(room.start, room.size)) {
                watch(*holder).unmark(room.start - holder->bytes.start, room.size);
            }
        }
    }

    // The target has become a copy of the source. One that starts at null is all written.
    void follow(Runs target, Runs source) {
        if (watched_.empty() || target.is_empty()) return;
        Allocation* to = holder_of(target.start, target.span());
        const Allocation* from = holder_of(source.start, source.span());
        for (Size i = 0; to && i < target.count; i++) {
            Address here = target.at(i), there = source.at(i);
            Size width = target.width, offset = here - to->bytes.start;
            bool overlaps = here - there < width || there - here < width;
            if (from && from->written && !overlaps &&
                !from->written->all(there - from->bytes.start, width)) {
                watch(*to).copy(offset, from->written.get(), there - from->bytes.start, width);
            } else if (to->written) {
                to->written->mark(offset, width);
            } else if (!from || !from->written) {
                return;
            }
        }
    }

    void forget(Address start) { watched_.erase(start); }

    void note_checked_launch() { heap_is_watched_ |= Memory::instance().heap_used > 0; }

    // A kernel with no checks may write anywhere, unseen.
    void note_unchecked_launch() {
        Memory& memory = Memory::instance();
        for (Address start : watched_) memory.find(start)->written.reset();
        if (!watched_.empty()) watched_ = decltype(watched_)();
        if (!heap_is_watched_) return;
        for (auto& [start, each] : memory.all()) each.written.reset();
        heap_is_watched_ = false;
    }

private:
    static Allocation* holder_of(Address start, Size size) {
        Allocation* found = Memory::instance().find(start);
        bool is_array = found && !found->freed && found->space <= Space::pinned;
        return is_array && found->bytes.holds(start, size) ? found : nullptr;
    }

    Written& watch(Allocation& allocation) {
        if (!allocation.written) {
            watched_.insert(allocation.bytes.start);
            allocation.written = std::make_shared<Written>(allocation.bytes.size);
            allocation.written->mark(0, allocation.bytes.size);
        }
        return *allocation.written;
    }

    std::unordered_set<Address> watched_;
    bool heap_is_watched_ = false;
};

inline void mark_spare(Runs vectors, Size element) {
    LockedMemory lock;
    SpareRoom::instance().mark_spare(vectors, element);
}

inline void follow_written(Runs target, Runs source) {
    LockedMemory lock;
    SpareRoom::instance().follow(target, source);
}

inline void note_users_launch(bool checked) {
    LockedMemory lock;
    SpareRoom& room = SpareRoom::instance();
    checked ? room.note_checked_launch() : room.note_unchecked_launch();
}

}  // namespace cuferry::cpu
