// Walks the device's data and the host's side by side, with a work list in place of recursion.
// What is done with each pair is left to Checker and Writer.
#pragma once

#include "deliveries.h"

namespace cf::internal {

// A link in one element. The host's slot is null if a container has yet to make the element.
struct Place {
    Trail trail;
    char* slot;
    const Scope *on_device = nullptr, *on_host = nullptr;
    size_t scopes = 0;       // the same two, if they are kept
    size_t batch = nowhere;  // of deliveries
    size_t holder = 0;       // the number of the object that it is part of, or is owned by
    bool is_const = false;   // the element
};
struct Run {
    Trail trail;
    Range range;
    char* host;
    size_t scopes, holder;
    bool is_const;
    unsigned depth = 0;  // how many owners in a row lead here

    char* end() const { return host + range.count * range.type->size.host; }
};
// The part of a walk that knows objects by their identity. See objects.h.
class Objects {
public:
    virtual ~Objects() = default;

    // A pointer to one object, a container whose elements are not adjacent, or any fresh pointer.
    virtual void pair(const Place& place, const Range& range) = 0;
    // Adds runs for those of a pointer's elements that have none yet.
    virtual void match_once(const Place& place, const Range& range, char* host) = 0;
    // A run that pointers may lead into.
    virtual void remember(const Place& place, const Range& range, char* host) = 0;
    // Follows the pointers that were left until the rest was known.
    virtual void resolve() = 0;
    // Makes the host's pointer lead to `target`.
    virtual void point(const Place& place, char* target, Share share) = 0;
};

class Pairing {
public:
    // `slot` holds the host's container, or with none `host` is the elements.
    CUFERRY_SELDOM void read(const Link& root, char* slot, char* host) {
        Range range{data.layout.root, data.layout.count, &root.target()};
        Place place{{nowhere, 0, &root}, slot};
        attempt(place.trail,
                [&] { slot ? pair_container(place, range) : match(place, range, host); });
        visit_runs();
        if (objects) objects->resolve();
        finish();
    }

    // Takes the device's elements as those at `host`. Where pointers overlap, that is done once.
    [[gnu::noinline]] void match(const Place& place, const Range& range, char* host,
                                 size_t first = 0) {
        if (!range.count) return;
        bool is_leaf = range.type->is_leaf();
        if (place.trail.link->is_pointer() && (!is_leaf || (matches_leaves && overlaps))) {
            return objects->match_once(place, range, host);
        }
        add_run(place, range, host, first);
    }

    bool is_mirrored(const Range& range, const char* host) const {
        return mirror && host == mirror + range.offset;
    }

    [[gnu::noinline]] void add_run(const Place& place, const Range& range, char* host,
                                   size_t first) {
        const Link& link = *place.trail.link;
        bool is_mirror = is_mirrored(range, host), is_leaf = range.type->is_leaf();
        bool is_const = link.is_const || link.kind == Link::text ||
                        (link.kind == Link::optional && place.is_const);
        size_t bytes = range.count * range.type->size.device;
        bool is_owned = !is_leaf && (!link.is_pointer() || link.hold == Hold::unique);
        size_t parent = place.trail.parent;
        unsigned depth = is_owned && parent != nowhere ? runs[parent].depth + 1 : 0;
        if (((is_owned || (!is_leaf && !host)) &&
             __builtin_sub_overflow(budget_, bytes, &budget_)) ||
            (depth >= 16 && !(depth & (depth - 1)) && is_own_owner(range, parent, depth))) {
            fail("holds itself on the device, which its type on the host cannot");
        }
        if ((is_leaf ? matches_leaves : matches) && !is_mirror) {
            objects->remember(place, range, host);
        }
        if (!is_leaf || overlaps || (matches_leaves && checks)) {
            runs.push_back({place.trail, range, host, place.scopes, place.holder, is_const, depth})
                .trail.first = first;
        }
        if (!is_leaf || !host || is_mirror || overlaps) return;
        take_leaf({range.offset, bytes, host}, is_const, place.batch);
    }

    [[gnu::noinline]] void visit_runs() {
        for (; visited_ < runs.size(); visited_++) {
            const Range& range = runs[visited_].range;
            if (range.type->is_leaf()) continue;
            if (range.count < Ragged::fewest_rows || matches_leaves ||
                !visit_on_threads(visited_)) {
                visit(visited_, 0, range.count, nowhere);
            }
        }
    }

    // An error gets the path of the trail.
    [[gnu::noinline]] void attempt(const Trail& trail, Call<> step) const {
        try {
            step();
        } catch (const error& cause) {
            fail_at(runs, trail, cause.what());
        }
    }

