// The part of TeamMemory that shows accesses to the checks for races and unwritten memory.
#include "execution.h"
#include "lane_loops.h"

namespace cuferry::cpu {

constexpr Size most_deferred = 256;

static bool is_stride(Word step, Size size) { return step - size < Page::size - size; }

// Calls `visit(first, count, address, stride)` for evenly spaced parts of any pattern. Of many
// lanes that use one address, the first and the last show any race that all would.
template <class Visit>
void TeamMemory::for_each_sweep(const Pattern& pattern, Active& active, bool ends_suffice,
                                Visit visit) {
    Size size = pattern.access.size;
    if (const Address* lanes = pattern.lanes) {
        for (auto [first, count] : active.stretches()) {
            for (unsigned lane = first, end = first + count, next; lane < end; lane = next) {
                Word step = lane + 1 < end ? lanes[lane + 1] - lanes[lane] : 0;
                for (next = lane + 1;
                     is_stride(step, size) && next < end && lanes[next] == lanes[next - 1] + step;)
                    next++;
                if (next == lane + 2 && step != size) next--;  // any two are evenly spaced
                visit(lane, next - lane, lanes[lane] + pattern.base, next - lane > 1 ? step : size);
            }
        }
        return;
    }
    if (ends_suffice && !pattern.dx && !pattern.dy) {
        visit(active.low, 1, pattern.base, size);
        if (active.size > 1) visit(active.high, 1, pattern.base, size);
        return;
    }
    unsigned width = team_.shape.width;
    bool rows_repeat = ends_suffice && !pattern.dy && active.is_unbroken();
    for_each_run(pattern, active, [&](unsigned first, unsigned count, Address address) {
        if (rows_repeat && first >= active.low + width && first + count + width <= active.high + 1)
            return;
        if (is_stride(pattern.dx, size)) return visit(first, count, address, pattern.dx);
        unsigned step = ends_suffice && !pattern.dx && count > 1 ? count - 1 : 1;
        for (unsigned i = 0; i < count; i += step)
            visit(first + i, 1, address + i * pattern.dx, size);
    });
}

// Without its bitmap, if that has nothing to tell of these bytes.
static Area still_watched(Area area, Range bounds) {
    if (area.written && bounds.size <= 64 << 10 &&
        area.written->all(bounds.start - area.origin, bounds.size)) {
        area.written = nullptr;
    }
    return area;
}

void TeamMemory::observe_load(const Op* op, const Pattern& found) {
    const Access& access = found.access;
    const Area& area = *found.area;
    Area watched = still_watched(area, found.bounds);
    if (warned_[access.site]) watched.written = nullptr;
    if (area.kind == Area::shared && defer(op, found)) watched.shadow = nullptr;
    if ((watched.shadow || watched.written) && !is_repeated(found))
        observe_all(op, watched, found, nullptr, true);
}

// A loop with a store loads its bound and its pointer again on each pass, which tells nothing new.
bool TeamMemory::is_repeated(const Pattern& pattern) {
    if (!order || pattern.lanes || pattern.access.strong || pattern.area->kind != Area::global)
        return false;
    Observed& last = observed_[pattern.access.site % std::size(observed_)];
    Stamp when = order->stamp(0, pattern.access.site);
    const Affine& known = last.addresses;
    if (last.when == when && known.base == pattern.base && known.dx == pattern.dx &&
        known.dy == pattern.dy && !order->is_exhausted()) {
        Mask others = team_.active;
        if (others -= last.lanes; !others) return true;
    }
    return last = {when, pattern, team_.active}, false;
}

void TeamMemory::observe_store(const Op* op, const Pattern& found, const char* packed,
                               bool is_uniform) {
    observe_all(op, still_watched(*found.area, found.bounds), found, packed, is_uniform);
}

// Judged by a few lanes, since a wrong guess costs only time.
static bool are_evenly_spaced(const Address* lanes, const Active& active, Size size) {
    unsigned even = 0, tried = 0, apart = (active.high - active.low) / 8 + 1;
    for (unsigned lane = active.low; lane + 2 <= active.high; lane += apart, tried++) {
        Word step = lanes[lane + 1] - lanes[lane];
        even += is_stride(step, size) && lanes[lane + 2] - lanes[lane + 1] == step;
    }
    return 2 * even > tried;
}

// `packed` has the values of a store, which it does too.
void TeamMemory::observe_all(const Op* op, const Area& area, const Pattern& pattern,
                             const char* packed, bool ends_suffice) {
    const Access& access = pattern.access;
    Active& active = team_.active;
    Size size = access.size;
    bool are_elements =
        !access.used_bytes && !((area.origin | access.alignment | size) & (size - 1)) && size <= 16;
    bool has_sweeps =
        !active.is_fragmented() && (pattern.lanes ? are_evenly_spaced(pattern.lanes, active, size)
                                                  : is_stride(pattern.dx, size));
    if (are_elements && !has_sweeps && (pattern.lanes || pattern.dx)) {
        if (pattern.lanes) return observe_each(op, area, pattern.lanes, pattern.base, packed);
        each_value(team_, pattern, [&](Size lane, Address at) { addresses_[lane] = at; });
        return observe_each(op, area, addresses_, 0, packed);
    }
    for_each_sweep(pattern, active, ends_suffice,
                   [&](unsigned first, unsigned count, Address address, Size stride) {
                       observe(op, area,
                               {access, first, count, address, stride, area.host(address),
                                packed ? packed + first * size : nullptr});
                   });
}

bool TeamMemory::defer(const Op* op, const Pattern& pattern) {
    if (!order || last_written_[pattern.area->variable] >= order->settled()) return false;
    if (!deferred_.empty() && deferred_.back().when < order->settled())
        deferred_.clear(), deferred_addresses_.clear();
    if (deferred_.size() >= most_deferred) return false;
    Size listed_at = pattern.lanes ? deferred_addresses_.size() : ~Size(0);
    if (pattern.lanes)
        deferred_addresses_.insert(deferred_addresses_.end(), pattern.lanes,
                                   pattern.lanes + team_.active.high + 1);
    deferred_.push_back({op, pattern, listed_at, *pattern.area, team_.active,
                         order->stamp(0, pattern.access.site)});
    return true;
}

void TeamMemory::note_shared_write(const Area& area) {
    if (std::exchange(last_written_[area.variable], order->stamp(0, 0)) >= order->settled()) return;
    for (Deferred& read : deferred_) {
        if (read.when < order->settled() || read.area.variable != area.variable) continue;
        const Access& access = *read.op->access;
        Active lanes;
        lanes = read.lanes, read.area.written = nullptr;
        Pattern pattern{read.addresses, access,
                        ~read.listed_at ? &deferred_addresses_[read.listed_at] : nullptr};
        for_each_sweep(pattern, lanes, true,
                       [&](unsigned first, unsigned count, Address address, Size stride) {
                           observe(read.op, read.area,
                                   {access, first, count, address, stride, read.area.host(address),
                                    nullptr, read.when});
                       });
    }
}

[[gnu::always_inline]] static inline void store_lanes(const Area& area, const Lanes& lanes,
                                                      Size bytes) {
    char* to = area.host(lanes.address);
    if (bytes == lanes.stride && lanes.count > 1)
        return copy_run(to, lanes.storing, bytes * lanes.count);
    with_size(bytes, [&](auto bytes) {
        for (Size i = 0; i < lanes.count; i++)
            std::memcpy(to + i * lanes.stride, lanes.storing + i * lanes.access.size, bytes);
    });
}

void TeamMemory::note_touches(Page& page, Size offset, Size size, const Lanes& lanes) {
    Word*& bits = page.touched[int(lanes.access.use())];
    if (!bits) bits = static_cast<Word*>(arena_.take(page.extent / 8, false));
    for_each_word(offset, size, lanes.stride, lanes.count,
                  [&](Size index, Word more) { bits[index] |= more; });
}

// What `observe` does, for one aligned element after another. A page of global memory stays locked
// while they lie on it.
void TeamMemory::observe_each(const Op* op, const Area& area, const Address* addresses,
                              Address base, const char* packed) {
    const Access& access = *op->access;
    const bool is_shared = area.kind == Area::shared;
    const Size size = access.size, shift = lowest(size);
    if (is_shared && area.shadow && packed) note_shared_write(area);
    current_ = op;
    std::optional<ElementCheck> quick;
    if (area.shadow && area.finds_races) quick.emplace(*order, access, is_shared);
    bool only_races = quick && !area.notes_touches && !is_shared;
    List<u16> lanes = team_.active.list();
    std::unique_lock<Page> lock;
    Page* page = nullptr;
    Size number = ~Size(0);
    for (const u16* next = lanes.first; next < lanes.last;) {
        unsigned lane = *next;
        Address address = addresses[lane] + base;
        Size offset = address - area.origin, in_page = offset % Page::size;
        const char* storing = packed ? packed + (lane << shift) : nullptr;
        auto element = [&] {
            return Lanes{access, lane, 1, address, size, area.host(address), storing};
        };
        if (area.written && !area.written->surely_all(offset, size))
            observe_written(op, area, element());
        if (area.shadow && offset / Page::size != number) {
            lock = {};
            // Each page takes a lock, so their cache misses would otherwise come one after another.
            if (constexpr int lead = 20; lanes.last - next > 2 * lead && !is_shared) {
                area.shadow->prefetch_page(addresses[next[2 * lead]] + base - area.origin);
                area.shadow->prefetch_cells(addresses[next[lead]] + base - area.origin);
                if (packed) prefetch_to_write(area.host(addresses[next[lead]] + base));
            }
            number = offset / Page::size;
            page = &area.shadow->page(number, is_shared ? shared_arena_ : arena_);
            if (!is_shared) lock = std::unique_lock(*page);
        } else if (only_races && page->shift == shift &&
                   (!area.written || area.written->surely_all(offset - in_page, Page::size))) {
            Address start = address - in_page;
            const u16* stopped =
                quick->pass_unshared(*page, {next, lanes.last}, addresses, base - start);
            if (packed) {
                char* to = area.host(base);
                with_size(size, [=](auto size) {
                    for (Size lane : List<const u16>{next, stopped})
                        std::memcpy(to + addresses[lane], packed + lane * size, size);
                });
            }
            if (stopped > next) {
                next = stopped;
                continue;
            }
        }
        if (quick && !quick->passes(*page, in_page, shift, lane))
            (is_shared ? shared_races_ : races_)
                ->check(*page, in_page, shift, element(), is_shared);
        if (page && area.notes_touches) note_touches(*page, in_page, size, element());
        if (storing)
            with_size(size, [&](auto size) { std::memcpy(area.host(address), storing, size); });
        next++;
    }
}

// For aligned elements of `1 << shift` bytes, all on one page.
[[gnu::always_inline]] inline void TeamMemory::observe_page(const Area& area, const Lanes& lanes,
                                                            unsigned shift) {
    bool is_shared = area.kind == Area::shared;
    Size offset = lanes.address - area.origin, in_page = offset % Page::size;
    Page& page = area.shadow->page(offset / Page::size, is_shared ? shared_arena_ : arena_);
    std::unique_lock<Page> lock(page, std::defer_lock);
    if (!is_shared) lock.lock();
    if (area.finds_races &&
        (lanes.count > 1 || lanes.when ||
         !ElementCheck(*order, lanes.access, is_shared).passes(page, in_page, shift, lanes.first)))
        (is_shared ? shared_races_ : races_)->check(page, in_page, shift, lanes, is_shared);
    if (area.notes_touches) note_touches(page, in_page, Size(1) << shift, lanes);
    if (lanes.storing) store_lanes(area, lanes, Size(1) << shift);
}

// The checks take the bytes that are used as aligned elements, a page at a time.
[[gnu::noinline]] void TeamMemory::observe_parts(const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    Size offset = lanes.address - area.origin, size = access.size, stride = lanes.stride;
    for (Size within = 0, shift; within < size; within += Size(1) << shift) {
        Word used = access.used_bytes ? access.used_bytes >> within : ~Word(0);
        if (shift = 0; !(used & 1)) continue;
        Size wanted = std::min<Size>(size - within, ~used ? lowest(~used) : 64);
        shift =
            std::min(highest(wanted), lowest((offset + within) | (lanes.count > 1 ? stride : 64)));
        for (unsigned done = 0, count; done < lanes.count; done += count) {
            Size at = done * stride + within, in_page = (offset + at) % Page::size;
            count = lanes.count - done;
            if (in_page + (count - 1) * stride >= Page::size)
                count = (Page::size - 1 - in_page) / stride + 1;
            const char* storing = lanes.storing ? lanes.storing + done * size + within : nullptr;
            observe_page(area,
                         {access, lanes.first + done, count, lanes.address + at, stride,
                          lanes.memory + at, storing, lanes.when},
                         shift);
        }
    }
}

// It also does the store, if there is one: another team must not come between the two.
void TeamMemory::observe(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    Size offset = lanes.address - area.origin, size = access.size, stride = lanes.stride;
    Size span = (lanes.count - 1) * stride + size;
    bool is_shared = area.kind == Area::shared;
    if (area.written && !area.written->surely_all(offset, span)) observe_written(op, area, lanes);
    if (!area.shadow) return lanes.storing ? store_lanes(area, lanes, size) : void();
    if (is_shared && access.writes) note_shared_write(area);
    current_ = op;
    bool is_element =
        lanes.count == 1 && !access.used_bytes && !((offset | size) & (size - 1)) && size <= 64;
    is_element ? observe_page(area, lanes, lowest(size)) : observe_parts(area, lanes);
}

}  // namespace cuferry::cpu
