// Worker threads that sleep between transfers, but stay awake between the steps of one.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include <cstdlib>
#include <new>

#include "basics.h"

namespace cuferry {

// A worker's number means the same thread from one task to the next. The caller is worker 0.
using Task = void (*)(void* context, int worker);
using RunParallel = void (*)(int workers, Task task, void* context);

class ThreadPool {
public:
    // Runs `task` on the caller and on up to `workers - 1` other threads, and waits for them.
    void run(int workers, Task task, void* context) {
        if (workers <= 1) return task(context, 0);
        if (pthread_mutex_trylock(&turn_.handle)) return task(context, 0);
        basics::AtExit turn{[this] { pthread_mutex_unlock(&turn_.handle); }};
        Slot* end = start_threads(workers - 1);
        task_ = task;
        context_ = context;
        for (Slot* slot = first_; slot != end; slot = slot->next) slot->set(kOffered);
        task(context, 0);
        // The work is all taken, so threads that wake late need not join.
        for (Slot* slot = first_; slot != end; slot = slot->next) {
            if (slot->take_offer(kIdle)) continue;
            while (!slot->await(kIdle)) {
            }
        }
    }

private:
    enum State { kIdle, kOffered, kBusy };

    class alignas(128) Slot {
    public:
        ThreadPool* const pool;
        const int worker;
        Slot* next = nullptr;

        Slot(ThreadPool* of, int number) : pool(of), worker(number) {}

        void set(State state) {
            state_ = state;
            if (!sleepers_) return;
            static_cast<void>(basics::Lock(mutex_));  // by then the sleeper can be woken
            pthread_cond_broadcast(&changed_);
        }

        bool take_offer(State then) { return state_.replace(kOffered, then); }

        // False if it woke too late or too early. The next call then starts awake, so a thread that
        // missed one step is there for the next.
        bool await(State state) {
            for (long deadline = nanoseconds() + kAwake; nanoseconds() < deadline;) {
                if (state_ == state) return true;
                sched_yield();
            }
            basics::Lock lock(mutex_);
            sleepers_++;
            if (state_ != state) pthread_cond_wait(&changed_, &mutex_.handle);
            sleepers_--;
            return state_ == state;
        }

    private:
        static constexpr long kAwake = 200'000;  // about what waking them all takes

        static long nanoseconds() {
            timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            return now.tv_sec * 1'000'000'000 + now.tv_nsec;
        }

        basics::Atomic<int> state_{kIdle}, sleepers_{0};
        basics::Mutex mutex_;
        pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
    };

    // Returns the slot after theirs. At the process's limit, fewer threads do the same work.
    Slot* start_threads(int wanted) {
        Slot** place = &first_;
        for (int worker = 1; worker <= wanted; worker++, place = &(*place)->next) {
            if (*place) continue;
            Slot* slot = new (std::nothrow) Slot(this, worker);
            pthread_t thread;
            if (!slot || pthread_create(&thread, nullptr, serve, slot)) {
                delete slot;
                break;
            }
            pthread_detach(thread);
            *place = slot;
        }
        return *place;
    }

    static void* serve(void* own) {
        Slot& slot = *static_cast<Slot*>(own);
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        for (;;) {
            if (!slot.await(kOffered) || !slot.take_offer(kBusy)) continue;
            slot.pool->task_(slot.pool->context_, slot.worker);
            slot.set(kIdle);
        }
    }

    basics::Mutex turn_;
    Slot* first_ = nullptr;
    Task task_ = nullptr;
    void* context_ = nullptr;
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
    return limit > 0 && limit < cores ? limit : cores;
}

}  // namespace cuferry
