#include "order.h"

#include <utility>

namespace cuferry::cpu {

void Order::start(Word team) {
    team_ = team, time_ = barrier_time_ = latest_.time = 0;
    settled_ = first_ = team << format.team_shift;
    tick();
    std::fill(std::begin(warp_times_), std::end(warp_times_), 0);
    involved_.each([&](unsigned lane) { threads_[lane] = {}; });
    if (involved_) involved_ = knowing_ = {};
    for (unsigned warp : Bits(std::exchange(signalling_, 0))) warps_[warp] = {};
    known_ = {}, common_ = {}, parted_ = 0;
    shared_.clear();
}

void Order::tick() {
    time_ += !is_exhausted();
    now_ = first_ + (time_ << format.time_shift);
    latest_.time = 0;
}

Order::Thread& Order::thread(unsigned lane) {
    threads_.resize(most_threads);
    involved_.add(lane);
    return threads_[lane];
}

Order::Warp& Order::signalling(unsigned warp) { return signalling_ |= 1u << warp, warps_[warp]; }

void Order::pass_to_team(unsigned warp) {
    if (!(signalling_ >> warp & 1)) return;
    common_.join(warps_[warp].met), common_.join(warps_[warp].recent);
    warps_[warp] = {}, signalling_ &= ~(1u << warp);
}

bool Order::has(const Clock& clock, Stamp earlier) const {
    Word team = format.team(earlier), time = format.time(earlier);
    unsigned lane = format.lane(earlier);
    return clock && (time < clock.at(key(team, whole_team)) || time < clock.at(key(team, lane)) ||
                     time < clock.at(key(team, whole_warp + lane / warp_size)));
}

bool Order::is_offered(Stamp earlier, unsigned lane) const {
    auto in = [&](const Signals& each) {
        return has(each.offered[0], earlier) || has(each.offered[1], earlier);
    };
    const Warp& warp = warps_[lane / warp_size];
    return in(common_) || in(warp.met) || in(warp.recent);
}

bool Order::is_before(Stamp earlier, unsigned lane) const {
    Word team = format.team(earlier), time = format.time(earlier);
    unsigned other = format.lane(earlier), warp = other / warp_size;
    if (team == team_) {
        if (other == lane || time < barrier_time_ || is_exhausted()) return true;
        if (warp == lane / warp_size) {
            if (time < warp_times_[warp]) return true;
            if (parted_ >> warp & 1 && time < lane_times_[lane][other % warp_size]) return true;
        }
    } else if (time == format.last_time) {
        return true;
    }
    return has(known_, earlier) || (knowing_.has(lane) && has(threads_[lane].known, earlier));
}

void Order::barrier() {
    tick();
    barrier_time_ = time_, settled_ = now_, parted_ = 0;
    if (!involved_) return;
    for (unsigned warp : Bits(signalling_)) pass_to_team(warp);
    knowing_.each([&](unsigned lane) { known_.join(std::exchange(threads_[lane].known, {})); });
    knowing_ = {};
}

void Order::meet(unsigned warp, u32 lanes) {
    tick();
    unsigned first = warp * warp_size;
    if (signalling_ >> warp & 1) warps_[warp].met.join(std::exchange(warps_[warp].recent, {}));
    if (u32 knowing = lanes & knowing_.words[warp]) {
        Clock all;
        for (unsigned lane : Bits(knowing)) all.join(threads_[first + lane].known);
        for (unsigned lane : Bits(lanes)) thread(first + lane).known = all;
        knowing_.add(warp, lanes);
    }
    if (lanes == ~0u) return void((warp_times_[warp] = time_, parted_ &= ~(1u << warp)));
    lane_times_.resize(most_threads);
    if (!(parted_ >> warp & 1))
        std::fill_n(&lane_times_[first], warp_size, std::array<Word, warp_size>{});
    parted_ |= 1u << warp;
    std::array<Word, warp_size> all{};
    for (unsigned lane : Bits(lanes)) {
        for (unsigned i = 0; i < warp_size; i++)
            all[i] = std::max(all[i], lane_times_[first + lane][i]);
    }
    for (unsigned lane : Bits(lanes)) all[lane] = time_;
    for (unsigned lane : Bits(lanes)) lane_times_[first + lane] = all;
}

const Clock& Order::warp_snapshot(unsigned warp) {
    if (latest_.time != time_ || latest_.warp != warp) {
        latest_ = {time_, warp, known_};
        latest_.clock.raise(key(team_, whole_team), barrier_time_);
        if (warp_times_[warp] > barrier_time_)
            latest_.clock.raise(key(team_, whole_warp + warp), warp_times_[warp]);
    }
    return latest_.clock;
}

// All that is ordered before a thread's present, its own past included.
Clock Order::snapshot(unsigned lane) {
    unsigned warp = lane / warp_size;
    Clock clock = warp_snapshot(warp);
    if (knowing_.has(lane)) clock.join(threads_[lane].known);
    for (unsigned i = 0; parted_ >> warp & 1 && i < warp_size; i++) {
        clock.raise(key(team_, warp * warp_size + i), lane_times_[lane][i]);
    }
    clock.raise(key(team_, lane), time_);
    return clock;
}

void Order::arrive(unsigned warp, Clock& barrier) {
    meet(warp, ~0u), pass_to_team(warp);
    barrier.join(warp_snapshot(warp));
    if (knowing_.words[warp]) barrier.join(threads_[warp * warp_size].known);
}

void Order::depart(const Mask& lanes, const Clock& barrier) {
    Clock before, after = barrier;
    lanes.each([&](unsigned lane) {
        Clock& known = thread(lane).known;
        if (!(known == before)) before = after = known, after.join(barrier);
        known = after;
    });
    knowing_ |= lanes;
}

void Order::fence(const Mask& lanes, Scope scope) {
    tick();
    int widest = scope != Scope::block;
    for (unsigned warp : Bits(lanes.warps)) {
        Warp& all = signalling(warp);
        Clock passed, together = warp_snapshot(warp);
        for (int reach = 0; reach <= widest; reach++)
            passed.join(common_.offered[reach]), passed.join(all.met.offered[reach]);
        bool is_whole = lanes.words[warp] == ~0u;
        for (unsigned i : Bits(lanes.words[warp])) {
            unsigned lane = warp * warp_size + i;
            Thread& own = thread(lane);
            own.known.join(passed);
            for (int reach = 0; reach <= widest; reach++)
                own.known.join(std::exchange(own.offered[reach], {}));
            if (own.known) knowing_.add(lane);
            own.fenced[0] = own.fenced[widest] = snapshot(lane);
            together.join(is_whole ? own.known : own.fenced[0]);
        }
        if (is_whole) together.raise(key(team_, whole_warp + warp), time_);
        for (int reach = 0; reach <= widest; reach++) all.recent.fenced[reach].join(together);
    }
}

void Order::synchronise(unsigned lane, Address address, const Access& access) {
    bool is_shared = address >= shared_window;
    Releases& releases = is_shared ? shared_ : global_;
    int widest = access.scope != Scope::block;
    // No other block can read shared memory.
    auto place = [&](int reach) {
        return std::pair(address, reach || is_shared ? ~Word(0) : team_);
    };
    for (int reach = 0; access.reads && reach <= widest - (widest && is_shared); reach++) {
        auto found = releases.find(place(reach));
        if (found == releases.end()) continue;
        // NVIDIA's own last-block reduction has no fence after it takes its ticket.
        if (access.acquires || access.is_ticket) {
            thread(lane).known.join(found->second), knowing_.add(lane);
        } else {
            thread(lane).offered[reach].join(found->second);
            signalling(lane / warp_size).recent.offered[reach].join(found->second);
        }
    }
    if (!access.writes || !(access.releases || involved_)) return;
    Clock own;
    if (access.releases) tick(), own = snapshot(lane);
    for (int reach = 0; reach <= widest - (widest && is_shared); reach++) {
        Clock given = own;
        if (!access.releases) {
            given = common_.fenced[reach], given.join(warps_[lane / warp_size].met.fenced[reach]);
            if (involved_.has(lane)) given.join(threads_[lane].fenced[reach]);
        }
        if (given) releases[place(reach)].join(given);
    }
}

}  // namespace cuferry::cpu
