// Walks the device's data and the host's side by side, with a work list in place of recursion.
//
// A download in place walks once to check and once to write. A fresh copy needs only the second,
// since it is thrown away if that fails.
#pragma once

#include "counterparts.h"
#include "fresh.h"

namespace cf::internal {

class Reader {
public:
    using Range = DeviceData::Range;

    // With `upheavals` it only checks. With `fresh` it makes what pointers lead to.
    Reader(DeviceData& data, const Features& features, Upheavals* upheavals, Fresh* fresh)
        : data_(data),
          upheavals_(upheavals),
          fresh_(fresh),
          writes_(!upheavals),
          matches_(fresh ? features.pointers && features.containers : features.single_pointers),
          overlaps_(!fresh && data.layout.shares),
          budget_(64 * data.layout.structure_bytes + (1 << 20)) {}
    Reader(const Reader&) = delete;
    [[gnu::cold]] ~Reader() {
        while (!unfinished_.empty()) unfinished_.pop_back();  // inner containers first
    }

    // `slot` holds the host's container, or with none `host` is the elements.
    [[gnu::cold, gnu::noinline]] void read(const Link& root, char* slot, char* host) {
        Range range{data_.layout.root, data_.layout.count, &root.target()};
        Place place{{nowhere, 0, &root}, slot};
        attempt(place, [&] { slot ? fill_container(place, range) : match(place, range, host); });
        for (size_t shared = 0, borrowed = 0;;) {
            while (visited_ < runs_.size()) visit(visited_++);
            // Owners first, so that other pointers find their targets known.
            bool is_shared = shared < shared_.size();
            if (!is_shared && borrowed == borrowed_.size()) break;
            Reference next = is_shared ? shared_[shared++] : borrowed_[borrowed++];
            attempt(next.place, [&] { find_target(next); });
        }
        for (auto* references : {&shared_, &borrowed_}) {
            for (const Reference& each : *references) attempt(each.place, [&] { settle(each); });
        }
        if (overlaps_ || (matches_ && !writes_)) {
            Table<Keyed> keys;
            for (size_t i = 0; i < runs_.size(); i++) {
                if (runs_[i].host) keys.push_back({size_t(runs_[i].host), i});
            }
            sort_keys(keys);
            if (!writes_) require_one_to_one(keys);
            if (overlaps_) take_leaves_once(keys);
        }
        deliveries_.finish(data_);
    }

private:
    // A link in one element. The host's slot is null if a container has yet to make the element.
    struct Place {
        Trail trail;
        char* slot;
        const Scope *on_device = nullptr, *on_host = nullptr;
        size_t scopes = 0;       // the same two, if they are kept
        size_t batch = nowhere;  // of deliveries
        bool is_const = false;   // the element
    };
    struct Run {
        Range range;
        char* host;
        Trail trail;
        size_t scopes;
        bool is_const;
    };
    // A pointer whose target may belong to something else.
    struct Reference {
        Place place;
        Range range;
    };

    template <class Action>
    void attempt(const Place& place, Action action) {
        try {
            action();
        } catch (const error& cause) {
            fail_at(runs_, place.trail, cause.what());
        }
    }

    bool is_mirrored(const Range& range, const char* host) const {
        return fresh_ && fresh_->mirror.data() && host == fresh_->mirror.data() + range.offset;
    }

    // What may be a constant is written only if it differs.
    void write(char* host, const char* device, size_t size, bool is_const) const {
        if (is_const && !fresh_) {
            if (std::memcmp(host, device, size) == 0) return;
            if (!writes_ && constants_.hold(host)) {
                fail("leads to a constant on the host, which differs from the device's");
            }
        }
        if (writes_) std::memcpy(host, device, size);
    }

