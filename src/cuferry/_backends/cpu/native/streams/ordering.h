// What CUDA promises about the order of work, whatever order it was really done in.
//
// The host counts as one: what any of its threads has waited for is finished for all of them,
// since how they wait for each other cannot be seen.
#pragma once

#include "touches.h"

namespace cuferry::cpu {

class CUFERRY_EXPORT Stream {
public:
    // A blocking stream and the default stream wait for each other.
    enum Kind { non_blocking, blocking, legacy_default };

    explicit Stream(Kind kind);
    Stream(const Stream&) = delete;
    ~Stream();

    const Kind kind;

private:
    friend class Ordering;

    // Clocks stay short because slots are used again, and shared among hundreds of streams. That
    // can hide a race, but never invents one.
    unsigned slot_;
    StreamClock clock_;
};

// Work that has its place in a stream.
struct Enqueued {
    std::shared_ptr<Work> work;
    StreamClock clock;  // covers it and all that comes before it
};

struct Conflict {
    Range bytes;
    Use use, other_use;
    std::shared_ptr<Work> other;
};

// Not for several threads at once.
class CUFERRY_EXPORT Ordering {
public:
    // What the stream's next work would come after. An event holds one of these.
    const StreamClock& position(Stream& stream);
    void wait(Stream& stream, const StreamClock& clock);
    Enqueued enqueue(Stream& stream, Work work);

    // Notes what the work has used. Returns its races, with a few other works at most.
    std::vector<Conflict> touch(const Enqueued& enqueued, const std::vector<Touch>& touches);
    // For memory that starts a new life.
    void forget(Range bytes) { touches_.forget(bytes); }

    // The races of an access by the host, which may be volatile or atomic for all that is known.
    std::vector<Conflict> conflicts_with_host(Range bytes, bool write) const;
    // Where the answer is the same as at `address`, until `Memory::generation` changes.
    Range stretch_around(Address address) const { return touches_.stretch_around(address); }

    // The host has waited for this.
    void finish(const StreamClock& clock);
    const StreamClock& everything() const { return everything_; }

private:
    void follow_signals(const Enqueued& enqueued, const std::vector<Footprint>& touches,
                        StreamClock& before);

    PendingTouches touches_;
    StreamClock everything_, finished_;
    StreamClock default_, blocking_;  // all the work of the default stream, and of blocking streams
    std::vector<StreamClock> latest_;  // for each slot
    u64 count_ = 0;
};

// Whether the host may learn by polling that a launch with these touches is done.
CUFERRY_EXPORT bool signals_host(const Kernel& kernel, const std::vector<Touch>& touches);

// Such as ", which `fill` may still be writing".
CUFERRY_EXPORT std::string describe_other(const Conflict& conflict);
// The facts of a `stream-race` between two works, unless it cannot be trusted.
CUFERRY_EXPORT std::optional<Finding> describe_race(const Work& work, const Conflict& conflict);

// The same whenever the same calls are in progress.
template <int depth>
std::string key_of(const Trace<depth>& trace) {
    return {reinterpret_cast<const char*>(trace.frames), trace.count * sizeof(Address)};
}

}  // namespace cuferry::cpu
