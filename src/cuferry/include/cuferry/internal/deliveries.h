// The leaves that a download has still to write. If they are in the device's order, they go from
// the pipeline's lanes straight to their places.
#pragma once

#include "device_data.h"

namespace cf::internal {

struct Leaf {
    size_t offset, bytes;
    char* host;
};

class Deliveries {
public:
    struct Batch {
        size_t first, count = 0;
        bool is_ascending = true;
    };

    // Room for `count` in each of some batches, which threads may fill. Returns the first.
    [[gnu::noinline]] size_t open(size_t batches, size_t count) {
        size_t first = all_.grow(batches * count);
        for (size_t i = 0; i < batches; i++) batches_.push_back({{first + i * count}});
        is_last_open_ = false;
        return batches_.size() - batches;
    }

    void clear(size_t batch) {
        batches_[batch].batch.count = 0, batches_[batch].batch.is_ascending = true;
    }

    // The batch that a thread which works alone adds to.
    [[gnu::noinline]] size_t next_batch() {
        if (!is_last_open_ || batches_.back().batch.count == share_size) open(1, 0);
        all_.grow(1);
        is_last_open_ = true;
        return batches_.size() - 1;
    }

    void add(size_t batch, const Leaf& leaf) {
        Batch& own = batches_[batch].batch;
        Leaf* place = &all_[own.first + own.count];
        if (own.count++ && end_of(place[-1]) > leaf.offset) own.is_ascending = false;
        *place = leaf;
    }

    [[gnu::noinline]] void finish(DeviceData& data) {
        for (size_t i = 0; i < batches_.size(); i++) {
            const Batch& batch = batches_[i].batch;
            if (batch.count) order_.push_back({all_[batch.first].offset, i});
        }
        if (order_.empty()) return;
        sort_alone(order_);
        bool is_ascending = true;
        size_t end = 0;
        for (const Keyed& each : order_) {
            const Batch& batch = batches_[each.item].batch;
            is_ascending &= batch.is_ascending && end <= each.key;
            end = end_of(last_of(batch));
        }
        if (is_ascending && !data.leaves()) return data.stream(order_[0].key, end, drain, this);
        data.fetch_all();
        in_parallel(order_.size(), [&](size_t index) {
            const Batch& batch = batches_[order_[index].item].batch;
            for (const Leaf* each = &all_[batch.first]; each <= &last_of(batch); each++) {
                std::memcpy(each->host, data.at(each->offset), each->bytes);
            }
        });
    }

private:
    struct Padded {
        Batch batch;
        char gap[64] = {};  // so that threads count in cache lines of their own
    };

    static size_t end_of(const Leaf& each) { return each.offset + each.bytes; }
    const Leaf& last_of(const Batch& batch) const { return all_[batch.first + batch.count - 1]; }

    static void drain(void* sink, std::int64_t from, std::int64_t to, const char* in) {
        constexpr int ahead = 8;
        const Deliveries& self = *static_cast<Deliveries*>(sink);
        const Table<Keyed>& order = self.order_;
        size_t start = order[0].key + from, stop = order[0].key + to;
        for (const Keyed* next = first_above(order, start) - 1; next < order.end(); next++) {
            const Batch& batch = self.batches_[next->item].batch;
            const Leaf *first = &self.all_[batch.first], *last = first + batch.count;
            first = partition_point(first, last, [&](auto& d) { return end_of(d) <= start; });
            for (const Leaf* each = first; each < last; each++) {
                if (each->offset >= stop) return;
                if (last - each > ahead)
                    cuferry::prefetch_bytes(each[ahead].host, each[ahead].bytes);
                size_t low = std::max(each->offset, start),
                       size = std::min(end_of(*each), stop) - low;
                std::memcpy(each->host + (low - each->offset), in + (low - start), size);
            }
        }
    }

    Table<Leaf> all_;
    Table<Padded> batches_;
    bool is_last_open_ = false;
    Table<Keyed> order_;  // of the batches that are not empty, by their first offsets
};

}  // namespace cf::internal
