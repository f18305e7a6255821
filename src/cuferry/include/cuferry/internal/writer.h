// The walk of a download that writes to the host. In place, a Checker has been first.
#pragma once

#include "made.h"
#include "objects.h"

namespace cf::internal {

class Writer final : public Pairing {
public:
    CUFERRY_SELDOM explicit Writer(DeviceData& there) : Pairing(there) {}
    CUFERRY_SELDOM ~Writer() {}

    // An object that a constructor made has them already, and may be a constant.
    [[gnu::noinline]] void set_tables(const Type& type, char* object, bool only_if_missing) const {
        for (const Type::Class& each : type.classes) {
            for (const TablePointer& table : data.layout.tables) {
                char* word = object + each.offset.host + table.offset;
                if (table.type != each.type || (only_if_missing && load<char*>(word))) continue;
                store(word, table.host);
            }
        }
    }

private:
    // What may be a constant is written only if it differs.
    [[gnu::noinline]] void write(char* host, const char* device, size_t size, bool is_const) const {
        if (!is_const || std::memcmp(host, device, size)) std::memcpy(host, device, size);
    }

    void take_values(const Run& run, size_t start, size_t stop) override {
        const Type& type = *run.range.type;
        const Offsets stride = type.size;
        char* host = run.host + start * stride.host;
        for (size_t k = 0; k < type.values.size() && !is_mirrored(run.range, run.host); k++) {
            const Type::Value& value = type.values[k];
            const char* from =
                data.at(run.range.offset) + start * stride.device + value.offset.device;
            char* to = host + value.offset.host;
            size_t plain = run.is_const ? 0 : value.size;
            for (size_t left = stop - start; left;
                 left--, to += stride.host, from += stride.device) {
                if (plain == 4) {
                    store(to, load<std::uint32_t>(from));
                } else if (plain == 8) {
                    store(to, load<std::uint64_t>(from));
                } else {
                    write(to, from, value.size, run.is_const);
                }
            }
        }
        if (!type.classes.empty()) set_tables(type, host, !is_fresh);  // which come one at a time
    }

    void take_leaf(const Leaf& leaf, bool is_const, size_t batch) override {
        bool waits = overlaps || !data.has(leaf.offset);  // for threads, or for the bytes
        if (is_const || !waits || leaf.offset < data.layout.structure_bytes) {
            return write(leaf.host, data.at(leaf.offset), leaf.bytes, is_const);
        }
        deliveries_.add(batch == nowhere ? deliveries_.next_batch() : batch, leaf);
    }

    bool take_column(const Ragged& of, const char* device, char* host, size_t count,
                     size_t batch) override {
        const Link& link = *of.link;
        Column there = of.on_device(device);
        char* slot = host + link.offset.host;
        if (mirror && !link.container) {
            for (; count; count--, there.next(), slot += of.stride.host) {
                size_t offset = data.offset_of(there.data());
                store(slot, offset <= data.layout.bytes ? mirror + offset : nullptr);
            }
            return true;
        }
        View buffer[Ragged::rows_at_once];
        Column here = of.on_host(host, count, buffer), wanted = there;
        for (size_t i = 0; link.container && i < count; i++, wanted.next()) {
            if (buffer[i].count == wanted.count()) continue;
            buffer[i] =
                resize(*link.container, slot + i * of.stride.host, wanted.count(), link.target());
        }
        if (overlaps) return true;
        const char* leaves = data.leaves();
        size_t size = of.size, origin = data.address();
        bool is_const = link.is_const;
        bool is_uncached = leaves && data.layout.exceeds_cache();
        for (size_t i = 0; i < count; i++, there.next(), here.next()) {
            if (is_uncached) here.prefetch(i, count, size);
            size_t offset = size_t(there.data()) - origin, bytes = there.count() * size;
            if (!bytes) continue;
            if (!leaves) {
                deliveries_.add(batch, {offset, bytes, here.data()});
            } else if (is_const) {
                write(here.data(), leaves + offset, bytes, true);
            } else {
                std::memcpy(here.data(), leaves + offset, bytes);
            }
        }
        return true;
    }

    View resize(const Place& place, const Range& range, View) override {
        return resize(*place.trail.link->container, place.slot, range.count, *range.type);
    }

    void finish() override {
        Table<Keyed> keys;
        if (overlaps) sort_runs(keys);
        char* done = nullptr;
        for (const Keyed& key : keys) take_rest(run_at(key.item), done);
        deliveries_.finish(data);
    }

    [[gnu::noinline]] static View resize(const Container& container, char* slot, size_t count,
                                         const Type& type) {
        container.resize(slot, count, type);
        return container.view(slot);
    }
};

class WrittenObjects : public KnownObjects {
public:
    CUFERRY_SELDOM explicit WrittenObjects(Writer& writer)
        : KnownObjects(writer), writer_(writer) {}
    CUFERRY_SELDOM ~WrittenObjects() override {}

protected:
    // An object that a pointer leads to. Smart pointers into all that it owns get its share.
    struct Holder {
        Share share;
        Made* made;      // in a fresh copy
        bool is_shared;  // a std::shared_ptr there owns it
        bool is_kept;    // the host_copy has a share
    };

    CUFERRY_SELDOM bool list(const Place& place, const Range& range,
                             Table<char*>& elements) override {
        const Container& container = *place.trail.link->container;
        if (seen_(&container, place.slot)++) return false;  // it is open already
        container.open(place.slot, range.count, *range.type, elements, opened_);
        return true;
    }

    [[gnu::noinline]] void point(const Place& place, char* target, Share share) override {
        const Link& link = *place.trail.link;
        if (pointer_at(link, place.slot) == target) return;
        if (link.container) return link.container->point(place.slot, target, share, kept_);
        store(place.slot, target);
    }

    char* create(const Place& place, const Range& range) override {
        char* object = new_blank(*range.type);
        writer_.set_tables(*range.type, object, false);
        point(place, object + range.base_offset, nullptr);
        return object;
    }

    void find_target(const Place& place, const Range& range) override {
        const Link& link = *place.trail.link;
        Counterparts::Found known;
        char* host = own_target(place, range);
        bool is_known = counterparts_.find(range, known), is_shared = link.hold == Hold::shared;
        Share share = nullptr;
        if (is_shared && host && (!is_known || host == known.host)) {
            size_t& own = seen_(this, nullptr, range.offset);
            if (!own) own = size_t(link.container->share(place.slot, kept_));
            share = Share(own);
        }
        if (is_known || !(host || is_shared)) return;
        if (!host) {
            Made& made = Made::create(*range.type, 1, kept_);
            writer_.set_tables(*range.type, host = made.at(0), false);
            share = link.container->adopt(made.hold(), host + range.base_offset, kept_);
        }
        hold(place, range, host, {share, nullptr, false, false});
    }

    void settle(const Place& place, const Range& range) override {
        Counterparts::Found known{};
        counterparts_.find(range, known);
        Share share = Share(seen_.get(this, nullptr, range.offset));
        if (known.host)
            point(place, known.host + range.base_offset,
                  share ? share : holders_[known.holder].share);
    }

    [[gnu::noinline]] void hold(Place place, const Range& range, char* host, const Holder& holder) {
        place.holder = holders_.size();
        holders_.push_back(holder);
        walk_.match(place, range, host);
    }

    Writer& writer_;
    Table<Holder> holders_{1};  // the root is the first
    Keeper kept_;               // shares, and former targets, since the walk may be within them
    Keeper opened_;             // containers, which close before those go
};

}  // namespace cf::internal
