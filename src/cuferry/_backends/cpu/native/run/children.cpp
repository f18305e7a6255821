#include "children.h"

namespace cuferry::cpu {
namespace {

// Puts them in the order that `Outcome` promises, and joins those that overlap.
void tidy(std::vector<Touch>& touches) {
    std::sort(touches.begin(), touches.end(), [](const Touch& a, const Touch& b) {
        return std::pair(a.use, a.bytes.start) < std::pair(b.use, b.bytes.start);
    });
    std::vector<Touch> kept;
    for (const Touch& next : touches) {
        if (kept.empty() || kept.back().use != next.use ||
            !kept.back().bytes.holds(next.bytes.start)) {
            kept.push_back(next);
        }
        Range& last = kept.back().bytes;
        last.size = std::max(last.size, next.bytes.end() - last.start);
    }
    touches = std::move(kept);
}

void add(Outcome& all, Outcome more) {
    all.fault = std::move(more.fault), all.stopped = more.stopped, all.output += more.output;
    if (all.fault) all.fault->number("is_child", 1);
    for (Finding& finding : more.findings) {
        finding.record.number("is_child", 1);
        auto is_same = [&](const Finding& earlier) { return earlier.key == finding.key; };
        if (std::none_of(all.findings.begin(), all.findings.end(), is_same))
            all.findings.push_back(std::move(finding));
    }
    all.touches.insert(all.touches.end(), more.touches.begin(), more.touches.end());
}

}  // namespace

Outcome execute(const Launch& launch) {
    std::vector<Child> launched, waiting;  // the next to run is the last that waits
    Outcome outcome = execute_grid(launch, launched);
    if (launched.empty()) return outcome;
    for (Size tidied = 0; !outcome.fault && !outcome.stopped;) {
        std::stable_partition(launched.begin(), launched.end(),
                              [](const Child& child) { return !child.is_tail; });
        std::move(launched.rbegin(), launched.rend(), std::back_inserter(waiting));
        launched.clear();
        if (waiting.empty()) break;
        Child child = std::move(waiting.back());
        waiting.pop_back();

        Launch next = launch;
        next.kernel = child.kernel, next.parameters = child.parameters.data();
        next.grid = child.grid, next.block = child.block, next.shared_bytes = child.shared_bytes;
        next.cluster_blocks =
            child.kernel->signature.required_cluster.value_or(Index{1, 1, 1}).count();
        next.cooperative = false;
        add(outcome, execute_grid(next, launched));
        if (outcome.touches.size() > 2 * tidied)
            tidy(outcome.touches), tidied = outcome.touches.size();
        // A short grid never asks.
        outcome.stopped = outcome.stopped || (launch.should_stop && launch.should_stop());
    }
    return tidy(outcome.touches), outcome;
}

}  // namespace cuferry::cpu