    // Takes the device's elements as those at `host`.
    void match(const Place& place, const Range& range, char* host, size_t first = 0) {
        if (!range.count) return;
        const Link& link = *place.trail.link;
        bool is_mirror = is_mirrored(range, host), is_leaf = range.type->is_leaf();
        bool is_const = link.is_const || link.kind == Link::text ||
                        (link.kind == Link::optional && place.is_const);
        if (!is_leaf && link.is_pointer()) {
            if (lies_in(0, range, host) || lies_in(place.trail.parent, range, host)) return;
            size_t& known = seen_(range.type, host, range.offset);
            if (host && known >= range.count) return;
            known = range.count;
        }
        if (!is_leaf && (!host || !link.is_pointer() || link.hold == Hold::unique)) {
            size_t bytes = range.count * range.type->size.device;
            if (__builtin_sub_overflow(budget_, bytes, &budget_)) {
                fail("holds itself on the device, which its type on the host cannot");
            }
        }
        if (matches_ && !is_mirror) counterparts_.add(range, host);
        if (!is_leaf || overlaps_ || (matches_ && !writes_)) {
            Trail trail = place.trail;
            trail.first = first;
            runs_.push_back({range, host, trail, place.scopes, is_const});
        }
        if (!is_leaf || !host || is_mirror || overlaps_) return;
        take_leaf({range.offset, range.count * range.type->size.host, host}, is_const, place.batch);
    }

    // Whether a run already takes these elements as those at `host`.
    bool lies_in(size_t index, const Range& range, const char* host) const {
        if (index >= runs_.size() || !host) return false;
        const Run& run = runs_[index];
        if (!run.host || run.range.type != range.type || range.offset < run.range.offset) {
            return false;
        }
        Offsets size = range.type->size;
        size_t first = (range.offset - run.range.offset) / size.device;
        return first + range.count <= run.range.count && host == run.host + first * size.host;
    }

    void take_leaf(const Deliveries::Delivery& leaf, bool is_const, size_t batch) {
        if (!writes_ && !is_const) return;
        if (!is_const && (batch != nowhere || !data_.has(leaf.offset)) &&
            leaf.offset >= data_.layout.structure_bytes) {
            return deliveries_.add(batch, leaf);
        }
        write(leaf.host, data_.at(leaf.offset), leaf.bytes, is_const);
    }

    // So that a table costs its size, however many pointers share it. `keys` are the runs, in the
    // host's order.
    [[gnu::cold, gnu::noinline]] void take_leaves_once(const Table<Keyed>& keys) {
        char* done = nullptr;
        for (const Keyed& key : keys) {
            const Run& run = runs_[key.item];
            if (!run.range.type->is_leaf() || end_of(run) <= done) continue;
            char* start = std::max(run.host, done);
            done = end_of(run);
            attempt({run.trail, nullptr}, [&] {
                take_leaf({run.range.offset + (start - run.host), size_t(done - start), start},
                          run.is_const, nowhere);
            });
        }
    }

    static char* end_of(const Run& run) {
        return run.host + run.range.count * run.range.type->size.host;
    }

    void visit(size_t index) {
        const Run run = runs_[index];
        const Type& type = *run.range.type;
        if (type.is_leaf()) return;
        bool is_shareable = run.range.count >= fewest_in_batch && !matches_ && !overlaps_;
        bool is_plain =
            run.host && !run.is_const && !fresh_ && !(upheavals_ && upheavals_->is_sealed());
        for (const Link& link : type.links) {
            is_plain &= !link.is_const;
            is_shareable &= link.target().is_leaf() && link.hold == Hold::raw &&
                            (link.kind <= Link::sequence || link.kind == Link::optional);
        }
        if (!is_shareable) return visit(index, run, 0, run.range.count, nowhere);
        size_t shares = shares_of(run.range.count);
        size_t batch = deliveries_.open(
            shares, writes_ * std::min(share_size, run.range.count) * type.links.size());
        Ragged ragged[Ragged::most_links];
        bool is_ragged = is_plain && Ragged::describe(type, ragged);
        in_parallel(shares, [&](size_t share) {
            size_t stop = std::min((share + 1) * share_size, run.range.count);
            if (is_ragged && visit_ragged(run, ragged, share * share_size, stop, batch + share))
                return;
            visit(index, run, share * share_size, stop, batch + share);
        });
    }

