// An upload's bytes as a download sees them. A kernel may have written anything, so each pointer
// and length is checked.
#pragma once

#include "runtime.h"

namespace cf::internal {

class DeviceData {
public:
    // Elements at an offset in the upload, which is `nowhere` for null.
    struct Range {
        size_t offset = nowhere, count = 0;
        const Type* type = nullptr;
        size_t base_offset = 0;  // of the subobject that the pointer leads to
    };

    const Layout& layout;

    DeviceData(const Layout& of, const char* device, bool is_visible, cudaStream_t stream)
        : layout(of), device_(device), is_visible_(is_visible), stream_(stream) {
        if (is_visible) structure_ = leaves_ = device;
    }

    [[gnu::cold]] void fetch_structure() {
        if (layout.bytes <= size_t(cuferry::kLongestLone)) return fetch_all();
        if (structure_) return;
        own_structure_.reserve(layout.structure_bytes + 1);
        receive(device_, layout.structure_bytes, stream_, own_structure_.data());
        structure_ = own_structure_.data();
    }

    [[gnu::cold]] void fetch_all() {
        if (leaves_) return;
        own_leaves_.reserve(layout.bytes + 1);
        size_t start = structure_ ? layout.structure_bytes : 0;
        receive(device_ + start, layout.bytes - start, stream_, own_leaves_.data() + start);
        leaves_ = own_leaves_.data();
        if (!structure_) structure_ = leaves_;
    }

    // The caller may then change the structure in `mirror`.
    [[gnu::cold]] void fetch_into(Bytes& mirror) {
        mirror.reserve(layout.bytes + 1);
        if (is_visible_) return void(std::memcpy(mirror.data(), device_, layout.bytes));
        own_structure_.reserve(layout.structure_bytes + 1);
        receive(device_, layout.bytes, stream_, mirror.data());
        std::memcpy(own_structure_.data(), mirror.data(), layout.structure_bytes);
        structure_ = own_structure_.data(), leaves_ = mirror.data();
    }

    size_t offset_of(const char* slot) const { return load<size_t>(slot) - size_t(device_); }
    bool has_leaves() const { return leaves_; }
    bool has(size_t offset) const { return leaves_ || offset < layout.structure_bytes; }
    const char* at(size_t offset) const {
        return (offset < layout.structure_bytes ? structure_ : leaves_) + offset;
    }

    void stream(size_t start, size_t stop, cuferry::Drain drain, void* sink) const {
        receive(device_ + start, stop - start, stream_, nullptr, drain, sink);
    }

    size_t length(const Link& link, const Scope& scope) const {
        return Lengths(Side::device, numbers, const_cast<DeviceData*>(this)).of(link, scope);
    }

    // What the link leads to. A null pointer keeps its count.
    Range follow(const Link& link, const char* slot, const Scope& scope) const {
        auto address = load<std::uintptr_t>(slot);
        Range range{address - std::uintptr_t(device_), 1, &link.target()};
        if (link.kind == Link::counted) range.count = length(link, scope);
        if (!link.is_pointer()) range.count = load<size_t>(slot + sizeof address);
        if (!address) {
            if (link.kind == Link::one || link.kind == Link::text) range.count = 0;
            if (range.count && !link.allows_null) {
                fail("is null on the device, but has the length %zu", range.count);
            }
            return {nowhere, range.count, range.type};
        }
        if (!range.count)
            return {range.offset <= layout.bytes ? range.offset : nowhere, 0, range.type};
        if (range.offset >= layout.bytes) {
            fail("is %#lx on the device, which lies outside this upload", address);
        }
        if (link.kind == Link::text) range.count = text_size(range.offset);
        if (link.kind == Link::one && range.type->identify) identify(range);
        require_elements(range);
        return range;
    }

private:
    static View numbers(void* context, const Link& link, const char* slot, const Scope& scope) {
        auto& self = *static_cast<const DeviceData*>(context);
        Range range = self.follow(link, slot, scope);
        if (range.offset == nowhere) return {};
        return {const_cast<char*>(self.at(range.offset)), range.count};
    }

    size_t room_after(size_t offset) const {
        return (offset < layout.structure_bytes ? layout.structure_bytes : layout.bytes) - offset;
    }

    size_t text_size(size_t offset) const {
        size_t size = strnlen(at(offset), room_after(offset));
        if (size == room_after(offset)) fail("is a string with no end on the device");
        return size + 1;
    }

    // By the pointer to its virtual table.
    [[gnu::noinline]] void identify(Range& range) const {
        const Type& base = *range.type;
        bool is_readable = range.offset + sizeof(void*) <= layout.structure_bytes;
        for (const TablePointer& table : layout.tables) {
            if (!is_readable || table.device != load<std::uintptr_t>(at(range.offset))) continue;
            bool fits = table.type == &base && !table.offset;
            for (const Type::Derived& each : base.derived) {
                fits |= &each.type() == table.type && each.base_offset == table.offset;
            }
            if (!fits || table.offset > range.offset) continue;
            range = {range.offset - table.offset, 1, table.type, table.offset};
            return;
        }
        fail("leads on the device to no object of a class that this upload holds");
    }

