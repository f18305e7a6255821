// The order of the work on Python's streams. The GIL guards all of it.
#pragma once

#include "../code/code.h"
#include "../streams/ordering.h"
#include "spare_room.h"

namespace cuferry::cpu {

inline Ordering& ordering() {
    static auto& only = *new Ordering;
    return only;
}

inline Stream* new_stream() { return new Stream(Stream::non_blocking); }

// `site` is Python's number for the place of the call. It stands in for a trace.
inline Work work_at(Address site, Work::Kind kind, std::string name) {
    Work work{kind, std::move(name)};
    work.origin.frames[work.origin.count++] = site;
    return work;
}

inline std::vector<Finding> describe_races(const Work& work, const std::vector<Conflict>& all) {
    std::vector<Finding> found;
    for (const Conflict& each : all) {
        if (auto race = describe_race(work, each)) found.push_back(std::move(*race));
    }
    return found;
}

// Each of these returns the races with work on other streams.

inline std::vector<Finding> enqueue_launch(Stream& stream, Address site, const Kernel& kernel,
                                           const std::vector<Touch>& touches) {
    Work work = work_at(site, Work::kernel, kernel.signature.name);
    work.has_fences = kernel.code().has_fences;
    Enqueued enqueued = ordering().enqueue(stream, std::move(work));
    std::vector<Conflict> conflicts = ordering().touch(enqueued, touches);
    if (signals_host(kernel, touches)) ordering().finish(enqueued.clock);
    return describe_races(*enqueued.work, conflicts);
}

inline std::vector<Finding> enqueue_copy(Stream& stream, Address site, std::string name,
                                         Runs target, Runs source) {
    std::vector<Touch> touches;
    for (auto [runs, use] : {std::pair(source, Use::read), {target, Use::write}}) {
        if (!runs.start || runs.is_empty()) continue;
        if (runs.stride == runs.width) runs = {runs.start, runs.span(), 1};
        for (Size i = 0; i < runs.count; i++) touches.push_back({{runs.at(i), runs.width}, use});
    }
    Enqueued enqueued = ordering().enqueue(stream, work_at(site, Work::call, std::move(name)));
    return describe_races(*enqueued.work, ordering().touch(enqueued, touches));
}

// For a transfer that is done when its call returns.
inline std::vector<Finding> check_transfer(Address site, std::string name, Address start, Size size,
                                           bool write) {
    if (!size) return {};
    return describe_races(work_at(site, Work::call, std::move(name)),
                          ordering().conflicts_with_host({start, size}, write));
}

}  // namespace cuferry::cpu
