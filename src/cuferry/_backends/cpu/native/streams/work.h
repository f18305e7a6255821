// A piece of work on a stream, and the vector clocks that say what comes before it.
#pragma once

#include <algorithm>

#include "../base/record.h"

namespace cuferry::cpu {

// A kernel, a copy, a fill, an allocation or a host function.
struct Work {
    enum Kind { kernel, call, allocation, release } kind = call;
    std::string name;         // of the kernel, or of the call
    bool has_fences = false;  // so its atomics may be a lock that it shares with other kernels
    Trace<40> origin;

    u64 number = 0;     // counts all work, from 1
    unsigned slot = 0;  // its stream's
    bool host_was_warned = false;
};

// For each slot, the number of the last work that is sure to come before some point.
class StreamClock {
public:
    bool covers(const Work& work) const { return work.number <= at(work.slot); }

    bool covers(const StreamClock& other) const {
        for (unsigned slot = 0; slot < other.numbers_.size(); slot++) {
            if (other.numbers_[slot] > at(slot)) return false;
        }
        return true;
    }

    void advance(const Work& work) {
        if (work.slot >= numbers_.size()) numbers_.resize(work.slot + 1);
        numbers_[work.slot] = std::max(numbers_[work.slot], work.number);
    }

    void advance(const StreamClock& other) {
        if (numbers_.size() < other.numbers_.size()) numbers_.resize(other.numbers_.size());
        u64* own = numbers_.data();
        for (u64 number : other.numbers_) *own = std::max(*own, number), own++;
    }

private:
    u64 at(unsigned slot) const { return slot < numbers_.size() ? numbers_[slot] : 0; }

    std::vector<u64> numbers_;
};

}  // namespace cuferry::cpu