    // False if it meets anything unusual. What it has written by then will be written again.
    bool visit_ragged(const Run& run, const Ragged* links, size_t start, size_t stop,
                      size_t batch) {
        const Type& type = *run.range.type;
        size_t size = type.size.host, first = data_.layout.structure_bytes,
               last = data_.layout.bytes;
        const char* device = data_.at(run.range.offset) + start * size;
        for (char* host = run.host + start * size; start < stop;
             start++, host += size, device += size) {
            for (const Ragged* link = links; link < links + type.links.size(); link++) {
                size_t bytes = link->bytes_in(device), room = link->bytes_in(host);
                size_t offset = data_.offset_of(device + link->pointer);
                char* target = load<char*>(host + link->pointer);
                bool is_inside = offset >= first && offset <= last && bytes <= last - offset &&
                                 !(offset & (link->alignment - 1));
                if (bytes > room || room >= Ragged::longest || (room && !target) ||
                    (bytes && !is_inside)) {
                    return deliveries_.clear(batch), false;
                }
                if (bytes && writes_) deliveries_.add(batch, {offset, bytes, target});
            }
            for (size_t k = 0; writes_ && k < type.values.size(); k++) {
                size_t at = type.values[k].offset.host;
                copy_short(host + at, device + at, type.values[k].size);
            }
        }
        return true;
    }

    static void copy_short(char* to, const char* from, size_t size) {
        if (size == 4) return store(to, load<std::uint32_t>(from));
        if (size == 8) return store(to, load<std::uint64_t>(from));
        std::memcpy(to, from, size);
    }

    void visit(size_t index, const Run& run, size_t start, size_t stop, size_t batch) {
        const Type& type = *run.range.type;
        bool copies = run.host && (writes_ || run.is_const) && !is_mirrored(run.range, run.host);
        Scope on_device, on_host;
        Place place{run.trail, nullptr, &on_device, &on_host, 0, batch, run.is_const};
        attempt(place, [&] {
            for (size_t i = start; i < stop; i++) {
                size_t offset = run.range.offset + i * type.size.device;
                const char* device = data_.at(offset);
                char* host = run.host ? run.host + i * type.size.host : nullptr;
                if (!writes_) place.trail = run.trail;
                for (size_t k = 0; copies && k < type.values.size(); k++) {
                    auto& value = type.values[k];
                    write(host + value.offset.host, device + value.offset.device, value.size,
                          run.is_const);
                }
                if (writes_ && !type.classes.empty()) set_tables(type, host, !fresh_);
                for (const Link& link : type.links) {
                    place.trail = {index, i, &link};
                    place.slot = host ? host + link.offset.host : nullptr;
                    bool inherits = link.target().inherits_scope;
                    if (link.length || inherits) {
                        size_t position = run.trail.index(i);
                        on_device =
                            scope_of(link, device, Side::device, scopes_[run.scopes], position);
                    }
                    if ((link.length || inherits) && !writes_ && host) {
                        on_host = scope_of(link, host, Side::host, scopes_[run.scopes + 1],
                                           run.trail.index(i));
                    }
                    place.scopes = inherits ? scopes_.size() : 0;
                    if (inherits) scopes_.push_back(on_device), scopes_.push_back(on_host);
                    follow(place, offset + link.offset.device);
                }
            }
        });
    }

    // An object that a constructor made has them already, and may be a constant.
    [[gnu::noinline]] void set_tables(const Type& type, char* object, bool only_if_missing) const {
        for (const Type::Class& each : type.classes) {
            for (const TablePointer& table : data_.layout.tables) {
                char* word = object + each.offset.host + table.offset;
                if (table.type != each.type || (only_if_missing && load<char*>(word))) continue;
                store(word, table.host);
            }
        }
    }

    void follow(const Place& place, size_t offset) {
        const Link& link = *place.trail.link;
        if (link.kind == Link::opaque || link.kind == Link::address) return;
        if (link.kind == Link::optional) {
            bool is_present = *data_.at(offset + link.target().size.device);
            return fill_container(place, {offset, is_present, &link.target()});
        }
        Range range = data_.follow(link, data_.at(offset), *place.on_device);
        if (!link.is_pointer()) return fill_container(place, range);
        bool is_owner = Fresh::owns(link);
        if (is_owner && (fresh_ || link.kind == Link::one)) return fill_owner(place, range);
        if (!fresh_ && link.kind != Link::one) return fill_array(place, range);
        if (range.offset == nowhere) return point(place, nullptr);
        if (matches_) {
            (link.hold == Hold::shared ? shared_ : borrowed_).push_back({place, range});
            return;
        }
        char* host = fresh_ ? fresh_->mirror.data() + range.offset : own_target(place, range);
        if (!host) refuse_link();
        point(place, host + range.base_offset);
        match(place, range, host);
    }