    // Its Objects reads these, and a fresh copy sets them.
    DeviceData& data;
    const Features& features;
    bool matches, matches_leaves;  // pointers are looked up among the counterparts
    bool overlaps;                 // the host's runs may, so leaves wait until all are known
    bool checks = false;           // the host's lengths and leaves are wanted too
    bool is_fresh = false;
    char* mirror = nullptr;  // of a fresh copy
    Table<Run> runs;
    Objects* objects = nullptr;  // which it owns, if the types need it

protected:
    CUFERRY_SELDOM explicit Pairing(DeviceData& there)
        : data(there),
          features(there.features),
          matches(features.single_pointers),
          matches_leaves(features.single_leaves),
          overlaps(there.layout.shares),
          budget_(64 * there.layout.structure_bytes + (1 << 20)) {}
    CUFERRY_SELDOM ~Pairing() { delete objects; }

    // The bytes of some elements, but not their links.
    virtual void take_values(const Run& run, size_t start, size_t stop) = 0;
    virtual void take_leaf(const Leaf& leaf, bool is_const, size_t batch) = 0;
    // One link of up to `rows_at_once` rows, which on the device leads to leaves. False leaves them
    // to the general loop, which starts them again.
    virtual bool take_column(const Ragged& of, const char* device, char* host, size_t count,
                             size_t batch) = 0;
    // What a container holds once it has the device's size, if that differs.
    virtual View resize(const Place& place, const Range& range, View view) = 0;
    virtual void finish() = 0;

    // A counted pointer or a C string, which stays as it is.
    virtual void pair_array(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        if (is_fresh) return objects->pair(place, range);
        char* host = place.slot ? pointer_at(link, place.slot) : nullptr;
        if (range.offset != nowhere) return match(place, range, host);
        if (link.kind == Link::text && link.hold == Hold::raw)
            objects->point(place, nullptr, nullptr);
    }

    // Lists the runs in the host's order, as numbers for `run_at`.
    CUFERRY_SELDOM void sort_runs(Table<Keyed>& keys) const {
        keys.truncate(keys.grow(runs.size() + leaves_.size()));
        list_runs(keys);
        sort_keys(keys);
    }

    [[gnu::noinline]] Run run_at(size_t number) const {
        if (number < runs.size()) return runs[number];
        number -= runs.size();
        const Leaf& leaf = leaves_[number];
        const Keyed& rows = first_above(row_runs_, number)[-1];
        const Table<Link>& links = runs[rows.item].range.type->links;
        const Link& link = links[(number - rows.key) % links.size()];
        const Type& type = link.target();
        return {{rows.item, (number - rows.key) / links.size(), &link},
                {leaf.offset, leaf.bytes / type.size.host, &type},
                leaf.host,
                0,
                0,
                link.is_const};
    }

    // The part of a leaf that lies past `done`, so that a table costs its size, however many
    // pointers share it.
    [[gnu::noinline]] void take_rest(const Run& run, char*& done) {
        if (!run.range.type->is_leaf() || run.end() <= done) return;
        char* start = std::max(run.host, done);
        done = run.end();
        attempt(run.trail, [&] {
            take_leaf({run.range.offset + (start - run.host), size_t(done - start), start},
                      run.is_const, nowhere);
        });
    }

    Deliveries deliveries_;

private:
    // A fresh copy must notice a circle early, since what it has made is destroyed by recursion.
    CUFERRY_SELDOM bool is_own_owner(const Range& range, size_t parent, unsigned depth) const {
        for (; depth--; parent = runs[parent].trail.parent) {
            const Range& above = runs[parent].range;
            if (above.offset == range.offset && above.count == range.count &&
                above.type == range.type) {
                return true;
            }
        }
        return false;
    }

    [[gnu::noinline]] void list_runs(Table<Keyed>& keys) const {
        for (size_t i = 0, count = runs.size(); i < count + leaves_.size(); i++) {
            char* host = i < count ? runs[i].host : leaves_[i - count].host;
            if (host) keys.push_back({size_t(host), i});
        }
    }

    // False if its links lead to more than leaves.
    [[gnu::noinline]] bool visit_on_threads(size_t index) {
        const Run run = runs[index];
        const Type& type = *run.range.type;
        for (const Link& link : type.links) {
            if (!link.target().is_leaf() || link.hold != Hold::raw ||
                (link.kind > Link::sequence && link.kind != Link::optional)) {
                return false;
            }
        }
        size_t count = run.range.count, shares = shares_of(count), links = type.links.size();
        // A batch for each link. The general loop takes the first, with the room of all.
        size_t room = checks || overlaps || data.leaves() ? 0 : std::min(share_size, count);
        size_t batches = deliveries_.open(shares * links, room), first = leaves_.size();
        Table<Ragged> ragged;
        bool has_rows = run.host && !run.is_const && Ragged::describe(type, ragged);
        if (overlaps && has_rows) row_runs_.push_back({leaves_.grow(count * links), index});
        Table<bool> is_left(shares);
        in_parallel(shares, [&](size_t share) {
            size_t start = share * share_size, stop = std::min(start + share_size, count);
            size_t batch = batches + share * links;
            Leaf* leaves = overlaps && has_rows ? &leaves_[first + start * links] : nullptr;
            if (has_rows && take_rows(run, ragged, start, stop, batch, leaves)) return;
            if (leaves) std::memset(leaves, 0, (stop - start) * links * sizeof(Leaf));
            for (size_t k = 0; k < links; k++) deliveries_.clear(batch + k);
            is_left[share] = overlaps;
            if (!overlaps) visit(index, start, stop, batch);
        });
        // Alone, since they add runs.
        for (size_t start = 0; start < count; start += share_size) {
            if (is_left[start / share_size])
                visit(index, start, std::min(start + share_size, count), nowhere);
        }
        return true;
    }

