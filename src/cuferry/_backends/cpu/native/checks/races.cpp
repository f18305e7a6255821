#include "races.h"

namespace cuferry::cpu {
namespace {

constexpr Stamp next_lane = StampFormat::next_lane;

// The cheap part of `Order::is_before`, in a form that compiles to vector code.
struct Plainly {
    Stamp floor, span, thread_bits;

    Plainly(const Order& order, Stamp floor)
        : floor(floor),
          span(order.settled() - std::min(floor, order.settled())),
          thread_bits(order.format.thread_bits) {}

    Word unordered(Stamp earlier, Stamp now) const {
        return (earlier != 0) & (earlier - floor >= span) & (((earlier ^ now) & thread_bits) != 0);
    }
};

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

bool any_unordered(const Page& page, Page::Plane which, const Sweep& sweep, Plainly plainly) {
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

Page::Plane plane_for(Use use) {
    return use == Use::write          ? Page::writes
           : use == Use::strong_write ? Page::strong_writes
                                      : Page::reads;
}

bool is_write(Use use) { return use == Use::write || use == Use::strong_write; }

// CUB selects in place with no fence: a block overwrites another's input only at an offset that it
// has from that block, through relaxed accesses, and that depends on the input.
bool is_ordered_by_look_back(const Code& code, const Access& earlier, const Access& later) {
    auto in_library = [](const Access& each) { return each.place && each.place->in_library; };
    return !earlier.writes && in_library(earlier) && in_library(later) &&
           std::any_of(code.accesses.begin(), code.accesses.end(),
                       [&](const Access& each) { return each.strong && in_library(each); });
}

// A cf::vector reads its count, if only to check an index, while other threads append. An atomic
// load would say so, but would make the blocks of every such kernel take turns.
bool reads_count_beside_append(const Access& read, const Access& append) {
    return !read.writes && append.is_atomic && read.place &&
           read.place->file->find("cuferry/containers.h") != std::string::npos;
}

}  // namespace

void RaceDetector::check(Page& page, unsigned offset, unsigned shift, const Lanes& lanes,
                         bool is_shared) {
    const Access& access = lanes.access;
    Stamp first =
        lanes.when ? lanes.when + lanes.first * next_lane : order_.stamp(lanes.first, access.site);
    Sweep sweep{first, u16(offset), u16(lanes.count), u16(lanes.stride), u8(shift), access.use()};
    if (!page.has_cells) {
        if (!is_shared && add_sweep(page, sweep)) return;
        make_cells(page, shift);
    }
    if (shift < page.shift) refine(page, shift);
    // A team's shared memory is used again by its later blocks, whose stamps are all greater.
    Stamp floor = is_shared ? 0 : order_.first();
    if (sweep.count == 1 && shift == page.shift && add_cell(page, sweep, floor)) return;
    for (auto which : {Page::writes, Page::strong_writes, Page::other_strong_writes, Page::reads,
                       Page::other_reads}) {
        bool of_reads = which == Page::reads || which == Page::other_reads;
        if (!page.cells[which] || (is_shared && page.newest[which] < order_.settled())) continue;
        if (access.writes || !of_reads) compare(page, which, sweep, lanes, floor);
    }
    remember(page, sweep, floor, is_shared);
}

// A short cut for scattered accesses. True if all that its cell has seen is plainly ordered.
inline bool RaceDetector::add_cell(Page& page, const Sweep& sweep, Stamp floor) {
    Plainly plainly(order_, floor);
    Size cell = sweep.offset >> page.shift;
    Page::Plane own = plane_for(sweep.use);
    for (const Stamp* cells : page.cells) {
        if (cells && plainly.unordered(cells[cell], sweep.stamp)) return false;
    }
    return page.cells[own] && (page.newest[own] = page.cells[own][cell] = sweep.stamp);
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
            if (old.use == sweep.use) same = &old;
            continue;
        }
        bool is_settled = old.stamp - plainly.floor < plainly.span;
        if (is_settled || !(is_write(old.use) || is_write(sweep.use))) continue;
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
    for (int which = 0; which < Page::planes; which++) {
        const Stamp* coarse = std::exchange(page.cells[which], nullptr);
        Stamp* cells = coarse ? plane(page, Page::Plane(which)) : nullptr;
        for (Size i = 0; cells && i < Size(page.extent) >> shift; i++)
            cells[i] = coarse[i >> finer];
    }
}

// Null past the cap on shadow memory.
Stamp* RaceDetector::plane(Page& page, Page::Plane which) {
    Stamp*& cells = page.cells[which];
    return cells
               ?: cells =
                      static_cast<Stamp*>(arena_.take((page.extent >> page.shift) * sizeof(Stamp)));
}

void RaceDetector::remember(Page& page, const Sweep& sweep, Stamp floor, bool is_shared) {
    Page::Plane which = plane_for(sweep.use), other = Page::Plane(which + 1);
    Stamp* cells = plane(page, which);
    if (!cells) return;
    Plainly plainly(order_, floor);
    bool is_settled = is_shared && page.newest[which] < order_.settled();
    bool keeps_others =
        which != Page::writes && !is_settled && any_unordered(page, which, sweep, plainly);
    if (Stamp* others = keeps_others ? plane(page, other) : nullptr) {
        each_cell(page, sweep, [=](Size i, Stamp now) {
            Stamp last = cells[i], kept = others[i];
            bool is_farther =
                ((kept ^ now) & plainly.thread_bits) > ((last ^ now) & plainly.thread_bits);
            bool stays =
                (plainly.unordered(last, now) ^ 1) | (plainly.unordered(kept, now) & is_farther);
            others[i] = stays ? kept : last;
        });
        page.newest[other] = sweep.stamp;
    }
    page.newest[which] = sweep.stamp;
    each_cell(page, sweep, [=](Size i, Stamp now) { cells[i] = now; });
}

void RaceDetector::compare(Page& page, Page::Plane which, const Sweep& sweep, const Lanes& lanes,
                           Stamp floor) {
    Plainly plainly(order_, floor);
    const Access& access = lanes.access;
    if (reported_[access.site] || !any_unordered(page, which, sweep, plainly)) return;
    each_cell(page, sweep, [&](Size cell, Stamp now) {
        Stamp stamp = page.cells[which][cell];
        unsigned lane = StampFormat::lane(now);
        if (!plainly.unordered(stamp, now) || reported_[access.site] ||
            !is_race(stamp, access, lane))
            return;
        const Access& earlier = code_.accesses[StampFormat::site(stamp)];
        if (!access.strong && earlier.use() == Use::strong_write &&
            is_observed(page, cell, earlier, lane))
            return;
        Size at = (cell << page.shift) - sweep.offset,
             gaps = (lane - lanes.first) * (lanes.stride - access.size);
        // Writing what another thread has written changes nothing for any reader or writer.
        Stamp written = page.cells[Page::writes] ? page.cells[Page::writes][cell] : 0;
        if (lanes.storing && written > order_.first() - floor &&
            earlier.use() != Use::strong_write &&
            std::memcmp(lanes.storing + (at - gaps), lanes.memory + at, Size(1) << page.shift) ==
                0) {
            return;
        }
        if (reads_count_beside_append(earlier, access) ||
            reads_count_beside_append(access, earlier))
            return;
        reported_[access.site] = true;
        if (lanes.address < shared_window && is_ordered_by_look_back(code_, earlier, access))
            return;
        report_(access, lane, lanes.address + at, stamp);
    });
}

// A strong write is ordered before whatever follows a strong read that has seen it. So the last
// block to take a ticket may reset the count with a plain store.
bool RaceDetector::is_observed(const Page& page, Size cell, const Access& write,
                               unsigned lane) const {
    for (auto which : {Page::strong_writes, Page::reads}) {
        Stamp last = page.cells[which] ? page.cells[which][cell] : 0;
        const Access& read = code_.accesses[StampFormat::site(last)];
        bool reaches =
            write.scope == Scope::block ? read.scope == write.scope : read.scope != Scope::block;
        if (last && read.observes && reaches && order_.is_before(last, lane)) return true;
    }
    return false;
}

bool RaceDetector::is_race(Stamp earlier, const Access& access, unsigned lane) const {
    const Access& other = code_.accesses[StampFormat::site(earlier)];
    if (other.strong && access.strong) {
        bool is_near = order_.format.team(earlier) == order_.format.team(order_.first());
        if (is_near || std::min(other.scope, access.scope) != Scope::block) return false;
    }
    return !order_.is_before(earlier, lane);
}

}  // namespace cuferry::cpu
