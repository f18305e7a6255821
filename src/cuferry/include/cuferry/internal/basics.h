// What the library needs of <algorithm>, <atomic> and <mutex>, which would add to every compile.
#pragma once

#include <pthread.h>

namespace cuferry::basics {

template <class T, class Test>
T* partition_point(T* first, T* last, Test is_before) {
    while (first < last) {
        T* middle = first + (last - first) / 2;
        is_before(*middle) ? first = middle + 1 : last = middle;
    }
    return first;
}

// Sequentially consistent, like std::atomic.
template <class T>
class Atomic {
public:
    constexpr Atomic(T value) : value_(value) {}
    Atomic(const Atomic&) = delete;

    T load() const { return __atomic_load_n(&value_, __ATOMIC_SEQ_CST); }
    operator T() const { return load(); }
    void operator=(T value) { __atomic_store_n(&value_, value, __ATOMIC_SEQ_CST); }
    T operator+=(T step) { return __atomic_add_fetch(&value_, step, __ATOMIC_SEQ_CST); }
    T operator++(int) { return __atomic_fetch_add(&value_, 1, __ATOMIC_SEQ_CST); }
    T operator--(int) { return __atomic_fetch_sub(&value_, 1, __ATOMIC_SEQ_CST); }
    bool replace(T expected, T value) {
        return __atomic_compare_exchange_n(&value_, &expected, value, false, __ATOMIC_SEQ_CST,
                                           __ATOMIC_SEQ_CST);
    }

private:
    T value_;
};

struct Mutex {
    pthread_mutex_t handle = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
public:
    explicit Lock(Mutex& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_.handle); }
    Lock(const Lock&) = delete;
    ~Lock() { pthread_mutex_unlock(&mutex_.handle); }

private:
    Mutex& mutex_;
};

template <class Action>
struct AtExit {
    Action action;
    ~AtExit() { action(); }
};
template <class Action>
AtExit(Action) -> AtExit<Action>;

}  // namespace cuferry::basics
