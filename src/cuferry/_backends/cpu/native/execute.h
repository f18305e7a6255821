// Spreads a launch over the cores.
#pragma once

#include "../../../_host/thread_pool.h"
#include "kernel_calls.h"
#include "signals.h"

namespace cuferry::cpu {

// Returns when every block has run, or `launch.fault` says why not.
inline void execute(Launch& launch, RunParallel run) {
    catch_faults();
    Worker::of_this_thread();  // throws here, if there is no memory for even one worker
    if (launch.blocks() > 1) launch.workers = std::min<Word>(usable_cores(), launch.blocks());
    run(
        launch.workers,
        [](void* launch, int) {
            try {
                Worker::of_this_thread().run(*static_cast<Launch*>(launch));
            } catch (const std::bad_alloc&) {
                // The other workers take this one's share.
            }
        },
        &launch);
}

inline std::string printed_by(const Launch& launch) {
    std::string text;
    for (const auto& [block, output] : launch.output) {
        if (block <= launch.failed_block) text += output;
    }
    return text;
}

}  // namespace cuferry::cpu
