// Does the program's work, and keeps what the host has waited for.
//
// Work is done at once, on the calling thread. Host functions have a thread of their own, since
// they may wait for their caller; what must come after one that is waiting is done there too.
#pragma once

#include "../streams/ordering.h"
#include "report.h"

namespace cuferry::cpu {

struct LockedOrdering {
    LockedOrdering();

    Ordering* operator->() { return &ordering; }

    Ordering& ordering;
    std::unique_lock<std::mutex> lock;
};

// What work has done.
struct Effects {
    std::vector<Touch> touches;
    std::string output;         // as on a GPU, it appears when the host waits
    bool signals_host = false;  // so the host may know that it is done, without waiting
};

using Job = std::function<Effects()>;

// How far work has come when the call that starts it returns.
enum class Progress {
    enqueued,
    done,      // though the program is not promised so
    finished,  // with all that comes before it
};

// With the calls that are in progress as its origin.
Work new_work(Work::Kind kind, std::string name);

void enqueue(Stream& stream, Work work, Job job, Progress progress = Progress::enqueued);
void enqueue_host_function(Stream& stream, std::function<void()> function);
bool in_host_function();

StreamClock position_of(Stream& stream);
void order_after(Stream& stream, const StreamClock& clock);

void wait_for(const StreamClock& clock);
void wait_for_device();
// As `wait_for`, but false if a host function is in the way.
bool poll(const StreamClock& clock);

// Before a report that ends the program.
void print_all_output();
// At the program's end.
void warn_of_lost_output();

// Until this is called all work is in one stream, and only the host can race with it.
void expect_concurrent_work();
Launch::Footprint wanted_footprint();

}  // namespace cuferry::cpu
