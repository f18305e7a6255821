#include "ordering.h"

namespace cuferry::cpu {
namespace {

constexpr unsigned slot_count = 256;
constexpr Size most_conflicts = 4;

// How many streams have each slot.
std::atomic<unsigned> slot_users[slot_count];
std::atomic<unsigned> next_slot{0};

// In turn, so that a slot rests for as long as possible.
unsigned take_slot() {
    unsigned slot = next_slot++ % slot_count;
    for (unsigned tries = 0; tries < slot_count && slot_users[slot]; tries++) {
        slot = next_slot++ % slot_count;
    }
    return slot_users[slot]++, slot;
}

void note(std::vector<Conflict>& conflicts, Conflict found) {
    auto same = [&](const Conflict& each) { return each.other == found.other; };
    if (conflicts.size() < most_conflicts &&
        std::none_of(conflicts.begin(), conflicts.end(), same)) {
        conflicts.push_back(std::move(found));
    }
}

}  // namespace

Stream::Stream(Kind kind) : kind(kind), slot_(take_slot()) {}

Stream::~Stream() { slot_users[slot_]--; }

const StreamClock& Ordering::position(Stream& stream) {
    if (stream.kind == Stream::legacy_default) stream.clock_.advance(blocking_);
    if (stream.kind == Stream::blocking) stream.clock_.advance(default_);
    return stream.clock_;
}

void Ordering::wait(Stream& stream, const StreamClock& clock) {
    position(stream);
    stream.clock_.advance(clock);
    if (stream.kind == Stream::legacy_default) default_.advance(stream.clock_);
    if (stream.kind == Stream::blocking) blocking_.advance(stream.clock_);
}

Enqueued Ordering::enqueue(Stream& stream, Work work) {
    work.number = ++count_;
    work.slot = stream.slot_;
    everything_.advance(work);
    stream.clock_.advance(work);
    wait(stream, {});
    if (latest_.size() <= work.slot) latest_.resize(work.slot + 1);
    latest_[work.slot] = stream.clock_;
    return {std::make_shared<Work>(std::move(work)), stream.clock_};
}

// Kernels may wait for each other through a flag or a lock, with no help from their streams.
void Ordering::follow_signals(const Enqueued& enqueued, const std::vector<Footprint>& touches,
                              StreamClock& before) {
    for (const Footprint& touch : touches) {
        bool may_lock = touch.use == Use::strong_write && enqueued.work->has_fences;
        if (touch.use != Use::strong_read && !may_lock) continue;
        touches_.for_each(touch.bounds, [&](Range bounds, const PendingTouches::User& user) {
            if (user.use != Use::strong_write || before.covers(*user.work)) return;
            if (first_common(bounds, touch.pieces, user.pieces))
                before.advance(latest_[user.work->slot]);
        });
    }
}

std::vector<Conflict> Ordering::touch(const Enqueued& enqueued, const std::vector<Touch>& given) {
    std::vector<Conflict> conflicts;
    if (given.empty()) return conflicts;
    std::vector<Footprint> touches = footprints_of(given);
    StreamClock before = enqueued.clock;
    before.advance(finished_);
    if (!before.covers(everything_)) {
        StreamClock excused = before;
        follow_signals(enqueued, touches, excused);
        for (const Footprint& touch : touches) {
            touches_.for_each(touch.bounds, [&](Range bounds, const PendingTouches::User& user) {
                if (excused.covers(*user.work) || !conflict(touch.use, user.use)) return;
                auto bytes = first_common(bounds, touch.pieces, user.pieces);
                if (bytes) note(conflicts, {*bytes, touch.use, user.use, user.work});
            });
        }
    }
    for (const Footprint& touch : touches)
        touches_.add(touch.bounds, {enqueued.work, touch.use, touch.pieces}, before);
    Memory::generation++;
    return conflicts;
}

std::vector<Conflict> Ordering::conflicts_with_host(Range bytes, bool write) const {
    std::vector<Conflict> conflicts;
    touches_.for_each(bytes, [&](Range bounds, const PendingTouches::User& user) {
        bool races = write ? user.use != Use::strong_read : is_write(user.use);
        if (!races || finished_.covers(*user.work)) return;
        auto common = first_common(bounds, user.pieces);
        if (common) note(conflicts, {*common, write ? Use::write : Use::read, user.use, user.work});
    });
    return conflicts;
}

void Ordering::finish(const StreamClock& clock) {
    finished_.advance(clock);
    finished_.covers(everything_) ? touches_.clear() : touches_.drop_finished(finished_);
}

std::string describe_other(const Conflict& conflict) {
    const Work& other = *conflict.other;
    const char* state = other.kind == Work::allocation ? "may not have allocated yet"
                        : is_write(conflict.other_use) ? "may still be writing"
                                                       : "may still be reading";
    return ", which `" + other.name + "` " + state;
}

bool signals_host(const Kernel& kernel, const std::vector<Touch>& touches) {
    if (!kernel.needs().signals_host) return false;
    LockedMemory memory;
    return std::any_of(touches.begin(), touches.end(), [&](const Touch& touch) {
        const Allocation* found = is_write(touch.use) ? memory->find(touch.bytes.start) : nullptr;
        return found && found->space != Space::device && found->space != Space::heap &&
               found->space != Space::symbol;
    });
}

std::optional<Finding> describe_race(const Work& work, const Conflict& conflict) {
    const Work& other = *conflict.other;
    Record record;
    record.text("kind", "stream-race")
        .text(work.kind == Work::kernel ? "kernel" : "call", work.name)
        .text("action", work.kind == Work::release ? "frees"
                        : is_write(conflict.use)   ? "writes"
                                                   : "reads")
        .number("address", conflict.bytes.start)
        .number("size", conflict.bytes.size)
        .text("detail", describe_other(conflict))
        .trace("trace", work.origin)
        .trace("launch", other.origin);
    if (LockedMemory memory; Allocation* allocation = memory->find(conflict.bytes.start)) {
        // Kernels reuse the heap's addresses unseen, so the two may have meant different objects.
        if (allocation->space == Space::heap) return {};
        record.record("memory", allocation->describe(conflict.bytes.start));
    }
    auto [first, second] =
        std::minmax({work.name + key_of(work.origin), other.name + key_of(other.origin)});
    return Finding{"stream-race " + first + second, record};
}

}  // namespace cuferry::cpu
