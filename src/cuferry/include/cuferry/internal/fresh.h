// The walk of `download()`, which makes what pointers lead to. It needs no Checker, since its
// result is thrown away if it fails.
//
// Objects that are the same on both sides, and that no owner holds, lie in one mirror of the
// upload. There they overlap as they did on the device.
#pragma once

#include "contents.h"
#include "writer.h"

namespace cf::internal {

class FreshObjects final : public WrittenObjects {
public:
    // Returns the elements, which last until `owner` is released.
    CUFERRY_SELDOM static char* copy(DeviceData& data, const Link& root, Held& owner) {
        const Features& features = data.features;
        Writer writer(data);
        writer.is_fresh = true, writer.overlaps = false;
        writer.matches = features.pointers && features.containers;
        writer.matches_leaves =
            writer.matches && (features.single_leaves || features.counted_leaves);
        auto* objects = new FreshObjects(writer);
        writer.objects = objects;
        return objects->copy(root, owner);
    }

private:
    using WrittenObjects::WrittenObjects;
    CUFERRY_SELDOM ~FreshObjects() override { delete result_; }

    CUFERRY_SELDOM char* copy(const Link& root, Held& owner) {
        const Type& type = root.target();
        if (type.is_same || walk_.features.borrowing_pointers) {
            whole_ = &Made::create(type, 0, kept_);
            walk_.data.fetch_into(whole_->memory);
            walk_.mirror = whole_->memory.data();
        } else {
            walk_.features.needs_leaves ? walk_.data.fetch_all() : walk_.data.fetch_structure();
        }
        result_ = new Result;
        char* elements =
            make({walk_.data.layout.root, walk_.data.layout.count, &type}, holders_[0]);
        result_->root = holders_[0].made;
        walk_.read(root, nullptr, elements);
        for (const Holder& holder : holders_) {
            if (holder.is_shared && &holder != &holders_[0]) continue;
            Held& held = result_->kept.add(Made::release);
            held = holder.made->hold();
        }
        owner = {result_, Result::release};
        result_ = nullptr;
        return elements;
    }

    // What a host_copy owns: all but what belongs to the std::shared_ptrs in it.
    struct Result {
        Made* root = nullptr;
        Share share = nullptr;  // of the root, if a smart pointer leads into it
        Keeper kept;

        CUFERRY_SELDOM static void release(void* object) {
            Result* result = static_cast<Result*>(object);
            try {
                if (result->share) Contents::drop_share(*result->root, result->share);
            } catch (const std::bad_alloc&) {  // a destructor calls this, so the circle stays
            }
            delete result;
        }
    };

    [[gnu::noinline]] char* make(const Range& range, Holder& holder) {
        bool is_mirror = walk_.mirror && range.type->is_same;
        Made& made = Made::create(*range.type, is_mirror ? 0 : range.count, kept_);
        if (whole_) made.mirror = static_cast<Made*>(whole_->hold().object);
        bool has_pointers = walk_.features.pointers || walk_.features.addresses;
        if (has_pointers && !range.type->is_same) made.disarm = Contents::disarm;
        holder = {nullptr, &made, false, false};
        return is_mirror ? walk_.mirror + range.offset : made.at(0);
    }

    void pair(const Place& place, const Range& range) override {
        const Link& link = *place.trail.link;
        if (!link.is_pointer() || range.offset == nowhere) return KnownObjects::pair(place, range);
        if (link.is_owner() && link.kind == Link::counted) {
            link.container->resize(place.slot, range.count, *range.type);
            return walk_.match(place, range, pointer_at(link, place.slot));
        }
        if (walk_.matches) return KnownObjects::pair(place, range);
        point(place, walk_.mirror + range.offset + range.base_offset, nullptr);
        walk_.match(place, range, walk_.mirror + range.offset);
    }

    // Counted pointers into one array of twins get one array again.
    Range array_around(const Range& range) const {
        const Table<Layout::Region>& arrays = walk_.data.layout.arrays;
        auto* array = partition_point(arrays.begin(), arrays.end(),
                                      [&](auto& each) { return each.stop <= range.offset; });
        size_t size = range.type->size.device;
        bool holds = array != arrays.end() && array->type == range.type &&
                     array->start <= range.offset &&
                     range.offset + range.count * size <= array->stop;
        return holds ? Range{array->start, (array->stop - array->start) / size, range.type} : range;
    }

    void find_target(const Place& place, const Range& wanted) override {
        const Link& link = *place.trail.link;
        if (Counterparts::Found known; !wanted.count || counterparts_.find(wanted, known)) return;
        bool is_smart = link.hold >= Hold::shared;
        if (!is_smart && wanted.type->is_same)
            return walk_.match(place, wanted, walk_.mirror + wanted.offset);
        bool widens = link.kind == Link::counted && !wanted.type->inherits_scope;
        Range range = widens ? array_around(wanted) : wanted;
        Holder holder;
        char* host = make(range, holder);
        if (is_smart) {
            holder.share =
                link.container->adopt(holder.made->hold(), host + range.base_offset, kept_);
        }
        if (walk_.is_mirrored(range, host)) counterparts_.add(range, {host, holders_.size()});
        hold(place, range, host, holder);
    }

    void settle(const Place& place, const Range& range) override {
        const Link& link = *place.trail.link;
        Counterparts::Found known{};
        if (!counterparts_.find(range, known)) {
            known = {walk_.mirror + range.offset, holders_.size()};
            if (link.hold >= Hold::shared) make(range, holders_.push_back({}));  // of no elements
        }
        char* target = known.host + range.base_offset;
        if (link.hold < Hold::shared) return point(place, target, nullptr);
        Holder& holder = holders_[known.holder];
        if (!holder.share) {
            Made& made = *holder.made;
            bool is_whole = known.host == made.at(0) && range.type == &made.type;
            holder.share = link.container->adopt(made.hold(), is_whole ? target : nullptr, kept_);
        }
        point(place, target, holder.share);
        // Shared pointers are settled before weak ones, whose targets must not expire at once.
        holder.is_shared |= link.hold == Hold::shared;
        if (holder.is_kept || (holder.is_shared && known.holder)) return;
        Share share = link.container->share(place.slot, result_->kept);
        if (!known.holder) result_->share = share;
        holder.is_kept = true;
    }

    Made* whole_ = nullptr;  // the mirror's memory
    Result* result_ = nullptr;
};

}  // namespace cf::internal
