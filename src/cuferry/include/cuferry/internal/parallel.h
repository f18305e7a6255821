// The threads of one upload or download, and a sort that uses them.
#pragma once

#include <exception>

#include "sort.h"
#include "thread_pool.h"
#include "type.h"

namespace cf::internal {

[[gnu::noinline]] inline int copy_workers() {
    return std::min(cuferry::usable_cores(), int(cuferry::kMostCopyWorkers));
}

[[gnu::noinline]] inline void run_parallel(int workers, cuferry::Task task, void* context) {
    cuferry::run_on_pool_of<Type>(workers, task, context);
}

// Calls `work` for each number below `count`, on threads. It throws what the lowest one threw.
[[gnu::noinline]] inline void in_parallel(size_t count, Call<size_t> work) {
    if (count <= 1) return count ? work(0) : void();
    struct Job {
        size_t count;
        Call<size_t> work;
        Atomic<size_t> next{0};
        Mutex mutex{};
        size_t failed = nowhere;
        std::exception_ptr failure{};
    } job{count, work};
    auto task = [](void* shared, int) {
        Job& job = *static_cast<Job*>(shared);
        for (size_t i; (i = job.next++) < job.count;) {
            try {
                job.work(i);
            } catch (...) {
                Lock lock(job.mutex);
                if (i < job.failed) job.failed = i, job.failure = std::current_exception();
                job.next = job.count;
            }
        }
    };
    run_parallel(int(std::min<size_t>(count, copy_workers())), task, &job);
    if (job.failure) std::rethrow_exception(job.failure);
}

constexpr size_t share_size = 4096;  // elements that a thread takes at once

inline size_t shares_of(size_t count) { return round_up(count, share_size) / share_size; }

// Each thread counts and then scatters a part into buckets, whose bounds come from a sample.
[[gnu::noinline]] inline void sort_keys(Table<Keyed>& keys) {
    size_t count = keys.size();
    if (count < 8 * share_size || copy_workers() == 1) return sort_alone(keys);
    Table<Keyed> sorted;
    sorted.grow(count);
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
