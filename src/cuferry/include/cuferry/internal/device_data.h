// An upload's bytes as a download sees them. A kernel may have written anything, so each pointer
// and length is checked.
#pragma once

#include "runtime.h"

namespace cf::internal {

// Elements at an offset in the upload, which is `nowhere` for null.
struct Range {
    size_t offset = nowhere, count = 0;
    const Type* type = nullptr;
    size_t base_offset = 0;  // of the subobject that the pointer leads to
};

class DeviceData {
public:
    const Layout& layout;
    const Features features;

    CUFERRY_SELDOM DeviceData(const Layout& of, const Features& with, const char* device,
                              bool is_visible)
        : layout(of), features(with), device_(device), is_visible_(is_visible) {
        if (is_visible) structure_ = leaves_ = device;
    }

    [[gnu::cold]] void fetch_structure() {
        if (layout.bytes <= size_t(cuferry::kLongestLone)) return fetch_all();
        if (structure_) return;
        own_structure_.reserve(layout.structure_bytes + 1);
        receive(device_, layout.structure_bytes, own_structure_.data());
        structure_ = own_structure_.data();
    }

    [[gnu::cold]] void fetch_all() {
        if (leaves_) return;
        own_leaves_.reserve(layout.bytes + 1);
        size_t start = structure_ ? layout.structure_bytes : 0;
        receive(device_ + start, layout.bytes - start, own_leaves_.data() + start);
        leaves_ = own_leaves_.data();
        if (!structure_) structure_ = leaves_;
    }

    // The caller may then change the structure in `mirror`.
    [[gnu::cold]] void fetch_into(Bytes& mirror) {
        mirror.reserve(layout.bytes + 1);
        if (is_visible_) return void(std::memcpy(mirror.data(), device_, layout.bytes));
        own_structure_.reserve(layout.structure_bytes + 1);
        receive(device_, layout.bytes, mirror.data());
        std::memcpy(own_structure_.data(), mirror.data(), layout.structure_bytes);
        structure_ = own_structure_.data(), leaves_ = mirror.data();
    }

    const char* leaves() const { return leaves_; }  // null until they are fetched
    bool has(size_t offset) const { return leaves_ || offset < layout.structure_bytes; }
    const char* at(size_t offset) const {
        return (offset < layout.structure_bytes ? structure_ : leaves_) + offset;
    }

    void stream(size_t start, size_t stop, cuferry::Drain drain, void* sink) const {
        receive(device_ + start, stop - start, nullptr, drain, sink);
    }

    size_t length(const Link& link, const Scope& scope) const {
        return Lengths(Side::device, numbers, const_cast<DeviceData*>(this)).of(link, scope);
    }

    // What the link leads to. A null pointer keeps its count.
    [[gnu::noinline]] Range follow(const Link& link, const char* slot, const Scope& scope) const {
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
        if (link.kind == Link::text || (link.kind == Link::one && range.type->identify)) {
            (this->*features.general->measure_target)(link, range);
        }
        require_elements(range);
        return range;
    }

    // The same test for one link of some rows. False if one is bad or unusual, which `follow` can
    // tell apart.
    [[gnu::noinline]] bool leads_to_leaves(const Ragged& of, const char* rows, size_t count) const {
        size_t first = size_t(device_) + layout.structure_bytes, size = of.size;
        size_t room = layout.bytes - layout.structure_bytes, offsets = 0, counts = 0;
        for (Column row = of.on_device(rows); count; count--, row.next()) {
            size_t offset = size_t(row.data()) - first, elements = row.count();
            if (!elements) continue;
            if (offset > room || elements * size > room - offset) return false;
            offsets |= offset, counts |= elements;
        }
        return counts < Ragged::longest && !(offsets & (of.alignment - 1));
    }

    size_t address() const { return size_t(device_); }
    size_t offset_of(const char* pointer) const { return size_t(pointer) - address(); }

private:
    friend const General* general_steps();

    static View numbers(void* context, const Link& link, const char* slot, const Scope& scope) {
        auto& self = *static_cast<const DeviceData*>(context);
        Range range = self.follow(link, slot, scope);
        if (range.offset == nowhere) return {};
        return {const_cast<char*>(self.at(range.offset)), range.count};
    }

    size_t room_after(size_t offset) const {
        return (offset < layout.structure_bytes ? layout.structure_bytes : layout.bytes) - offset;
    }

    // The length of a C string, or the class of an object.
    void measure_target(const Link& link, Range& range) const {
        if (link.kind != Link::text) return identify(range);
        size_t room = room_after(range.offset);
        range.count = texts_.length(at(range.offset), room) + 1;
        if (range.count > room) fail("is a string with no end on the device");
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
            auto region = partition_point(regions.begin(), regions.end(),
                                          [&](auto& each) { return each.stop <= range.offset; });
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
        fail("leads on the device to where no `%s` starts", Name(*type.id).text);
    }

    const char* device_;
    bool is_visible_;
    const char *structure_ = nullptr, *leaves_ = nullptr;  // both indexed from the upload's start
    Bytes own_structure_, own_leaves_;
    mutable Texts texts_;
};

}  // namespace cf::internal
