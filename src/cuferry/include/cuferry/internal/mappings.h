// Which of the process's memory can be read, and which cannot be written.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "sort.h"

namespace cf::internal {

// Lists the ranges that have `letter` at that place among their rights, such as "rw-p".
CUFERRY_SELDOM inline void list_mappings(Table<Keyed>& ranges, int place, char letter) {
    ranges.truncate(0);
    std::FILE* maps = std::fopen("/proc/self/maps", "re");
    if (!maps) return;
    AtExit close{[=] { std::fclose(maps); }};
    Keyed range;
    char rights[5];
    while (std::fscanf(maps, "%zx-%zx %4s%*[^\n]", &range.key, &range.item, rights) == 3) {
        if (rights[place] != letter) continue;
        if (ranges.empty() || ranges.back().item < range.key) ranges.push_back(range);
        ranges.back().item = range.item;
    }
}

// Tests that a range whose start is trusted does not run into memory that cannot be read.
class Readable {
public:
    // Each upload and download calls this first, since memory may have been unmapped.
    static void forget() { calls_++; }

    bool knows(size_t start, size_t stop) const {
        return start >= known_.key && stop <= known_.item;
    }

    bool holds(const char* data, size_t bytes) {
        size_t start = size_t(data), stop = start + bytes;
        if (knows(start, stop) || (start % page + bytes <= page)) return true;
        known_ = around(start, stop);
        return known_.item != 0;
    }

private:
    static constexpr size_t page = 4096, most_probes = 16;

    // The kernel reads a signal mask before it finds the request invalid.
    static bool probe(size_t address) {
        return syscall(SYS_rt_sigprocmask, ~0, address & -page, nullptr, 8) == 0 || errno != EFAULT;
    }

    // A readable range that holds this one, or none. A few pages are asked about one by one.
    [[gnu::noinline]] static Keyed around(size_t start, size_t stop) {
        static thread_local struct {
            size_t call, probes;
            Keyed known;
        } own;
        if (size_t call = calls_; own.call != call) own = {call, 0, {}};
        if (start >= own.known.key && stop <= own.known.item) return own.known;
        size_t at = start / page + 1, end = (stop - 1) / page + 1;
        if ((own.probes += end - at) <= most_probes) {
            while (at < end && probe(at * page)) at++;
            if (at == end) return {start, stop};
        }
        return own.known = look_up(start, stop, own.call);
    }

    // The list takes longer to read than most uploads, so it is kept while it seems true. That
    // notices what was unmapped since, but may miss a page that only lost its rights.
    CUFERRY_SELDOM static Keyed look_up(size_t start, size_t stop, size_t call) {
        static Mutex mutex;
        static Table<Keyed>& ranges = *new Table<Keyed>;
        static Table<size_t>& tested = *new Table<size_t>;  // by which call, for each range
        Lock lock(mutex);
        for (bool is_new = false;; is_new = true) {
            Keyed* next = first_above(ranges, start);
            if (next != ranges.begin() && stop <= next[-1].item) {
                Keyed found = next[-1];
                size_t& last = tested[next - 1 - ranges.begin()];
                void* first = reinterpret_cast<void*>(found.key);
                if (is_new || last == call ||
                    (!msync(first, found.item - found.key, MS_ASYNC) && probe(stop - 1))) {
                    return last = call, found;
                }
            }
            if (is_new) return {0, ranges.empty() ? ~size_t(0) : 0};  // with no /proc, all passes
            AtExit match{[&] { ranges.truncate(tested.size()); }};
            tested.truncate(0);
            list_mappings(ranges, 0, 'r');
            Table<size_t>(ranges.size()).swap(tested);
        }
    }

    static inline Atomic<size_t> calls_{1};
    Keyed known_{};
};

// The memory that the process cannot write, such as that of string literals.
class Constants {
public:
    CUFERRY_SELDOM bool hold(const char* address) {
        Lock lock(mutex_);
        if (ranges_.empty()) list_mappings(ranges_, 1, '-');
        return lies_among(ranges_, size_t(address));
    }

private:
    Table<Keyed> ranges_;
    Mutex mutex_;
};

}  // namespace cf::internal
