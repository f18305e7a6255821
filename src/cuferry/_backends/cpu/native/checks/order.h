// Which earlier accesses PTX's memory model orders before each thread of a team.
#pragma once

#include <array>
#include <map>

#include "../code/code.h"
#include "../run/lanes.h"
#include "clock.h"

namespace cuferry::cpu {

// Who made an access and when, from the top: the team, its time, the lane, and the access's site.
// A team's time goes up at each barrier or fence, from 1, so zero is no access.
using Stamp = Word;

struct StampFormat {
    static constexpr unsigned site_bits = 16, time_shift = site_bits + 10;
    static constexpr Stamp next_lane = Stamp(1) << site_bits;
    static constexpr unsigned least_time_bits = 6;

    unsigned team_shift;
    Word last_time;  // a team that reaches it is no longer checked against itself
    Stamp thread_bits;

    explicit StampFormat(Word teams) {
        team_shift = std::max(63 - highest(teams), time_shift + least_time_bits);
        last_time = low_bits(team_shift - time_shift);
        thread_bits = ~low_bits(team_shift) | (most_threads - 1) * next_lane;
    }

    bool fits(Word teams, Size sites) const {
        return teams >> (64 - team_shift) == 0 && sites <= next_lane;
    }
    Word team(Stamp stamp) const { return stamp >> team_shift; }
    Word time(Stamp stamp) const { return stamp >> time_shift & last_time; }
    static unsigned lane(Stamp stamp) { return stamp / next_lane % most_threads; }
    static unsigned site(Stamp stamp) { return stamp % next_lane; }
};

// What has been released through each address, to all blocks or to one.
using Releases = std::map<std::pair<Address, Word>, Clock>;

class Order {
public:
    // Only the team that has the turn uses `global`.
    Order(const StampFormat& format, Releases& global) : format(format), global_(global) {}

    const StampFormat format;

    void start(Word team);
    Stamp stamp(unsigned lane, unsigned site) const {
        return now_ + lane * format.next_lane + site;
    }
    // The team's stamps lie from the first of these, and a barrier has ordered those below the
    // second before all its threads.
    Stamp first() const { return first_; }
    Stamp settled() const { return settled_; }
    bool is_exhausted() const { return time_ == format.last_time; }
    bool is_before(Stamp earlier, unsigned lane) const;
    // True if a fence by this lane would make it so.
    bool is_offered(Stamp earlier, unsigned lane) const;

    // All the living threads have met.
    void barrier();
    // These lanes of one warp have met.
    void meet(unsigned warp, u32 lanes);
    // At a barrier for some warps: what they bring, and what those that wait take away.
    void arrive(unsigned warp, Clock& barrier);
    void depart(const Mask& lanes, const Clock& barrier);

    void fence(const Mask& lanes, Scope scope);
    // Called after a strong access has been made.
    void synchronise(unsigned lane, Address address, const Access& access);

private:
    // The keys of a clock, besides those of single lanes.
    static constexpr unsigned whole_warp = most_threads, whole_team = whole_warp + most_warps;
    static Word key(Word team, unsigned who) { return team * 2 * most_threads + who; }

    // By scope, the block's first: all that was known at the last fence, and what has been read
    // but not yet acquired with one.
    struct Signals {
        Clock fenced[2], offered[2];

        void join(const Signals& other) {
            for (int reach : {0, 1})
                fenced[reach].join(other.fenced[reach]), offered[reach].join(other.offered[reach]);
        }
    };
    struct Thread : Signals {
        Clock known;
    };
    // A fence may lie on the other side of a barrier from the thread that signals or polls, as in
    // `__threadfence(); __syncthreads(); if (threadIdx.x == 0) atomicAdd(...)`.
    struct Warp {
        Signals recent, met;  // of its lanes, since they last met and before that
    };

    bool has(const Clock& clock, Stamp earlier) const;
    Warp& signalling(unsigned warp);
    void pass_to_team(unsigned warp);
    void tick();
    Clock snapshot(unsigned lane);
    const Clock& warp_snapshot(unsigned warp);
    Thread& thread(unsigned lane);

    Releases& global_;
    Releases shared_;
    Word team_ = 0, time_ = 0, barrier_time_ = 0;
    Stamp first_ = 0, now_ = 0, settled_ = 0;
    // Accesses before these times are ordered: those of a whole warp, and of one lane for another.
    Word warp_times_[most_warps];
    std::vector<std::array<Word, warp_size>> lane_times_;
    Clock known_;  // to all
    std::vector<Thread> threads_;
    Warp warps_[most_warps];
    Signals common_;
    u32 signalling_ = 0;       // the warps with anything in `warps_`
    Mask knowing_, involved_;  // the lanes with anything in `known`, and in any of their clocks
    u32 parted_ = 0;           // the warps whose `lane_times_` are in use
    struct {
        Word time = 0;
        unsigned warp;
        Clock clock;
    } latest_;
};

}  // namespace cuferry::cpu
