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

    // `wider` is the logarithm of the cells that each lane has.
    bool any_unordered(const Stamp* cells, unsigned count, Stamp first, unsigned wider) const {
        Word found = 0;
        if (wider) {
            for (unsigned i = 0; i < count; i++)
                found |= unordered(cells[i], first + (i >> wider) * next_lane);
        } else {
            for (unsigned i = 0; i < count; i++, first += next_lane)
                found |= unordered(cells[i], first);
        }
        return found;
    }
};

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
    Sweep sweep{first, u16(offset), u16(lanes.count), u8(shift), access.use()};
    if (!page.has_cells) {
        if (!is_shared && add_sweep(page, sweep)) return;
        make_cells(page, shift);
    }
    if (shift < page.shift) refine(page, shift);
    // A team's shared memory is used again by its later blocks, whose stamps are all greater.
    Stamp floor = is_shared ? 0 : order_.first();
    for (auto which : {Page::writes, Page::strong_writes, Page::other_strong_writes, Page::reads,
                       Page::other_reads}) {
        bool of_reads = which == Page::reads || which == Page::other_reads;
        if (!page.cells[which] || (is_shared && page.newest[which] < order_.settled())) continue;
        if (access.writes || !of_reads) compare(page, which, sweep, lanes, floor);
    }
    remember(page, sweep, floor);
}

// True if the page's sweeps are plainly ordered before this one, and can take it in.
bool RaceDetector::add_sweep(Page& page, const Sweep& sweep) {
    Plainly plainly(order_, order_.first());
    Sweep* same = nullptr;
    for (Sweep& old : List<Sweep>{page.sweeps, page.sweeps + page.sweep_count}) {
        if (old.offset >= sweep.end() || sweep.offset >= old.end()) continue;
        bool alike =
            old.offset == sweep.offset && old.count == sweep.count && old.shift == sweep.shift;
        bool settled = old.stamp - plainly.floor < plainly.span;
        if (alike && !plainly.unordered(old.stamp, sweep.stamp)) {
            if (old.use == sweep.use) same = &old;
        } else if (!settled && (is_write(old.use) || is_write(sweep.use))) {
            return false;
        }
    }
    if (!same && page.sweep_count == Page::most_sweeps) return false;
    if (same) std::rotate(same, same + 1, page.sweeps + page.sweep_count--);
    page.sweeps[page.sweep_count++] = sweep;
    return true;
}

void RaceDetector::make_cells(Page& page, unsigned shift) {
    List<Sweep> sweeps{page.sweeps, page.sweeps + page.sweep_count};
    for (const Sweep& sweep : sweeps) shift = std::min<unsigned>(shift, sweep.shift);
    page.has_cells = true, page.shift = shift;
    for (const Sweep& sweep : sweeps) remember(page, sweep, ~Stamp(0));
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

void RaceDetector::remember(Page& page, const Sweep& sweep, Stamp floor) {
    Page::Plane which = plane_for(sweep.use), other = Page::Plane(which + 1);
    unsigned wider = sweep.shift - page.shift, first = sweep.offset >> page.shift,
             count = sweep.count << wider;
    Stamp* cells = plane(page, which);
    if (!cells) return;
    cells += first;
    Plainly plainly(order_, floor);
    if (which != Page::writes && plainly.any_unordered(cells, count, sweep.stamp, wider)) {
        Stamp* others = plane(page, other);
        for (unsigned i = 0; others && i < count; i++) {
            Stamp now = sweep.stamp + (i >> wider) * next_lane, last = cells[i],
                  kept = others[first + i];
            bool is_farther =
                ((kept ^ now) & plainly.thread_bits) > ((last ^ now) & plainly.thread_bits);
            bool stays =
                (plainly.unordered(last, now) ^ 1) | (plainly.unordered(kept, now) & is_farther);
            others[first + i] = stays ? kept : last;
        }
        page.newest[other] = sweep.stamp;
    }
    page.newest[which] = sweep.stamp;
    if (wider) {
        for (unsigned i = 0; i < count; i++) cells[i] = sweep.stamp + (i >> wider) * next_lane;
    } else {
        Stamp now = sweep.stamp;
        for (unsigned i = 0; i < count; i++, now += next_lane) cells[i] = now;
    }
}

void RaceDetector::compare(Page& page, Page::Plane which, const Sweep& sweep, const Lanes& lanes,
                           Stamp floor) {
    unsigned wider = sweep.shift - page.shift, first = sweep.offset >> page.shift,
             count = sweep.count << wider;
    const Stamp* cells = page.cells[which] + first;
    Plainly plainly(order_, floor);
    if (!plainly.any_unordered(cells, count, sweep.stamp, wider) || reported_[lanes.access.site])
        return;
    for (unsigned i = 0; i < count; i++) {
        unsigned number = i >> wider;
        if (!plainly.unordered(cells[i], sweep.stamp + number * next_lane)) continue;
        if (!is_race(cells[i], lanes.access, lanes.first + number)) continue;
        // Writing what another thread has written changes nothing for any reader or writer.
        Stamp written = page.cells[Page::writes] ? page.cells[Page::writes][first + i] : 0;
        Size at = Size(i) << page.shift;
        if (lanes.storing && written > order_.first() - floor &&
            code_.accesses[StampFormat::site(cells[i])].use() != Use::strong_write &&
            std::memcmp(lanes.storing + at, lanes.memory + at, Size(1) << page.shift) == 0) {
            continue;
        }
        reported_[lanes.access.site] = true;
        const Access& earlier = code_.accesses[StampFormat::site(cells[i])];
        if (lanes.address < shared_window && is_ordered_by_look_back(code_, earlier, lanes.access))
            return;
        if (reads_count_beside_append(earlier, lanes.access) ||
            reads_count_beside_append(lanes.access, earlier))
            return;
        report_(lanes.access, lanes.first + number, lanes.address + at, cells[i]);
        return;
    }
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