    // With `leaves`, it lists them there.
    bool take_rows(const Run& run, const Table<Ragged>& ragged, size_t start, size_t stop,
                   size_t batch, Leaf* leaves) {
        Offsets size = run.range.type->size;
        for (size_t links = ragged.size(), count; start < stop; start += count) {
            count = std::min(stop - start, Ragged::rows_at_once);
            const char* device = data.at(run.range.offset) + start * size.device;
            char* host = run.host + start * size.host;
            for (size_t k = 0; k < links; k++) {
                const Ragged& of = ragged[k];
                if (!data.leads_to_leaves(of, device, count) ||
                    !take_column(of, device, host, count, batch + k)) {
                    return false;
                }
                if (!leaves) continue;
                View buffer[Ragged::rows_at_once];
                Column there = of.on_device(device), here = of.on_host(host, count, buffer);
                for (size_t i = 0; i < count; i++, there.next(), here.next()) {
                    size_t bytes = std::min(there.count(), here.count()) * of.size;
                    leaves[i * links + k] = {data.offset_of(there.data()), bytes,
                                             bytes ? here.data() : nullptr};
                }
            }
            take_values(run, start, start + count);
            if (leaves) leaves += count * links;
        }
        return true;
    }

    [[gnu::noinline]] void visit(size_t index, size_t start, size_t stop, size_t batch) {
        const Run run = runs[index];
        const Type& type = *run.range.type;
        Scope on_device, on_host;
        Place place{run.trail, nullptr, &on_device, &on_host, 0, batch, run.holder, run.is_const};
        try {
            for (size_t i = start; i < stop; i++) {
                size_t offset = run.range.offset + i * type.size.device;
                const char* device = data.at(offset);
                char* host = run.host ? run.host + i * type.size.host : nullptr;
                place.trail = run.trail;
                if (host) take_values(run, i, i + 1);
                for (const Link& link : type.links) {
                    place.trail = {index, i, &link};
                    place.slot = host ? host + link.offset.host : nullptr;
                    bool inherits = link.target().inherits_scope;
                    if (link.length || inherits) {
                        size_t position = run.trail.index(i);
                        const Scope* above = &scopes_[run.scopes];
                        on_device = scope_of(link, device, Side::device, above[0], position);
                        if (checks && host)
                            on_host = scope_of(link, host, Side::host, above[1], position);
                    }
                    place.scopes = inherits ? scopes_.size() : 0;
                    if (inherits) scopes_.push_back(on_device), scopes_.push_back(on_host);
                    follow(place, offset + link.offset.device);
                }
            }
        } catch (const error& cause) {
            fail_at(runs, place.trail, cause.what());
        }
    }

    void follow(const Place& place, size_t offset) {
        const Link& link = *place.trail.link;
        if (link.kind == Link::opaque || link.kind == Link::address) return;
        if (link.kind == Link::optional) {
            bool is_present = *data.at(offset + link.target().size.device);
            return pair_container(place, {offset, is_present, &link.target()});
        }
        // As in an upload, what is absent needs no length.
        bool is_absent = link.allows_null && !load<char*>(data.at(offset)) &&
                         (is_fresh || !place.slot || !pointer_at(link, place.slot));
        Range range = is_absent ? Range{nowhere, 0, &link.target()}
                                : data.follow(link, data.at(offset), *place.on_device);
        if (!link.is_pointer()) return pair_container(place, range);
        if (link.kind != Link::one) return pair_array(place, range);
        objects->pair(place, range);
    }

    [[gnu::noinline]] void pair_container(const Place& place, const Range& range) {
        const Link& link = *place.trail.link;
        View view = place.slot ? link.container->view(place.slot) : View{};
        if (range.count > view.count && !link.container->can_grow) {
            fail("needs %zu elements, but its type cannot be moved, so it cannot grow",
                 range.count);
        }
        if (link.kind == Link::scattered || link.kind == Link::bits)
            return objects->pair(place, range);
        if (view.count != range.count) view = resize(place, range, view);
        size_t kept = std::min(view.count, range.count);
        match(place, {range.offset, kept, range.type}, view.data);
        size_t rest = range.offset + kept * range.type->size.device;
        if (kept < range.count) match(place, {rest, range.count - kept, range.type}, nullptr, kept);
    }

    size_t budget_;  // bytes that owners may still hold, which those that share exhaust
    size_t visited_ = 0;
    Table<Scope> scopes_{2};  // in pairs: the device's, then the host's
    Table<Leaf> leaves_;      // of rows, if they may overlap: one for each link of each
    Table<Keyed> row_runs_;   // the first of those for each run
};

}  // namespace cf::internal