    void require_elements(const Range& range) const {
        const Type& type = *range.type;
        size_t room = room_after(range.offset), bytes;
        bool is_there = (range.offset & (type.alignment.device - 1)) == 0;
        if (!type.is_leaf()) {
            auto& regions = layout.regions;
            auto region = std::partition_point(regions.begin(), regions.end(), [&](auto& each) {
                return each.stop <= range.offset;
            });
            is_there = is_there && region != regions.end() && region->start <= range.offset &&
                       embeds(*region->type, range.offset - region->start, type, Side::device);
            if (is_there) room = region->stop - range.offset;
        }
        if (!is_there) refuse_place(type);
        if (__builtin_mul_overflow(range.count, type.size.device, &bytes) || bytes > room) {
            fail("has the length %zu on the device, where there is room for only %zu", range.count,
                 room / type.size.device);
        }
    }

    [[noreturn, gnu::cold]] static void refuse_place(const Type& type) {
        fail("leads on the device to where no `%s` starts", name_of(*type.id).c_str());
    }

    const char* device_;
    bool is_visible_;
    cudaStream_t stream_;
    const char *structure_ = nullptr, *leaves_ = nullptr;  // both indexed from the upload's start
    Bytes own_structure_, own_leaves_;
};

// The leaves that a download has still to write. If they are in the device's order, they go from
// the pipeline's lanes straight to their places.
class Deliveries {
public:
    struct Delivery {
        size_t offset, bytes;
        char* host;
    };
    struct Batch {
        size_t first, count = 0;
        bool is_ascending = true;
    };

    // Room for `count` in each of some batches, which threads may fill. Returns the first.
    size_t open(size_t batches, size_t count) {
        size_t first = all_.grow(batches * count);
        for (size_t i = 0; i < batches; i++) batches_.push_back({{first + i * count}});
        is_last_open_ = false;
        return batches_.size() - batches;
    }

    void clear(size_t batch) { batches_[batch].batch.count = 0; }

    // With no batch, only one thread may call it.
    void add(size_t batch, const Delivery& delivery) {
        if (batch == nowhere) {
            if (!is_last_open_ || batches_.back().batch.count == share_size) open(1, 0);
            all_.grow(1);
            is_last_open_ = true, batch = batches_.size() - 1;
        }
        Batch& own = batches_[batch].batch;
        Delivery* place = &all_[own.first + own.count];
        if (own.count++ && end_of(place[-1]) > delivery.offset) own.is_ascending = false;
        *place = delivery;
    }

    [[gnu::noinline]] void finish(DeviceData& data) {
        bool is_ascending = true;
        size_t kept = 0, end = 0;
        for (const Padded& each : batches_) {
            if (!each.batch.count) continue;
            is_ascending &= each.batch.is_ascending && end <= all_[each.batch.first].offset;
            end = end_of(last_of(each.batch));
            batches_[kept++] = each;
        }
        batches_.truncate(kept);
        if (!kept) return;
        if (is_ascending && !data.has_leaves()) {
            origin_ = all_[batches_[0].batch.first].offset;
            return data.stream(origin_, end, drain, this);
        }
        data.fetch_all();
        in_parallel(kept, [&](size_t index) {
            const Batch& batch = batches_[index].batch;
            for (const Delivery* each = &all_[batch.first]; each <= &last_of(batch); each++) {
                std::memcpy(each->host, data.at(each->offset), each->bytes);
            }
        });
    }

private:
    struct Padded {
        Batch batch;
        char gap[64] = {};  // so that threads count in cache lines of their own
    };

    static size_t end_of(const Delivery& each) { return each.offset + each.bytes; }
    const Delivery& last_of(const Batch& batch) const {
        return all_[batch.first + batch.count - 1];
    }

    static void drain(void* sink, std::int64_t from, std::int64_t to, const char* in) {
        constexpr int ahead = 8;
        const Deliveries& self = *static_cast<Deliveries*>(sink);
        size_t start = self.origin_ + from, stop = self.origin_ + to;
        auto batch = std::partition_point(
            self.batches_.begin(), self.batches_.end(),
            [&](auto& each) { return end_of(self.last_of(each.batch)) <= start; });
        for (; batch < self.batches_.end(); batch++) {
            const Delivery *first = &self.all_[batch->batch.first],
                           *last = first + batch->batch.count;
            first = std::partition_point(first, last, [&](auto& d) { return end_of(d) <= start; });
            for (const Delivery* each = first; each < last; each++) {
                if (each->offset >= stop) return;
                if (last - each > ahead) __builtin_prefetch(each[ahead].host, 1);
                size_t low = std::max(each->offset, start),
                       size = std::min(end_of(*each), stop) - low;
                char* out = each->host + (low - each->offset);
                if (size >= size_t(cuferry::kChunkBytes) / 2) {
                    cuferry::stream_bytes(out, in + (low - start), size);
                } else {
                    std::memcpy(out, in + (low - start), size);
                }
            }
        }
    }

    Table<Delivery> all_;
    Table<Padded> batches_;
    bool is_last_open_ = false;
    size_t origin_ = 0;
};

}  // namespace cf::internal
