// A region's code for one way in which its operands vary between lanes.
#pragma once

#include "../code/region.h"

namespace cuferry::cpu {

// Loops have an empty key. A fused region's is the number of ops to run, each input's
// `Register::Form`, and then this for each access among those ops.
struct AccessKey {
    static constexpr s64 longest_step = 256, given = longest_step + 1;

    s64 step;    // between lanes, or `given` if it is an operand
    s64 leader;  // the first access to the same elements, so that the compiler sees the overlap
    s64 offset;  // from that one's address
    s64 is_uniform;
};

struct Variant {
    Variant(const Region& region, std::vector<s64> key);

    const Region& region;
    const std::vector<s64> key;
    const Variant* next = nullptr;
    mutable std::atomic<void*> entry{nullptr};
    mutable std::atomic<Word> heat{0};  // the nanoseconds that its code would have saved so far

    // What follows from a fused region's key.
    struct Output {
        Slot slot;
        bool varies;
    };
    std::vector<AccessKey> accesses;
    std::vector<bool> varies;  // for each op
    std::vector<Output> outputs;
    unsigned passes = 0;       // see `passes_of`
    bool needs_lanes = false;  // for its outputs

    bool is_futile() const { return passes < 2; }
};

}  // namespace cuferry::cpu
