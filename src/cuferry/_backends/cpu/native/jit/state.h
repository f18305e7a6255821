// What a team keeps for running compiled regions.
#pragma once

#include "../run/lanes.h"
#include "compiler.h"
#include "interface.h"

namespace cuferry::cpu {

// An access whose addresses are affine and good. They are the host's.
struct Rows : Affine {
    const Op* op;
    Range bounds;
    unsigned size;
    bool writes, is_watched;
    bool is_grouped = false;
    Size leader = 0;  // see `AccessKey`
};

// Spaces out the tries at a region that keeps having to be interpreted.
class Backoff {
public:
    explicit Backoff(const Code& code) : longest_(code.jit.is_forced ? 0 : 30'000) {}
    bool is_due(Word nanoseconds) { return (spent_ += nanoseconds) >= due_; }
    // Returns the time since the last try.
    Word fail(Word wasted = 0) {
        due_ = std::min(due_ + spent_, longest_) + 8 * wasted;
        return std::exchange(spent_, 0);
    }
    void succeed() { spent_ = due_ = 0; }

private:
    Word longest_, spent_ = 0, due_ = 0;
};

struct JitState {
    std::vector<Backoff> backoffs;  // for each region

    // These last for one call, and are here so that it need not allocate.
    std::vector<s64> key;
    std::vector<Rows> rows;
    std::vector<LaneRun> runs;
    std::vector<Word> words, outputs;
    std::vector<LoopCall::Input> inputs;
    std::vector<u32> exits;
};

}  // namespace cuferry::cpu