    // A counted pointer or a C string, which stays as it is.
    void fill_array(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        View view{place.slot ? pointer_at(link, place.slot) : nullptr};
        if (!writes_) {
            if (view.data && link.kind == Link::text) view.count = std::strlen(view.data) + 1;
            if (view.data && link.kind == Link::counted) {
                view = host_elements(nullptr, link, place.slot, *place.on_host);
            }
            if (range.count > view.count && (view.data || range.offset != nowhere)) {
                size_t zero = link.kind == Link::text;
                fail(
                    "has grown to %zu elements on the device, and the host has room for %zu. Use "
                    "download(), which makes a fresh copy",
                    range.count - zero, view.count - (view.count ? zero : 0));
            }
            if (view.count) upheavals_->require_outside(view.data);
        }
        if (range.offset != nowhere) return match(place, range, view.data);
        if (link.kind == Link::text && link.hold == Hold::raw) point(place, nullptr);
    }

    [[gnu::noinline]] void fill_container(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        const Container& container = *link.container;
        View view = place.slot ? container.view(place.slot) : View{};
        if (range.count > view.count && !container.can_grow) {
            fail("needs %zu elements, but its type cannot be moved, so it cannot grow",
                 range.count);
        }
        if (link.kind == Link::scattered || link.kind == Link::bits)
            return fill_apart(place, range);
        if (view.count != range.count && writes_) {
            container.resize(place.slot, range.count, *range.type);
            view = container.view(place.slot);
        } else if (view.count != range.count) {
            upheavals_->add(view.data, view.count * range.type->size.host);
        }
        size_t kept = std::min(view.count, range.count);
        match(place, {range.offset, kept, range.type}, view.data);
        if (kept == range.count) return;
        size_t rest = range.offset + kept * range.type->size.device;
        match(place, {rest, range.count - kept, range.type}, nullptr, kept);
    }

    [[gnu::cold, gnu::noinline]] void fill_apart(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        const Type& type = *range.type;
        Table<char*> elements;
        if (writes_) {
            if (seen_(link.container, place.slot)++) return;  // it is open already
            unfinished_.push_back({});
            unfinished_.back() = link.container->open(place.slot, range.count, type, elements);
        } else if (place.slot && link.kind == Link::scattered) {
            link.container->list(place.slot, elements);
        }
        if (link.kind == Link::bits) return writes_ ? match(place, range, elements[0]) : void();
        for (size_t i = range.count; i < elements.size(); i++) {
            upheavals_->add(elements[i], type.size.host);
        }
        while (elements.size() < range.count) elements.push_back(nullptr);
        for (size_t i = 0; i < range.count; i++) {
            match(place, {range.offset + i * type.size.device, 1, &type}, elements[i], i);
        }
    }

    // A std::unique_ptr, which gets a new target if it has none of that class.
    [[gnu::cold, gnu::noinline]] void fill_owner(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        if (range.offset == nowhere) return point(place, nullptr);
        if (link.kind == Link::counted) {
            link.container->resize(place.slot, range.count, *range.type);
            return match(place, range, pointer_at(link, place.slot));
        }
        char* host = own_target(place, range);
        if (!host) point(place, nullptr);
        if (!host && writes_) point(place, (host = create(*range.type)) + range.base_offset);
        match(place, range, host);
    }

    char* own_target(const Place& place, const Range& range) const {
        const Link& link = *place.trail.link;
        char* pointer = place.slot ? pointer_at(link, place.slot) : nullptr;
        Object object = pointer ? whole_object(link.target(), pointer) : Object{};
        return object.type == range.type ? object.start : nullptr;
    }

    [[gnu::cold, gnu::noinline]] char* create(const Type& type) const {
        char* object = new_blank(type);
        set_tables(type, object, false);
        return object;
    }

    [[gnu::noinline]] void point(const Place& place, char* target, const Owner& owner = {}) {
        const Link& link = *place.trail.link;
        char* former = place.slot ? pointer_at(link, place.slot) : nullptr;
        if (former == target) return;
        if (!writes_) {
            if (place.is_const && constants_.hold(place.slot))
                fail("is a constant on the host, and differs");
            if (link.hold == Hold::unique) upheavals_->add(former, link.target().size.host);
        } else if (link.container) {
            point_smart(place, target, owner);
        } else {
            store(place.slot, target);
        }
    }

