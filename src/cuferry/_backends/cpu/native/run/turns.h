// Where the order of teams can change a result, they use atomics and volatile memory one after
// another, in an order that does not depend on timing. All else that they do runs in parallel.
#pragma once

#include <set>

#include "team.h"

namespace cuferry::cpu {

class Turns {
public:
    Turns(Word teams, Size most_waiting) : teams_(teams), most_waiting_(most_waiting) {}

    bool belongs_to(const Team& team) const {
        return holder_.load(std::memory_order_acquire) == team.number;
    }

    // The team has finished, or it has the turn and waits for others, and is then kept here.
    // Returns a team that was kept, if its turn has come again.
    std::unique_ptr<Team> pass(std::unique_ptr<Team>& team, bool finished) {
        std::lock_guard<std::mutex> lock(mutex_);
        if (!belongs_to(*team)) return done_.insert(team->number), nullptr;
        if (!finished) waiting_.push_back(std::move(team));
        while (done_.erase(upcoming_)) upcoming_++;
        if (upcoming_ < teams_ && waiting_.size() < most_waiting_)
            return holder_ = upcoming_++, nullptr;
        if (waiting_.empty()) return nullptr;
        std::unique_ptr<Team> next = std::move(waiting_.front());
        waiting_.pop_front();
        return holder_ = next->number, std::move(next);
    }

private:
    const Word teams_;
    const Size most_waiting_;
    std::mutex mutex_;
    std::atomic<Word> holder_{0};
    Word upcoming_ = 1;    // the first team that has never had the turn
    std::set<Word> done_;  // those that finished with no need of it
    std::deque<std::unique_ptr<Team>> waiting_;
};

}  // namespace cuferry::cpu
