// The first walk of a download in place. It refuses what could not be written, and changes nothing.
#pragma once

#include "contents.h"
#include "objects.h"

namespace cf::internal {

// Host memory that a download will free or move, and so no pointer may lead into.
class Upheavals {
public:
    [[gnu::noinline]] void add(const char* start, size_t bytes) {
        if (!bytes || is_sealed_) return;
        Lock lock(mutex_);
        ranges_.push_back({size_t(start), size_t(start) + bytes});
    }

    // Objects that will be destroyed, with all that they own.
    CUFERRY_SELDOM void add_contents(const Type& type, char* start, size_t count) {
        Contents contents({&type, start, count});
        for (auto& each : contents.all) add(each.start, each.count * each.type->size.host);
    }

    // False if there are none. Each range's end becomes the farthest so far.
    CUFERRY_SELDOM bool seal() {
        sort_keys(ranges_);
        for (size_t i = 1; i < ranges_.size(); i++) {
            ranges_[i].item = std::max(ranges_[i].item, ranges_[i - 1].item);
        }
        return is_sealed_ = ranges_.size();
    }

    bool is_sealed() const { return is_sealed_; }

    void require_outside(const char* pointer) const {
        if (is_sealed_ && lies_among(ranges_, size_t(pointer))) {
            fail("leads into a container whose size the kernel changed. Use download()");
        }
    }

private:
    Table<Keyed> ranges_;
    Mutex mutex_;
    bool is_sealed_ = false;
};

class Checker final : public Pairing {
public:
    // If it finds upheavals, a second Checker tests the pointers against them.
    CUFERRY_SELDOM Checker(DeviceData& there, Upheavals& upheavals)
        : Pairing(there), upheavals_(upheavals) {
        checks = true;
        if (features.general) objects = features.general->checked_objects(*this);
    }
    CUFERRY_SELDOM ~Checker() {}

private:
    friend class CheckedObjects;

    [[gnu::noinline]] void require_writable(const char* host, const char* device, size_t size) {
        if (std::memcmp(host, device, size) && constants_.hold(host)) {
            fail("leads to a constant on the host, which differs from the device's");
        }
    }

    void take_values(const Run& run, size_t start, size_t stop) override {
        const Type& type = *run.range.type;
        for (; run.is_const && start < stop; start++) {
            for (const Type::Value& value : type.values) {
                Offsets at = type.size * start + value.offset;
                require_writable(run.host + at.host, data.at(run.range.offset) + at.device,
                                 value.size);
            }
        }
    }

    void take_leaf(const Leaf& leaf, bool is_const, size_t) override {
        if (is_const) require_writable(leaf.host, data.at(leaf.offset), leaf.bytes);
    }

    bool take_column(const Ragged& of, const char* device, char* host, size_t count,
                     size_t) override {
        const Link& link = *of.link;
        if (link.container && !features.pointers) return true;
        if (upheavals_.is_sealed()) return false;
        View buffer[Ragged::rows_at_once];
        Column there = of.on_device(device), here = of.on_host(host, count, buffer);
        Readable readable;
        size_t size = of.size;
        bool is_container = link.container, compares = link.is_const && !overlaps;
        for (; count; count--, there.next(), here.next()) {
            size_t room = here.count(), used = there.count();
            if (is_container) {
                if (room && room != used) return false;
            } else if (used > room || room >= Ragged::longest ||
                       (here.data() ? !readable.holds(here.data(), room * size) : room != 0) ||
                       (compares && used &&
                        std::memcmp(here.data(), data.at(data.offset_of(there.data())),
                                    used * size))) {
                return false;
            }
        }
        return true;
    }

    View resize(const Place&, const Range& range, View view) override {
        if (!features.pointers) return view;
        size_t size = range.type->size.host;
        upheavals_.add(view.data, view.count * size);
        if (range.count < view.count && !range.type->is_leaf()) {
            upheavals_.add_contents(*range.type, view.data + range.count * size,
                                    view.count - range.count);
        }
        return view;
    }

    void pair_array(const Place& place, const Range& range) override {
        const Link& link = *place.trail.link;
        View view{place.slot ? pointer_at(link, place.slot) : nullptr, 0};
        size_t zero = link.kind == Link::text;
        if (view.data && zero) view.count = texts_.length(view.data, nowhere) + 1;
        if (view.data && !zero) view = host_elements(nullptr, link, place.slot, *place.on_host);
        if (range.count > view.count && (view.data || range.offset != nowhere)) {
            fail(
                "has grown to %zu elements on the device, and the host has room for %zu. Use "
                "download(), which makes a fresh copy",
                range.count - zero, view.count - (view.count ? zero : 0));
        }
        if (view.count) upheavals_.require_outside(view.data);
        Pairing::pair_array(place, range);
    }

    // Runs that overlap on the host must overlap in the same way on the device.
    void finish() override {
        if (!overlaps && !matches) return;
        Table<Keyed> keys;
        sort_runs(keys);
        Run outer{};
        char *end = nullptr, *done = nullptr;
        for (const Keyed& key : keys) {
            Run run = run_at(key.item);
            if (run.host < end) {
                size_t at =
                    translate(*outer.range.type, run.host - outer.host, Side::host, run.range.type);
                if (at != nowhere && outer.range.offset + at != run.range.offset) {
                    fail_at(runs, (run.trail.link->is_pointer() ? run : outer).trail,
                            "is linked on the device in a way that the host's objects cannot "
                            "follow. Use download(), which makes a fresh copy");
                }
            }
            if (run.end() > end) outer = run, end = run.end();
            if (overlaps && features.needs_leaves) take_rest(run, done);
        }
    }

    Upheavals& upheavals_;
    Constants constants_;
    Texts texts_;
};

class CheckedObjects final : public KnownObjects {
public:
    explicit CheckedObjects(Checker& checker) : KnownObjects(checker), checker_(checker) {}

private:
    CUFERRY_SELDOM bool list(const Place& place, const Range& range,
                             Table<char*>& elements) override {
        const Link& link = *place.trail.link;
        if (link.kind == Link::bits) return false;
        if (place.slot) link.container->list(place.slot, elements);
        for (size_t i = range.count; i < elements.size(); i++) {
            checker_.resize(place, {range.offset, 0, range.type}, {elements[i], 1});
        }
        return true;
    }

    void point(const Place& place, char* target, Share) override {
        const Link& link = *place.trail.link;
        char* former = place.slot ? pointer_at(link, place.slot) : nullptr;
        if (former == target) return;
        if (place.is_const && checker_.constants_.hold(place.slot))
            fail("is a constant on the host, and differs");
        if (link.hold != Hold::unique || !former) return;
        Object whole = whole_object(link.target(), former);
        if (whole.type) checker_.upheavals_.add_contents(*whole.type, whole.start, 1);
    }

    void find_target(const Place& place, const Range& range) override {
        if (Counterparts::Found known; counterparts_.find(range, known)) return;
        char* host = own_target(place, range);
        if (host) checker_.upheavals_.require_outside(host);
        if (host || place.trail.link->hold == Hold::shared) walk_.match(place, range, host);
    }

    void settle(const Place& place, const Range& range) override {
        Counterparts::Found known;
        if (!counterparts_.find(range, known)) {
            fail(
                "leads on the device to an object that has no counterpart on the host. Use "
                "download(), which makes a fresh copy");
        }
        if (known.host) point(place, known.host + range.base_offset, nullptr);
    }

    Checker& checker_;
};

}  // namespace cf::internal
