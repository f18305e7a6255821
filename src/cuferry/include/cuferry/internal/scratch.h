// Threads, a hash table and a sort for one upload or download.
#pragma once

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>

#include "thread_pool.h"
#include "type.h"

namespace cf::internal {

template <class Action>
struct AtExit {
    Action action;
    ~AtExit() { action(); }
};
template <class Action>
AtExit(Action) -> AtExit<Action>;

inline int copy_workers() {
    return std::min(cuferry::usable_cores(), int(cuferry::kMostCopyWorkers));
}

inline void run_parallel(int workers, cuferry::Task task, void* context) {
    cuferry::run_on_pool_of<Type>(workers, task, context);
}

// Calls `work` for each number below `count`, on threads. It throws what the lowest one threw.
[[gnu::noinline]] inline void in_parallel(size_t count, void (*work)(void*, size_t),
                                          void* context) {
    if (count <= 1) return count ? work(context, 0) : void();
    struct Job {
        size_t count;
        void (*work)(void*, size_t);
        void* context;
        std::atomic<size_t> next{0};
        std::mutex mutex{};
        size_t failed = nowhere;
        std::exception_ptr failure{};
    } job{count, work, context};
    auto task = [](void* shared, int) {
        Job& job = *static_cast<Job*>(shared);
        for (size_t i; (i = job.next++) < job.count;) {
            try {
                job.work(job.context, i);
            } catch (...) {
                std::lock_guard<std::mutex> lock(job.mutex);
                if (i < job.failed) job.failed = i, job.failure = std::current_exception();
                job.next = job.count;
            }
        }
    };
    run_parallel(int(std::min<size_t>(count, copy_workers())), task, &job);
    if (job.failure) std::rethrow_exception(job.failure);
}

template <class Work>
void in_parallel(size_t count, Work work) {
    in_parallel(
        count, [](void* each, size_t i) { (*static_cast<Work*>(each))(i); }, &work);
}

constexpr size_t share_size = 4096;  // elements that a thread takes at once

inline size_t shares_of(size_t count) { return round_up(count, share_size) / share_size; }

// A number for each address of each type, which starts as zero.
class Seen {
public:
    [[gnu::noinline]] size_t& operator()(const void* type, const void* address, size_t other = 0) {
        if (2 * used_ >= slots_.size()) {
            Table<Slot> old(std::max<size_t>(2 * slots_.size(), 32));
            old.swap(slots_);
            for (const Slot& each : old) {
                if (each.type) find(each) = each;
            }
        }
        Slot wanted{type, address, other, 0}, &slot = find(wanted);
        if (!slot.type) slot = wanted, used_++;
        return slot.value;
    }

    size_t get(const void* type, const void* address, size_t other) const {
        return used_ ? find({type, address, other, 0}).value : 0;
    }

private:
    struct Slot {
        const void *type, *address;
        size_t other, value;
    };

    Slot& find(const Slot& key) const {
        size_t mixed = size_t(key.address) + 31 * key.other + (size_t(key.type) << 20);
        size_t at = mixed * 0x9E3779B97F4A7C15 >> (__builtin_clzl(slots_.size()) + 1);
        for (;; at = (at + 1) & (slots_.size() - 1)) {
            Slot& slot = slots_[at];
            bool is_it = slot.address == key.address && slot.type == key.type;
            if (!slot.type || (is_it && slot.other == key.other)) return slot;
        }
    }

    Table<Slot> slots_;
    size_t used_ = 0;
};

// Addresses with a number each, which every sort here works on.
struct Keyed {
    size_t key, item;
};

inline const Keyed* first_above(const Table<Keyed>& sorted, size_t key) {
    return std::partition_point(sorted.begin(), sorted.end(),
                                [=](auto& each) { return each.key <= key; });
}

// A stable merge sort, with room for as many keys at `spare`.
[[gnu::noinline]] inline void merge_sort(Keyed* keys, size_t count, Keyed* spare) {
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(keys, half, spare);
    merge_sort(keys + half, count - half, spare);
    if (keys[half - 1].key <= keys[half].key) return;
    std::memcpy(spare, keys, half * sizeof(Keyed));
    const Keyed *left = spare, *right = keys + half;
    for (Keyed* out = keys; left < spare + half; out++) {
        bool takes_right = right < keys + count && right->key < left->key;
        *out = *(takes_right ? right : left);
        right += takes_right, left += !takes_right;
    }
}

// Each thread counts and then scatters a part into buckets, whose bounds come from a sample.
[[gnu::noinline]] inline void sort_keys(Table<Keyed>& keys) {
    size_t count = keys.size();
    Table<Keyed> sorted;
    sorted.grow(count);
    if (count < 8 * share_size) return merge_sort(keys.begin(), count, sorted.begin());
    constexpr size_t buckets = 1024, parts = 32, samples = 4;
    Table<Keyed> bounds(buckets * samples);
    for (size_t i = 0; i < bounds.size(); i++) bounds[i] = keys[i * count / bounds.size()];
    merge_sort(bounds.begin(), bounds.size(), sorted.begin());
    Table<size_t> starts(parts * buckets);
    for (bool scatters : {false, true}) {
        in_parallel(parts, [&](size_t part) {
            for (size_t i = part * count / parts; i < (part + 1) * count / parts; i++) {
                size_t bucket = 0;
                for (size_t step = buckets / 2; step; step /= 2) {
                    bucket += bounds[(bucket + step) * samples].key <= keys[i].key ? step : 0;
                }
                size_t at = starts[part * buckets + bucket]++;
                if (scatters) sorted[at] = keys[i];
            }
        });
        for (size_t i = 0, total = 0; !scatters && i < starts.size(); i++) {
            total += std::exchange(starts[i % parts * buckets + i / parts], total);
        }
    }
    const size_t* ends = &starts[(parts - 1) * buckets];
    in_parallel(buckets, [&](size_t bucket) {
        size_t first = bucket ? ends[bucket - 1] : 0;
        merge_sort(&sorted[first], ends[bucket] - first, &keys[first]);
    });
    keys.swap(sorted);
}

}  // namespace cf::internal
