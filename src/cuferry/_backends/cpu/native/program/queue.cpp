#include "queue.h"

#include <condition_variable>
#include <list>
#include <thread>
#include <utility>

namespace cuferry::cpu {
namespace {

using Time = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

// How long a host function is put off unless it is asked for, so that a program which takes its
// launch for a wait is caught; and how long other work waits for it before the call returns.
constexpr std::chrono::milliseconds patience{100};

thread_local bool is_host_thread = false;
std::atomic<bool> concurrent{false};

// What kernels have printed and the host has not waited for.
class Output {
public:
    struct Text {
        std::shared_ptr<Work> work;
        std::string text;
    };

    void add(Text text) { by_slot_[text.work->slot].push_back(std::move(text)); }

    void print(const StreamClock& finished) {
        std::map<u64, std::string> in_order;
        for (auto slot = by_slot_.begin(); slot != by_slot_.end();) {
            std::deque<Text>& texts = slot->second;
            for (; !texts.empty() && finished.covers(*texts[0].work); texts.pop_front()) {
                in_order[texts[0].work->number] = std::move(texts[0].text);
            }
            slot = texts.empty() ? by_slot_.erase(slot) : std::next(slot);
        }
        for (auto& [number, text] : in_order) std::fwrite(text.data(), 1, text.size(), stdout);
    }

    std::shared_ptr<Work> any_printer() const {
        return by_slot_.empty() ? nullptr : by_slot_.begin()->second[0].work;
    }

private:
    std::map<unsigned, std::deque<Text>> by_slot_;
};

struct Task {
    Enqueued enqueued;
    Job job;
    enum { own, deferred, host_function } kind = own;  // only the first is for its caller to do
    Time::time_point due{};
};

class Queue {
public:
    std::mutex mutex;
    Ordering ordering;
    Output output;

    void run(Stream& stream, Work work, Job job, Progress progress) {
        Lock lock(mutex);
        auto task = tasks_.insert(tasks_.end(),
                                  {ordering.enqueue(stream, std::move(work)), std::move(job)});
        if (!await(lock, task->enqueued.clock, task, progress == Progress::enqueued)) {
            task->kind = Task::deferred;
            return changed_.notify_all();
        }
        perform(lock, task, progress == Progress::finished);
    }

    void defer(Stream& stream, Job job) {
        Lock lock(mutex);
        if (!has_thread_) std::thread(&Queue::serve, this).detach();
        has_thread_ = true;
        tasks_.push_back({ordering.enqueue(stream, {}), std::move(job), Task::host_function,
                          Time::now() + patience});
        changed_.notify_all();
    }

    bool wait(const StreamClock& clock, bool may_give_up) {
        Lock lock(mutex);
        return await(lock, clock, tasks_.end(), may_give_up) && (finish(clock), true);
    }

private:
    using Position = std::list<Task>::iterator;

    Task* first_in_the_way(const StreamClock& clock, Position end) {
        auto found = std::find_if(tasks_.begin(), end, [&](const Task& task) {
            return clock.covers(*task.enqueued.work);
        });
        return found == end ? nullptr : &*found;
    }

    // Until the tasks before `end` that `clock` covers are done.
    bool await(Lock& lock, const StreamClock& clock, Position end, bool may_give_up) {
        while (Task* task = first_in_the_way(clock, end)) {
            if (hurried_ < task->enqueued.work->number) {
                hurried_ = task->enqueued.work->number;
                changed_.notify_all();
            }
            if (!may_give_up || task->kind == Task::own) {
                changed_.wait(lock);
            } else if (stalled_) {
                return false;
            } else {
                stalled_ = changed_.wait_for(lock, patience) == std::cv_status::timeout;
            }
        }
        return true;
    }

    void finish(const StreamClock& clock) { ordering.finish(clock), output.print(clock); }

    void perform(Lock& lock, Position task, bool finishes) {
        lock.unlock();
        Effects effects = std::exchange(task->job, nullptr)();
        if (checking() == Checking::off) effects.touches.clear();
        lock.lock();
        Enqueued done = std::move(task->enqueued);
        tasks_.erase(task);
        changed_.notify_all();
        std::vector<Conflict> conflicts = ordering.touch(done, effects.touches);
        if (!effects.output.empty()) output.add({done.work, std::move(effects.output)});
        if (effects.signals_host) ordering.finish(done.clock);
        if (finishes) finish(done.clock);
        lock.unlock();
        for (const Conflict& each : conflicts) {
            if (auto race = describe_race(*done.work, each)) report(*race);
        }
        lock.lock();
    }

    void serve() {
        is_host_thread = true;
        // Cleared once the program is seen to wait for host functions by means of its own.
        bool puts_off = checking() != Checking::off;
        for (Lock lock(mutex);;) {
            auto task = tasks_.begin();
            while (task != tasks_.end() &&
                   (task->kind == Task::own || first_in_the_way(task->enqueued.clock, task))) {
                ++task;
            }
            if (task == tasks_.end()) {
                changed_.wait(lock);
            } else if (task->kind == Task::host_function && puts_off &&
                       task->enqueued.work->number > hurried_) {
                puts_off = changed_.wait_until(lock, task->due) == std::cv_status::no_timeout;
            } else {
                // It may tell the other threads that all before it is done.
                if (task->kind == Task::host_function) finish(task->enqueued.clock);
                perform(lock, task, false);
                stalled_ = false;
            }
        }
    }

    std::list<Task> tasks_;  // not yet done, in order
    std::condition_variable changed_;
    u64 hurried_ = 0;
    bool has_thread_ = false, stalled_ = false;
};

Queue& queue() { return lasting<Queue>(); }

}  // namespace

LockedOrdering::LockedOrdering() : ordering(queue().ordering), lock(queue().mutex) {}

Work new_work(Work::Kind kind, std::string name) {
    Work work{kind, std::move(name)};
    work.origin.capture();
    return work;
}

void enqueue(Stream& stream, Work work, Job job, Progress progress) {
    queue().run(stream, std::move(work), std::move(job), progress);
}

void enqueue_host_function(Stream& stream, std::function<void()> function) {
    queue().defer(stream, [function] { return function(), Effects{}; });
}

bool in_host_function() { return is_host_thread; }

StreamClock position_of(Stream& stream) { return LockedOrdering()->position(stream); }

void order_after(Stream& stream, const StreamClock& clock) {
    LockedOrdering()->wait(stream, clock);
}

void wait_for(const StreamClock& clock) { queue().wait(clock, false); }

void wait_for_device() {
    StreamClock everything = LockedOrdering()->everything();
    wait_for(everything);
}

bool poll(const StreamClock& clock) { return queue().wait(clock, true); }

void print_all_output() {
    LockedOrdering ordering;
    queue().output.print(ordering->everything());
}

void warn_of_lost_output() {
    std::shared_ptr<Work> work = (LockedOrdering(), queue().output.any_printer());
    if (!work) return;
    warn(
        Record()
            .text("kind", "lost-output")
            .text("detail", "what `" + work->name + "` printed is lost, since nothing waits for it")
            .trace("trace", work->origin));
}

void expect_concurrent_work() { concurrent = true; }

Launch::Footprint wanted_footprint() {
    if (checking() == Checking::off) return Launch::none;
    return concurrent ? Launch::all : Launch::host_visible;
}

}  // namespace cuferry::cpu
