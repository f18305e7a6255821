#include "races.h"

namespace cuferry::cpu {
namespace {

constexpr Stamp next_lane = StampFormat::next_lane;

// Calls `visit(cell, stamp)` for each cell of a sweep.
template <class Visit>
[[gnu::always_inline]] inline void each_cell(const Page& page, const Sweep& sweep, Visit visit) {
    Size cell = sweep.offset >> page.shift, step = sweep.stride >> page.shift;
    Size each = sweep.size() >> page.shift, count = sweep.count;
    Stamp now = sweep.stamp;
    if (step == 1) {
        for (Size i = 0; i < count; i++, now += next_lane) visit(cell + i, now);
        return;
    }
    for (Size i = 0; i < count; i++, now += next_lane, cell += step) {
        for (Size part = 0; part < each; part++) visit(cell + part, now);
    }
}

bool any_unordered(const Page& page, Plane which, const Sweep& sweep, Plainly plainly) {
    Word found = 0;
    const Stamp* cells = page.cells[which];
    each_cell(page, sweep, [&](Size i, Stamp now) { found |= plainly.unordered(cells[i], now); });
    return found;
}

// True if any bytes that both use are one thread's. Threads that keep to their own structs in an
// array pass this.
bool share_only_within_threads(const Sweep& a, const Sweep& b, const StampFormat& format) {
    int stride = a.count > 1 ? a.stride : b.stride;
    if ((b.count > 1 && b.stride != stride) || std::max(a.size(), b.size()) > stride) return false;
    // Where an element of `a` starts, seen from that of the same lane in `b`.
    int lanes = int(format.lane(b.stamp)) - int(format.lane(a.stamp));
    int distance = a.offset - b.offset + lanes * stride;
    bool is_own = distance + a.size() <= stride && b.size() - distance <= stride;
    if (is_own && format.team(a.stamp) == format.team(b.stamp)) return true;
    distance = (distance % stride + stride) % stride;
    return distance >= b.size() && distance + a.size() <= stride;
}

bool is_write(Plane plane) { return plane < plain_reads; }

bool in_library(const Access& access) { return access.place && access.place->in_library; }

bool in_file(const Access& access, const char* part) {
    return access.place && access.place->file->find(part) != std::string::npos;
}

// CUB selects in place with no fence: a block overwrites another's input only at an offset that it
// has from that block, through relaxed accesses, and that depends on the input.
bool is_ordered_by_look_back(const Code& code, const Access& earlier, const Access& later) {
    return !earlier.writes && in_library(earlier) && in_library(later) &&
           std::any_of(code.accesses.begin(), code.accesses.end(),
                       [&](const Access& each) { return each.strong && in_library(each); });
}

// A cf::vector reads its count, if only to check an index, while other threads append. An atomic
// load would say so, but would make the blocks of every such kernel take turns.
bool reads_count_beside_append(const Access& read, const Access& append) {
    return !read.writes && append.is_atomic && in_file(read, "cuferry/containers.h");
}

}  // namespace

void RaceDetector::check(Page& page, unsigned offset, unsigned shift, const Lanes& lanes,
                         bool is_shared) {
    const Access& access = lanes.access;
    Stamp first =
        lanes.when ? lanes.when + lanes.first * next_lane : order_.stamp(lanes.first, access.site);
    Sweep sweep{first,
                u16(offset),
                u16(lanes.count),
                u16(lanes.stride),
                u8(shift),
                plane_for(access, is_shared)};
    if (!page.has_cells) {
        if (!is_shared && add_sweep(page, sweep)) return;
        make_cells(page, shift);
    }
    if (shift < page.shift) refine(page, shift);
    // A team's shared memory is used again by its later blocks, whose stamps are all greater.
    Stamp floor = is_shared ? 0 : order_.first();
    rewrites_ = false;
    for (unsigned which : Bits(page.kept & low_bits(access.writes ? planes : plain_reads))) {
        if (is_shared && page.newest[which] < order_.settled()) continue;
        compare(page, Plane(which), sweep, lanes, floor);
    }
    remember(page, sweep, floor, is_shared);
}

// True if the page's sweeps are plainly ordered before this one, and can take it in.
bool RaceDetector::add_sweep(Page& page, const Sweep& sweep) {
    Plainly plainly(order_, order_.first());
    Sweep* same = nullptr;
    for (Sweep& old : List<Sweep>{page.sweeps, page.sweeps + page.sweep_count}) {
        if (old.offset >= sweep.end() || sweep.offset >= old.end()) continue;
        bool alike = old.offset == sweep.offset && old.count == sweep.count &&
                     old.stride == sweep.stride && old.shift == sweep.shift;
        if (alike && !plainly.unordered(old.stamp, sweep.stamp)) {
            if (old.plane == sweep.plane) same = &old;
            continue;
        }
        bool is_settled = old.stamp - plainly.floor < plainly.span;
        if (is_settled || !(is_write(old.plane) || is_write(sweep.plane))) continue;
        if (!share_only_within_threads(old, sweep, order_.format)) return false;
    }
    if (same) std::rotate(same, same + 1, page.sweeps + page.sweep_count--);
    if (page.sweep_count == Page::first_sweeps && page.sweeps == page.own_sweeps) {
        // Single elements are scattered ones, for which cells are quicker.
        void* more = sweep.count > 1 ? arena_.take(Page::most_sweeps * sizeof(Sweep)) : nullptr;
        if (!more) return false;
        page.sweeps = static_cast<Sweep*>(std::memcpy(more, page.sweeps, sizeof page.own_sweeps));
    }
    if (page.sweep_count == Page::most_sweeps) return false;
    page.sweeps[page.sweep_count++] = sweep;
    return true;
}

void RaceDetector::make_cells(Page& page, unsigned shift) {
    List<Sweep> sweeps{page.sweeps, page.sweeps + page.sweep_count};
    for (const Sweep& sweep : sweeps) shift = std::min<unsigned>(shift, sweep.shift);
    page.has_cells = true, page.shift = shift;
    for (const Sweep& sweep : sweeps) remember(page, sweep, ~Stamp(0), false);
}

void RaceDetector::refine(Page& page, unsigned shift) {
    unsigned finer = page.shift - shift;
    page.shift = shift;
    for (unsigned which : Bits(std::exchange(page.kept, 0))) {
        const Stamp* coarse = std::exchange(page.cells[which], nullptr);
        Stamp* cells = plane(page, Plane(which));
        for (Size i = 0; cells && i < Size(page.extent) >> shift; i++)
            cells[i] = coarse[i >> finer];
    }
}

// Null past the cap on shadow memory.
Stamp* RaceDetector::plane(Page& page, Plane which) {
    Stamp*& cells = page.cells[which];
    if (cells) return cells;
    cells = static_cast<Stamp*>(arena_.take((page.extent >> page.shift) * sizeof(Stamp)));
    if (cells) page.kept |= 1 << which;
    return cells;
}

void RaceDetector::remember(Page& page, const Sweep& sweep, Stamp floor, bool is_shared) {
    Plane which = sweep.plane, other = Plane(which + 1);
    Stamp* cells = plane(page, which);
    if (!cells) return;
    Plainly plainly(order_, floor);
    bool is_settled = is_shared && page.newest[which] < order_.settled();
    bool keeps_others = (which != plain_writes || rewrites_) && !is_settled &&
                        any_unordered(page, which, sweep, plainly);
    if (Stamp* others = keeps_others ? plane(page, other) : nullptr) {
        each_cell(page, sweep,
                  [=](Size i, Stamp now) { others[i] = plainly.other(cells[i], others[i], now); });
        page.newest[other] = sweep.stamp;
    }
    page.newest[which] = sweep.stamp;
    each_cell(page, sweep, [=](Size i, Stamp now) { cells[i] = now; });
}

void RaceDetector::compare(Page& page, Plane which, const Sweep& sweep, const Lanes& lanes,
                           Stamp floor) {
    Plainly plainly(order_, floor);
    const Access& access = lanes.access;
    bool both_wide = (which & ~1) == strong_writes && access.strong && access.scope != Scope::block;
    if (both_wide && !are_volatile_data(access, access)) return;
    if (reported_[access.site] || !any_unordered(page, which, sweep, plainly)) return;
    each_cell(page, sweep, [&](Size cell, Stamp now) {
        Stamp stamp = page.cells[which][cell];
        unsigned lane = StampFormat::lane(now);
        if (!plainly.unordered(stamp, now) || reported_[access.site] ||
            !is_race(stamp, access, lane, lanes.address >= shared_window))
            return;
        const Access& earlier = code_.accesses[StampFormat::site(stamp)];
        if (!access.strong && earlier.use() == Use::strong_write &&
            is_observed(page, cell, earlier, lane))
            return;
        Size at = (cell << page.shift) - sweep.offset;
        if (is_harmless(earlier, lanes, at, Size(1) << page.shift, lane))
            return void(rewrites_ = true);
        reported_[access.site] = true;
        if (lanes.address < shared_window && is_ordered_by_look_back(code_, earlier, access))
            return;
        report_(access, lane, lanes.address + at, stamp);
    });
}

// For a pair that nothing orders, at `size` bytes that lie `at` from the lanes' first.
bool RaceDetector::is_harmless(const Access& earlier, const Lanes& lanes, Size at, Size size,
                               unsigned lane) const {
    const Access& access = lanes.access;
    if (reads_count_beside_append(earlier, access) || reads_count_beside_append(access, earlier))
        return true;
    // Threads may all write one value. Beside a read it is only luck if a store changes nothing.
    bool may_repeat = earlier.writes ? !earlier.strong || are_volatile_data(earlier, access)
                                     : in_library(earlier) && in_library(access);
    Size gaps = (lane - lanes.first) * (lanes.stride - access.size);
    return may_repeat && lanes.storing &&
           std::memcmp(lanes.storing + (at - gaps), lanes.memory + at, size) == 0;
}

// A strong write is ordered before whatever follows a strong read that has seen it. So the last
// block to take a ticket may reset the count with a plain store.
bool RaceDetector::is_observed(const Page& page, Size cell, const Access& write,
                               unsigned lane) const {
    for (auto which : {strong_writes, narrow_writes, strong_reads}) {
        Stamp last = page.cells[which] ? page.cells[which][cell] : 0;
        const Access& read = code_.accesses[StampFormat::site(last)];
        bool reaches =
            write.scope == Scope::block ? read.scope == write.scope : read.scope != Scope::block;
        if (last && read.observes && reaches && order_.is_before(last, lane)) return true;
    }
    return false;
}

// Where no volatile read can steer a thread, `volatile` is no signal, and only keeps data out of
// caches. Such data needs an order like any other.
bool RaceDetector::are_volatile_data(const Access& a, const Access& b) const {
    return a.is_volatile && b.is_volatile && !code_.polls_volatile && !in_library(a) &&
           !in_library(b);
}

bool RaceDetector::is_race(Stamp earlier, const Access& access, unsigned lane,
                           bool is_shared) const {
    const Access& other = code_.accesses[StampFormat::site(earlier)];
    bool is_near = order_.format.team(earlier) == order_.format.team(order_.first());
    bool in_step = is_near && StampFormat::lane(earlier) / warp_size == lane / warp_size;
    if (other.strong && access.strong) {
        // Old code relies on a warp's lockstep, and reads past its own part of shared memory.
        if (!is_shared && !in_step && are_volatile_data(other, access))
            return !order_.is_before(earlier, lane) && !order_.is_offered(earlier, lane);
        if (is_near || std::min(other.scope, access.scope) != Scope::block) return false;
    }
    if (order_.is_before(earlier, lane)) return false;
    // Cooperative groups rely on it too, in the scratch space of their large tiles.
    return !(is_shared && in_step && in_file(other, "/cooperative_groups") &&
             in_file(access, "/cooperative_groups"));
}

}  // namespace cuferry::cpu
