// One launch in progress: it shares the teams among the cores, and gathers what they find.
#pragma once

#include <thread>

#include "children.h"
#include "global_memory.h"
#include "turns.h"

namespace cuferry::cpu {

class Execution {
public:
    explicit Execution(const Launch& launch);
    Outcome run();

    const Launch& launch;
    const Code& code;
    const Shape shape;
    const StampFormat stamps;
    const bool finds_races;
    GlobalMemory global;
    Releases releases;
    Address grid_workspace = 0;  // where cooperative groups count the blocks that have arrived
    Children children;           // only the team that has the turn uses it

    // Before a strong access to global memory.
    void take_turn(Team& team, const Op* op) {
        if (code.order_matters && !team.has_turn) await_turn(team, op);
    }

    bool is_calling_thread() const { return std::this_thread::get_id() == caller_; }

    // Keeps one finding for each kind and pair of places: the earliest team's.
    void warn(Word team, const char* kind, const Place* place, const Place* other,
              const std::function<Record()>& describe);

private:
    struct Abandoned {};
    struct Worker {
        std::unique_ptr<Team> team;
        bool is_busy = false;
        Word next = 0, end = 0;  // the teams that it has claimed
    };

    // Runs teams until none are left, or else until the fuel is spent, and then returns false.
    bool work(Worker& worker, s64 fuel);
    bool start_team(Worker& worker);
    void end_team(Worker& worker, bool finished);
    void work_in_parallel(Worker& first);
    void await_turn(Team& team, const Op* op);
    bool should_abandon(Word team);
    void fail(Word team, Record record);
    Word cores() { return cores_ ? cores_ : cores_ = usable_cores(); }  // it takes a system call
    void warn_unchecked(std::string detail);

    Turns turns_;
    Word workers_ = 1, cores_ = 0;
    std::atomic<Word> claimed_{0};
    // Earlier teams still run after a fault, so the one reported does not depend on timing.
    std::atomic<Word> failed_team_{~Word(0)};
    std::atomic<bool> stopped_{false}, turn_is_lost_{false};
    std::atomic<int> helpers_{0};
    const std::thread::id caller_ = std::this_thread::get_id();
    std::chrono::steady_clock::time_point next_poll_;
    s64 fuel_spent_ = 0, fuel_in_turns_ = 0;  // while it runs on one thread

    std::mutex mutex_;
    std::optional<Record> fault_;
    std::map<Word, std::string> output_;
    std::map<std::string, std::tuple<Word, Size, Record>> findings_;  // with the team and the order
    Size warnings_ = 0;
};

}  // namespace cuferry::cpu
