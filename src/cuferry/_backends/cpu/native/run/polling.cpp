// The part of Team that lets other lanes run while some wait for memory to change.
#include "team_memory.h"

namespace cuferry::cpu {
namespace {

// Passes of a loop that polls before its lanes sleep even though what they read changes.
constexpr unsigned longest_poll = 1 << 12;
// And before the rest of their warp goes on without them, though they seem to be working. A loop
// that uses no data most likely just counts its tries, so its passes weigh more.
constexpr unsigned longest_hold = 1 << 18, impatience = 64;
// Rounds of sleepers, with and without progress, before other teams get a turn.
constexpr unsigned patience = 16, longest_turn = 1 << 12;
// A wait with a time limit looks like one with none, so only the clock can tell them apart.
constexpr std::chrono::seconds longest_wait_at_barrier{3};

bool may_use_data(const Op& op) {
    return op.role == Role::call || (op.access && !op.access->strong);
}

template <class Digests>
bool is_repeat(Digests& recent, unsigned position, Word digest) {
    bool repeats = std::count(std::begin(recent), std::end(recent), digest);
    return recent[position % std::size(recent)] = digest, repeats;
}

}  // namespace

const Op* Team::after_poll(const Op* from, const Op* to) {
    unsigned kinds = std::exchange(poll_kinds_, 0);
    bool repeats = is_repeat(recent_polls_, ++polls_, std::exchange(polled_, 0) + address_of(to));
    idle_poll_kinds_ |= kinds;
    Mask awake;
    if (!repeats && polls_ % longest_poll) {
        if (!contended_) return fuel > 0 && to < next_parked_ ? to : reschedule(to);
        awake.set(lowest(active.warps), active.words[lowest(active.warps)]);
        park(to, awake);
    } else if (!contended_ && (!repeats || kinds == volatile_read)) {
        unsigned passes = repeats ? 1 : longest_poll;
        hold_warps(to, std::any_of(to, from, may_use_data) ? passes : passes * impatience);
    }
    contended_ = false;
    Mask sleepers = active;
    sleepers -= awake;
    if (sleepers) add_to(asleep_, {frame, to, sleepers});
    return pick();
}

Word Team::digest_of_warp(const Op* at, unsigned w) const {
    Word digest = address_of(at);
    for (Size i = 0; i < at->live->size(); i++) {
        for (Word slots = (*at->live)[i]; slots; slots &= slots - 1) {
            for (unsigned lane : Bits(active.words[w]))
                digest = mixed(digest, value(i * 64 + lowest(slots), w * warp_size + lane));
        }
    }
    return digest;
}

// A loop may read an unchanging volatile value and still be working. The lanes that have left it
// must then stay in step with it, so they sleep too, until its registers stop changing.
void Team::hold_warps(const Op* at, unsigned passes) {
    Mask ahead, staying;
    for (const Group& group : ready_) ahead |= group.lanes;
    for (unsigned w : Bits(active.warps & ahead.warps)) {
        Hold& hold = holds_[w];
        if (!held_.words[w]) hold = {};
        held_.add(w, ahead.words[w]);
        bool is_stuck = is_repeat(hold.states, hold.count++, digest_of_warp(at, w));
        hold.passes = std::min(hold.passes + passes, longest_hold);
        if (!is_stuck && hold.passes < longest_hold) staying.set(w, ahead.words[w]);
    }
    if (!staying) return;
    for (Group& group : ready_) {
        if (Mask lanes = group.lanes & staying) add_to(asleep_, {group.frame, group.op, lanes});
        group.lanes -= staying;
    }
    drop_empty(ready_);
}

bool Team::wake_sleepers() {
    if (++idle_rounds_ % longest_turn == 0) check_for_deadlock();
    for (const Group& group : asleep_) make_ready(group);
    asleep_.clear();
    return idle_rounds_ % patience && ++rounds_ % longest_turn;
}

// Only the team's own threads can change an mbarrier, and they are all waiting.
void Team::check_for_deadlock() {
    auto now = std::chrono::steady_clock::now();
    bool is_stuck = (std::exchange(idle_poll_kinds_, 0) & ~pause) == mbarrier;
    if (!is_stuck || idle_rounds_ == longest_turn) stuck_since_ = now;
    if (now - stuck_since_ < longest_wait_at_barrier) return;
    const Group& group = asleep_[0];
    throw Mistake{describe("barrier", group.op, group.lanes.first(), group.frame)
                      .text("detail", "a barrier waits for more threads or bytes than ever arrive")
                      .text("remedy",
                            "Initialise it with the number of threads that arrive. One "
                            "that returns early must call arrive_and_drop() first.")};
}

}  // namespace cuferry::cpu