    // The former target lives until the end, since the walk may be within it.
    [[gnu::cold, gnu::noinline]] void point_smart(const Place& place, char* target,
                                                  const Owner& owner) {
        const Owner& kept = fresh_ && target ? fresh_->token : owner;
        if (Owner former = place.trail.link->container->point(place.slot, target, kept);
            former.use_count()) {
            replaced_.push_back(std::move(former));
        }
    }

    // Gives the device's target a counterpart, if it has none yet.
    [[gnu::cold, gnu::noinline]] void find_target(const Reference& reference) {
        auto& [place, range] = reference;
        const Link& link = *place.trail.link;
        char *known = nullptr, *host = fresh_ ? nullptr : own_target(place, range);
        bool is_known = counterparts_.find(range, known), is_shared = link.hold == Hold::shared;
        if (writes_ && is_shared && host && (!is_known || host == known)) {
            owner_of(range) = link.container->share(place.slot);
        }
        if (is_known) return;
        if (fresh_) {
            bool is_same = range.type->is_same;
            host = is_same ? fresh_->mirror.data() + range.offset
                           : fresh_->make(*range.type, range.count);
        } else if (!host && !is_shared) {
            return;
        } else if (!host && writes_) {
            owner_of(range) = Owner(host = create(*range.type), [type = range.type](char* object) {
                delete_blank(*type, object);
            });
        } else if (host && !writes_) {
            upheavals_->require_outside(host);
        }
        match(place, range, host);
    }

    Owner& owner_of(const Range& range) {
        size_t& number = seen_(&owners_, nullptr, range.offset);
        if (!number) owners_.push_back({}), number = owners_.size();
        return owners_[number - 1];
    }

    // Now that all is known, a pointer that the kernel changed is changed on the host too.
    [[gnu::cold, gnu::noinline]] void settle(const Reference& reference) {
        auto& [place, range] = reference;
        char* host = nullptr;
        if (!counterparts_.find(range, host)) {
            if (!fresh_) refuse_link();
            if (range.type->is_same || !range.count) host = fresh_->mirror.data() + range.offset;
        }
        if (!host) return;
        bool shares = writes_ && !fresh_ && place.trail.link->hold != Hold::raw;
        point(place, host + range.base_offset, shares ? owner_of(range) : Owner());
    }

    [[noreturn]] static void refuse_link() {
        fail(
            "leads on the device to an object that has no counterpart on the host. Use "
            "download(), which makes a fresh copy");
    }

    // Runs that overlap on the host must overlap in the same way on the device.
    [[gnu::cold, gnu::noinline]] void require_one_to_one(const Table<Keyed>& keys) const {
        const Run* outer = nullptr;
        for (const Keyed& key : keys) {
            const Run& run = runs_[key.item];
            if (outer && run.host < end_of(*outer)) {
                const Range& around = outer->range;
                size_t at =
                    translate(*around.type, run.host - outer->host, Side::host, run.range.type);
                if (at != nowhere && around.offset + at != run.range.offset) {
                    fail_at(runs_, (run.trail.link->is_pointer() ? run : *outer).trail,
                            "is linked on the device in a way that the host's objects cannot "
                            "follow. Use download(), which makes a fresh copy");
                }
            }
            if (!outer || end_of(run) > end_of(*outer)) outer = &run;
        }
    }

    static constexpr size_t fewest_in_batch = 64;

    DeviceData& data_;
    Upheavals* upheavals_;
    Fresh* fresh_;
    const bool writes_;
    const bool matches_;   // pointers are looked up among the counterparts
    const bool overlaps_;  // the host's runs may, so leaves wait until all are known
    size_t budget_;        // bytes that owners may still hold, which a circle of them exhausts
    Table<Run> runs_;
    size_t visited_ = 0;
    Table<Scope> scopes_{2};  // in pairs: the device's, then the host's
    Table<Reference> shared_, borrowed_;
    Seen seen_;
    Counterparts counterparts_;
    mutable Constants constants_;
    Deliveries deliveries_;
    std::vector<Owner> owners_, replaced_, unfinished_;
};

}  // namespace cf::internal
