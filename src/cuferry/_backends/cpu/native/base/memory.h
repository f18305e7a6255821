// The memory that kernels may use, and the table that tells it from the host's.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "record.h"
#include "written.h"

namespace cuferry::cpu {

enum class Space { device, managed, pinned, heap, symbol, managed_symbol, registered };

inline const char* name_of(Space space) {
    constexpr const char* names[] = {"device", "managed",        "pinned",    "heap",
                                     "symbol", "managed symbol", "registered"};
    return names[static_cast<int>(space)];
}

struct Part {
    Size offset, size;
    std::string label;
};

using Origin = Trace<16>;

struct Allocation {
    Range bytes;
    Range reserved;  // with the margins in which an overrun is sure to be noticed
    Space space = Space::device;
    bool owned = false, freed = false;
    std::vector<Part> parts;  // in order; if there are none, all the bytes may be used
    std::string name;         // of the variable, or of the call that allocated it
    std::unique_ptr<Origin> origin, release;
    std::shared_ptr<Written> written;  // null if all of it counts as written
    Size pitch = 0, width = 0;         // of its rows, if it was allocated with a pitch
    Address holder = 0;                // the variable into which its address was first stored
    bool freed_by_reset = false;

    Range range_of(const Part& part) const { return {bytes.start + part.offset, part.size}; }

    // The part that holds `address`, else the one that it has most likely strayed from.
    const Part* part_near(Address address) const {
        if (parts.empty()) return nullptr;
        auto after = std::partition_point(parts.begin(), parts.end(), [&](const Part& part) {
            return range_of(part).start <= address;
        });
        if (after == parts.begin()) return &*after;
        bool nearer = after != parts.end() &&
                      range_of(*after).distance(address) < range_of(after[-1]).distance(address);
        return nearer ? &*after : &after[-1];
    }

    Range usable_near(Address address) const {
        const Part* part = part_near(address);
        return part ? range_of(*part) : bytes;
    }

    Record describe(Address address) const {
        const Part* part = part_near(address);
        Range usable = usable_near(address);
        Record record;
        record.text("space", name_of(space)).text("name", part ? part->label : name);
        record.number("start", usable.start).number("size", usable.size).number("freed", +freed);
        if (origin) record.trace("origin", *origin);
        if (release) record.trace("release", *release);
        if (pitch) record.number("pitch", pitch).number("width", width);
        if (freed_by_reset) record.number("freed_by_reset", 1);
        return record;
    }
};

// All but `generation` needs `mutex`, which is never held while a user's code runs.
class Memory {
public:
    CUFERRY_EXPORT static Memory& instance();

    std::mutex mutex;
    // Changes whenever what was learnt from the table may no longer hold.
    CUFERRY_EXPORT static std::atomic<Word> generation;
    // As on a GPU, `malloc` and `new` in kernels draw on a small heap of their own.
    Size heap_limit = 8 << 20, heap_used = 0;

    // Null if the system refuses.
    Allocation* allocate(Size size, Space space, Size alignment = 256) {
        if (size > Size(1) << 56 || alignment > huge_page || count_bits(alignment) != 1)
            return nullptr;
        Size margin = size >= huge_page ? huge_page
                      : alignment == 16 ? 32
                      : size >= 4096    ? 4096
                                        : 256;
        margin = std::max(margin, alignment);
        Size total =
            margin + round_up(size, alignment) + margin + (alignment > 4096 ? alignment : 0);
        void* base = reserve(total, alignment);
        if (!base) {
            trim();
            base = reserve(total, alignment);
        }
        if (!base) return nullptr;
        Address start = round_up(address_of(base) + margin, alignment);
        Allocation& allocation = add({start, size}, {address_of(base), total}, space);
        allocation.owned = true;
        return &allocation;
    }

    // Enters memory that something else owns.
    Allocation& adopt(Range bytes, Space space) { return add(bytes, bytes, space); }

    // The addresses stay out of use for a while, so that a late access is seen for what it is.
    void release(Allocation& allocation) {
        generation++;
        if (!allocation.owned) return void(table_.erase(allocation.reserved.start));
        allocation.freed = true;
        allocation.written.reset();
        if (is_mapped(allocation.reserved.size)) {
            madvise(pointer(allocation.reserved), allocation.reserved.size, MADV_DONTNEED);
        }
        quarantine_.push_back(allocation.reserved);
        quarantined_ += allocation.reserved.size;
        while (quarantined_ > quarantine_bytes || quarantine_.size() > 4096) evict();
    }

    Size quarantine_bytes = 16 << 20;

    void trim() {
        while (!quarantine_.empty()) evict();
    }

    // The allocation whose reserved range holds `address`.
    Allocation* find(Address address) {
        auto after = table_.upper_bound(address);
        if (after == table_.begin()) return nullptr;
        Allocation& before = std::prev(after)->second;
        return before.reserved.holds(address) ? &before : nullptr;
    }

    // The stretch between allocations in which `address` lies.
    Range gap_around(Address address) {
        auto after = table_.upper_bound(address);
        Address start = after == table_.begin() ? 0 : std::prev(after)->second.reserved.end();
        return {start, (after == table_.end() ? ~Address(0) : after->first) - start};
    }

    // Large allocations have pages of their own, which start as zeros.
    static bool is_mapped(Size total) { return total >= 3 * huge_page; }

    // Sets an allocation's bytes to zero, with no cost for the pages of a large one.
    static void clear(Range bytes) {
        Size whole = is_mapped(bytes.size) ? bytes.size / huge_page * huge_page : 0;
        if (whole) madvise(pointer(bytes), whole, MADV_DONTNEED);
        std::memset(static_cast<char*>(pointer(bytes)) + whole, 0, bytes.size - whole);
    }

    std::map<Address, Allocation>& all() { return table_; }

private:
    static constexpr Size huge_page = 2 << 20;

    static void* pointer(Range range) { return reinterpret_cast<void*>(range.start); }

    static void* reserve(Size total, Size alignment) {
        if (!is_mapped(total)) return std::aligned_alloc(alignment, total);
        void* base =
            mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (base == MAP_FAILED) return nullptr;
        madvise(base, total, MADV_HUGEPAGE);
        return base;
    }

    Allocation& add(Range bytes, Range reserved, Space space) {
        generation++;
        Allocation& allocation = table_[reserved.start];
        allocation.bytes = bytes;
        allocation.reserved = reserved;
        allocation.space = space;
        return allocation;
    }

    void evict() {
        Range oldest = quarantine_.front();
        quarantine_.pop_front();
        quarantined_ -= oldest.size;
        table_.erase(oldest.start);
        is_mapped(oldest.size) ? void(munmap(pointer(oldest), oldest.size))
                               : std::free(pointer(oldest));
    }

    std::map<Address, Allocation> table_;
    std::deque<Range> quarantine_;
    Size quarantined_ = 0;
};

struct LockedMemory {
    Memory& memory = Memory::instance();
    std::lock_guard<std::mutex> lock{memory.mutex};

    Memory* operator->() { return &memory; }
};

}  // namespace cuferry::cpu
