// What a launch remembers of the accesses to each page of memory.
#pragma once

#include <thread>

#include "../../../../include/cuferry/internal/prefetch.h"
#include "order.h"

namespace cuferry::cpu {

// The most shadow memory that one launch takes.
constexpr Size most_shadow_bytes = Size(1) << 30;

// Hands out zeroed memory, all of which goes back at once. One thread uses it at a time.
class ShadowArena {
public:
    explicit ShadowArena(std::atomic<Size>& taken) : taken_(taken) {}
    ShadowArena(const ShadowArena&) = delete;
    ~ShadowArena();

    // Null past the cap, if `capped`.
    void* take(Size bytes, bool capped = true);

private:
    std::atomic<Size>& taken_;  // by the whole launch
    std::vector<std::pair<char*, Size>> chunks_;
    Size used_ = 0;
};

// What a cell keeps of each sort of access, so that a harmless sort does not hide another: the
// last, and then the farthest from it that was not ordered before it. Narrow writes are the atomics
// on global memory that have the scope of a block.
enum Plane : u8 {
    plain_writes = 0,
    strong_writes = 2,
    narrow_writes = 4,
    plain_reads = 6,
    strong_reads = 8,
    planes = 10,
};

// One access by lanes that follow each other, to elements that are evenly spaced.
struct Sweep {
    Stamp stamp;  // of the first lane
    u16 offset, count, stride;
    u8 shift;  // the logarithm of an element's size
    Plane plane;

    int size() const { return 1 << shift; }
    int end() const { return offset + (count - 1) * stride + size(); }
};

// It starts as zeros.
struct Page {
    static constexpr Size size = 4096, first_sweeps = 4, most_sweeps = 48;

    std::atomic<bool> locked;
    bool has_cells;  // until then `sweeps` say it all, which is far quicker for a plain loop
    u8 shift;        // the logarithm of the bytes that a cell stands for
    u8 sweep_count;
    u16 extent;  // of the bytes that it stands for, which is less than a page in a small allocation
    u16 kept;    // a bit for each plane that has cells
    Stamp* cells[planes];
    Stamp newest[planes];
    Word* touched[4];  // a bit for each byte, by `Use`
    Sweep *sweeps, own_sweeps[first_sweeps];

    void lock() {
        while (locked.exchange(true, std::memory_order_acquire)) {
            for (int spins = 0; locked.load(std::memory_order_relaxed); spins++) {
                if (spins > 1000) std::this_thread::yield();
            }
        }
    }
    void unlock() { locked.store(false, std::memory_order_release); }
};

// The pages of one allocation, each made when it is first touched.
class Shadow {
public:
    explicit Shadow(Range bytes)
        : bytes(bytes),
          pages_(static_cast<std::atomic<Page*>*>(
                     std::calloc(bytes.size / Page::size + 1, sizeof(Page*))),
                 std::free) {
        if (!pages_) throw std::bad_alloc();
    }

    const Range bytes;
    std::vector<Size> made;  // the numbers of its pages

    Page* find(Size number) const { return pages_[number].load(std::memory_order_acquire); }
    // Call this a while before `prefetch_cells`, which reads the page.
    void prefetch_page(Size offset) const { prefetch_to_write(find(offset / Page::size)); }
    // It takes no lock, since a stale answer only wastes the hint.
    [[gnu::no_sanitize_thread]] void prefetch_cells(Size offset) const {
        const Page* page = find(offset / Page::size);
        if (!page) return;
        unsigned shift = __atomic_load_n(&page->shift, __ATOMIC_RELAXED);
        for (auto which : {plain_writes, plain_reads}) {
            Stamp* cells = __atomic_load_n(&page->cells[which], __ATOMIC_RELAXED);
            if (cells) prefetch_to_write(cells + (offset % Page::size >> shift));
        }
    }
    Page& page(Size number, ShadowArena& arena) {
        Page* found = find(number);
        return found ? *found : make(number, arena);
    }

private:
    Page& make(Size number, ShadowArena& arena);

    std::unique_ptr<std::atomic<Page*>[], decltype(&std::free)> pages_;
    std::mutex mutex_;
};

// Adds the ranges whose `touched` bits are set.
void list_touches(Shadow& shadow, Use use, std::vector<Touch>& touches);

}  // namespace cuferry::cpu
