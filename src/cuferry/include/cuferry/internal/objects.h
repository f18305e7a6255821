// Pairs objects by their identity, for pointers that may share them or that a kernel has changed.
#pragma once

#include "counterparts.h"
#include "pairing.h"

namespace cf::internal {

class KnownObjects : public Objects {
public:
    void pair(const Place& place, const Range& range) override {
        const Link& link = *place.trail.link;
        if (!link.is_pointer()) return pair_apart(place, range);
        if (range.offset == nowhere) return point(place, nullptr, nullptr);
        if (!link.is_owner()) {
            return void(
                (link.hold == Hold::shared ? shared_ : borrowed_).push_back({place, range}));
        }
        // A std::unique_ptr gets a new target if it has none of that class.
        char* host = own_target(place, range);
        if (!host) point(place, nullptr, nullptr);
        walk_.match(place, range, host ? host : create(place, range));
    }

    void match_once(const Place& place, const Range& range, char* host) override {
        if (lies_in(0, range, host) || lies_in(place.trail.parent, range, host)) return;
        if (range.count >= Covered::shortest) return match_gaps(place, range, host);
        size_t& known = seen_(range.type, host, range.offset);
        if (host && known >= range.count) return;
        known = range.count;
        walk_.add_run(place, range, host, 0);
    }

    void remember(const Place& place, const Range& range, char* host) override {
        counterparts_.add(range, {host, place.holder});
    }

    void resolve() override {
        // Owners first, so that other pointers find their targets known.
        for (size_t shared = 0, borrowed = 0;
             shared < shared_.size() || borrowed < borrowed_.size();) {
            Reference next = shared < shared_.size() ? shared_[shared++] : borrowed_[borrowed++];
            walk_.attempt(next.place.trail, [&] { find_target(next.place, next.range); });
            walk_.visit_runs();
        }
        for (size_t i = 0; i < shared_.size() + borrowed_.size(); i++) {
            const Reference& next = i < shared_.size() ? shared_[i] : borrowed_[i - shared_.size()];
            walk_.attempt(next.place.trail, [&] { settle(next.place, next.range); });
        }
    }

protected:
    CUFERRY_SELDOM explicit KnownObjects(Pairing& walk) : walk_(walk) {}
    CUFERRY_SELDOM ~KnownObjects() override {}

    // The elements of a container, once it has the device's size. False if they need no visit.
    virtual bool list(const Place& place, const Range& range, Table<char*>& elements) = 0;
    // A target for a std::unique_ptr, if one is to be made now.
    virtual char* create(const Place&, const Range&) { return nullptr; }
    // Gives the device's target a counterpart, if it has none yet.
    virtual void find_target(const Place& place, const Range& range) = 0;
    // Now that all is known, a pointer that the kernel changed is changed on the host too.
    virtual void settle(const Place& place, const Range& range) = 0;

    // The object that the host's pointer leads to, if it has the device's class.
    [[gnu::noinline]] char* own_target(const Place& place, const Range& range) const {
        const Link& link = *place.trail.link;
        char* pointer = place.slot ? pointer_at(link, place.slot) : nullptr;
        Object object = pointer ? whole_object(link.target(), pointer) : Object{};
        return object.type == range.type ? object.start : nullptr;
    }

    Pairing& walk_;
    Seen seen_;
    Counterparts counterparts_;

private:
    // A pointer whose target may belong to something else.
    struct Reference {
        Place place;
        Range range;
    };

    // Whether a run already takes these elements as those at `host`.
    [[gnu::noinline]] bool lies_in(size_t index, const Range& range, const char* host) const {
        if (index >= walk_.runs.size() || !host) return false;
        const Run& run = walk_.runs[index];
        if (!run.host || run.range.type != range.type || range.offset < run.range.offset) {
            return false;
        }
        Offsets size = range.type->size;
        size_t first = (range.offset - run.range.offset) / size.device;
        return first + range.count <= run.range.count && host == run.host + first * size.host;
    }

    CUFERRY_SELDOM void match_gaps(const Place& place, const Range& range, char* host) {
        Offsets size = range.type->size;
        size_t start = range.offset / size.device, origin = size_t(host) - start * size.host;
        for (const Keyed& gap : covered_.add(range.type, origin, range.offset % size.device,
                                             {start, start + range.count})) {
            size_t first = gap.key - start;
            walk_.add_run(place,
                          {range.offset + first * size.device, gap.item - gap.key, range.type},
                          host + first * size.host, first);
        }
    }

    CUFERRY_SELDOM void pair_apart(const Place& place, const Range& range) {
        Table<char*> elements;
        if (!list(place, range, elements)) return;
        if (place.trail.link->kind == Link::bits) return walk_.match(place, range, elements[0]);
        for (size_t i = 0; i < range.count; i++) {
            walk_.match(place, {range.offset + i * range.type->size.device, 1, range.type},
                        i < elements.size() ? elements[i] : nullptr, i);
        }
    }

    Table<Reference> shared_, borrowed_;
    Covered covered_;
};

}  // namespace cf::internal
