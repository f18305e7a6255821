// The part of TeamMemory that shows accesses to the checks for races and unwritten memory.
#include "execution.h"
#include "lane_loops.h"

namespace cuferry::cpu {

constexpr Size most_deferred = 256;

// Calls `visit(first, count, address, stride)` for evenly spaced parts of any pattern. Of many
// lanes that use one address, the first and the last show any race that all would.
template <class Visit>
void TeamMemory::for_each_sweep(const Pattern& pattern, Active& active, bool ends_suffice,
                                Visit visit) {
    Size size = pattern.access.size;
    auto is_stride = [=](Word step) { return step - size < Page::size - size; };
    if (const Address* lanes = pattern.lanes) {
        // Each check takes a lock, so their cache misses would otherwise come one after another.
        constexpr unsigned lead = 20;
        const Area* area = pattern.area;
        bool is_large = area && area->shadow && area->shadow->bytes.size > 64 << 10;
        for (auto [first, count] : active.stretches()) {
            for (unsigned lane = first, end = first + count, next; lane < end; lane = next) {
                if (is_large && lane + 2 * lead < end)
                    area->shadow->prefetch_page(lanes[lane + 2 * lead] + pattern.base -
                                                area->origin);
                if (is_large && lane + lead < end) {
                    Address ahead = lanes[lane + lead] + pattern.base;
                    area->shadow->prefetch_cells(ahead - area->origin);
                    prefetch_to_write(area->host(ahead));
                }
                Word step = lane + 1 < end ? lanes[lane + 1] - lanes[lane] : 0;
                for (next = lane + 1;
                     is_stride(step) && next < end && lanes[next] == lanes[next - 1] + step;)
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
        if (is_stride(pattern.dx)) return visit(first, count, address, pattern.dx);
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
    if (watched.shadow || watched.written) {
        for_each_sweep(
            found, team_.active, true,
            [&](unsigned first, unsigned count, Address address, Size stride) {
                observe(op, watched, {access, first, count, address, stride, area.host(address)});
            });
    }
}

void TeamMemory::observe_store(const Op* op, const Pattern& found, const char* packed,
                               bool is_uniform) {
    const Access& access = found.access;
    Area area = still_watched(*found.area, found.bounds);
    Size size = access.size;
    for_each_sweep(found, team_.active, is_uniform,
                   [&](unsigned first, unsigned count, Address address, Size stride) {
                       observe(op, area,
                               {access, first, count, address, stride, area.host(address),
                                packed + first * size});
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

// For aligned elements of `1 << shift` bytes, all on one page.
[[gnu::always_inline]] inline void TeamMemory::observe_page(const Area& area, const Lanes& lanes,
                                                            unsigned shift) {
    bool is_shared = area.kind == Area::shared;
    Size offset = lanes.address - area.origin, in_page = offset % Page::size;
    Page& page = area.shadow->page(offset / Page::size, is_shared ? shared_arena_ : arena_);
    std::unique_lock<Page> lock(page, std::defer_lock);
    if (!is_shared) lock.lock();
    if (area.finds_races)
        (is_shared ? shared_races_ : races_)->check(page, in_page, shift, lanes, is_shared);
    if (area.notes_touches) {
        Word*& bits = page.touched[int(lanes.access.use())];
        if (!bits) bits = static_cast<Word*>(arena_.take(page.extent / 8, false));
        for_each_word(in_page, Size(1) << shift, lanes.stride, lanes.count,
                      [&](Size index, Word more) { bits[index] |= more; });
    }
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
    if (Written* written = area.written; written && !written->surely_all(offset, span)) {
        if (access.reads && !warned_[access.site] &&
            !written->all(offset, size, stride, lanes.count))
            check_written(op, area, lanes);
        if (access.writes) written->mark(offset, size, stride, lanes.count, is_shared);
    }
    if (!area.shadow) return lanes.storing ? store_lanes(area, lanes, size) : void();
    if (is_shared && access.writes) note_shared_write(area);
    current_ = op;
    bool is_element =
        lanes.count == 1 && !access.used_bytes && !((offset | size) & (size - 1)) && size <= 64;
    is_element ? observe_page(area, lanes, lowest(size)) : observe_parts(area, lanes);
}

void TeamMemory::check_written(const Op* op, const Area& area, const Lanes& lanes) {
    const Access& access = lanes.access;
    const Written& written = *area.written;
    auto is_unwritten = [&](Address start, Size size) {
        Address end = std::min(start + size, area.bytes.end());
        start = std::max(start, area.bytes.start);
        return start < end && !written.any(start - area.origin, end - start);
    };
    // Libraries compute with the unfilled ends of their tiles, and then drop the results.
    bool in_library = access.place && access.place->in_library;
    if (in_library && (area.kind == Area::shared || access.strong ||
                       !is_unwritten(area.bytes.start, area.bytes.size))) {
        return void(warned_[access.site] = true);
    }
    Size element = access.size / access.elements;
    for (unsigned i = 0; i < lanes.count; i++) {
        Address address = lanes.address + i * lanes.stride, found = 0;
        if (access.copied_size && is_unwritten(address + access.copied_from, access.copied_size))
            found = address;
        for (unsigned k : Bits(access.needed_elements)) {
            if (!found && is_unwritten(address + k * element, element))
                found = address + k * element;
        }
        if (!found) continue;
        if (written.host_may_write && has_hidden_writes(area, found)) continue;
        warned_[access.site] = true;
        return report_unwritten(op, access, lanes.first + i, found);
    }
}

// Code that is not instrumented, such as `scanf`, has filled a page if a byte of it is not zero.
bool TeamMemory::has_hidden_writes(const Area& area, Address address) {
    Address start = std::max(area.bytes.start, address - (address - area.origin) % Page::size);
    Size size = std::min(Page::size, area.bytes.end() - start);
    for (Size at = 0; at < size; at++) {
        if (!*area.host(start + at) || area.written->any(start + at - area.origin, 1)) continue;
        return area.written->mark(start - area.origin, size), true;
    }
    return false;
}

}  // namespace cuferry::cpu
