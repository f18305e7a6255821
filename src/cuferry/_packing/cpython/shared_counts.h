// One thread's changes to reference counts, while other threads make theirs and no Python code
// runs.
#pragma once

#include <Python.h>

#include <cstdint>
#include <type_traits>

#include "../../include/cuferry/internal/prefetch.h"
#include "route.h"

namespace cuferry {

constexpr int64_t kBlock = 64;  // objects whose cache misses overlap

class SharedCounts {
    // An object starts with its count. From 3.14 on, flags share that word.
    using Count = std::conditional_t<PY_VERSION_HEX >= 0x030e0000, int32_t, Py_ssize_t>;

public:
    // At most kBlock times before `end_block`. Only Python's own thread may free an object, so a
    // last reference is put back in `word`.
    void add(PyObject* object, int change, PyObject** word) {
        Count count = __atomic_load_n(count_of(object), __ATOMIC_RELAXED);
        if (PY_VERSION_HEX >= 0x030c0000 && int32_t(count) < 0) return;  // it is immortal
        for (int probe = 0; count > kPopularFrom && probe < kProbes; probe++) {
            Change& sum = popular_[(uintptr_t(object) * 0x9e3779b97f4a7c15 >> 56) + probe];
            if (sum.object && sum.object != object) continue;
            sum = {object, sum.amount + change, word};
            return;
        }
        block_[size_++] = {object, change, word};
    }

    // An atomic change waits for all earlier writes, so they have a loop of their own. So do the
    // prefetches: in `add`, a mispredicted branch would take a popular object from the other cores.
    void end_block() {
        for (int i = 0; i < size_; i++) prefetch_to_write(block_[i].object);
        for (int i = 0; i < size_; i++) apply(block_[i]);
        size_ = 0;
    }

    // Returns whether any last reference was put back.
    bool finish() {
        for (const Change& sum : popular_)
            if (sum.object) apply(sum);
        return any_last_;
    }

private:
    // Threads would fight over an object that many rows share, so its changes are summed first.
    static constexpr int kPopularFrom = 256, kProbes = 4;

    struct Change {
        PyObject* object;
        Py_ssize_t amount;
        PyObject** word;
    };

    static Count* count_of(PyObject* object) { return reinterpret_cast<Count*>(object); }

    void apply(const Change& change) {
        if (__atomic_add_fetch(count_of(change.object), change.amount, __ATOMIC_ACQ_REL)) return;
        __atomic_store_n(count_of(change.object), 1, __ATOMIC_RELAXED);
        *change.word = change.object;
        any_last_ = true;
    }

    Change block_[kBlock], popular_[256 + kProbes] = {};
    int size_ = 0;
    bool any_last_ = false;
};

}  // namespace cuferry
