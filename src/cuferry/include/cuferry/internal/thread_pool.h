// Worker threads that sleep between transfers, but stay awake between the steps of one.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

namespace cuferry {

// A worker's number means the same thread from one task to the next. The caller is worker 0.
using Task = void (*)(void* context, int worker);
using RunParallel = void (*)(int workers, Task task, void* context);

class ThreadPool {
public:
    // Runs `task` on the caller and on up to `workers - 1` other threads, and waits for them.
    void run(int workers, Task task, void* context) {
        if (workers <= 1) return task(context, 0);
        std::unique_lock<std::mutex> turn(turn_, std::try_to_lock);
        if (!turn) return task(context, 0);
        int helpers = start_threads(workers - 1);
        task_ = task;
        context_ = context;
        for (int i = 0; i < helpers; i++) slots_[i].set(kOffered);
        task(context, 0);
        // The work is all taken, so threads that wake late need not join.
        for (int i = 0; i < helpers; i++) {
            if (slots_[i].take_offer(kIdle)) continue;
            while (!slots_[i].await(kIdle)) {
            }
        }
    }

private:
    enum State { kIdle, kOffered, kBusy };

    class alignas(128) Slot {
    public:
        void set(State state) {
            state_ = state;
            if (!sleepers_) return;
            std::unique_lock<std::mutex>(mutex_).unlock();  // by then the sleeper can be woken
            changed_.notify_all();
        }

        bool take_offer(State next) {
            State offered = kOffered;
            return state_.compare_exchange_strong(offered, next);
        }

        // False if it woke too late or too early. The next call then starts awake, so a thread that
        // missed one step is there for the next.
        bool await(State state) {
            auto deadline = std::chrono::steady_clock::now() + kAwake;
            while (std::chrono::steady_clock::now() < deadline) {
                if (state_ == state) return true;
                std::this_thread::yield();
            }
            std::unique_lock<std::mutex> lock(mutex_);
            sleepers_++;
            if (state_ != state) changed_.wait(lock);
            sleepers_--;
            return state_ == state;
        }

    private:
        static constexpr std::chrono::microseconds kAwake{200};  // about what waking them all takes

        std::atomic<State> state_{kIdle};
        std::atomic<int> sleepers_{0};
        std::mutex mutex_;
        std::condition_variable changed_;
    };

    // Returns how many there are. At the process's limit, fewer threads do the same work.
    int start_threads(int wanted) {
        try {
            for (; threads_ < wanted; threads_++) {
                if (int(slots_.size()) == threads_) slots_.emplace_back();
                std::thread(&ThreadPool::serve, this, &slots_.back(), threads_ + 1).detach();
            }
        } catch (const std::exception&) {
        }
        return std::min(threads_, wanted);
    }

    void serve(Slot* slot, int number) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        for (;;) {
            if (!slot->await(kOffered) || !slot->take_offer(kBusy)) continue;
            task_(context_, number);
            slot->set(kIdle);
        }
    }

    std::mutex turn_;
    std::deque<Slot> slots_;
    Task task_ = nullptr;
    void* context_ = nullptr;
    int threads_ = 0;
};

// There is a pool for each `Owner`.
template <class Owner>
void run_on_pool_of(int workers, Task task, void* context) {
    // Never destroyed, since its threads outlive the interpreter. A forked child has none of them,
    // so it starts a new pool.
    static ThreadPool* pool = [] {
        pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
        return new ThreadPool;
    }();
    pool->run(workers, task, context);
}

// Each library that calls this has a pool of its own. In Python only threads.pyx does, and the
// other extensions import its `run_parallel`.
[[maybe_unused]] static void run_on_own_pool(int workers, Task task, void* context) {
    struct ThisFile;
    run_on_pool_of<ThisFile>(workers, task, context);
}

// Measured on 16 cores, where more only contend for the memory bus.
constexpr int kMostCopyWorkers = 14;

inline int usable_cores() {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    const char* setting = std::getenv("CUFERRY_THREADS");
    int limit = setting ? std::atoi(setting) : 0;
    return limit > 0 ? std::min(cores, limit) : cores;
}

}  // namespace cuferry
