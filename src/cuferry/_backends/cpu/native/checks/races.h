// Finds pairs of accesses that nothing orders.
#pragma once

#include "shadow.h"

namespace cuferry::cpu {

// Lanes that follow each other, and use elements that are evenly spaced.
struct Lanes {
    const Access& access;
    unsigned first, count;
    Address address;  // of the first lane's, as the kernel knows it
    Size stride;
    const char* memory;   // the same bytes
    const char* storing;  // what a plain store is about to put there, with no gaps
    Stamp when = 0;       // for a read that is noted late: the stamp that lane 0 had
};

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

    // What a cell keeps beside `now`, of its last access and the one that it kept beside that.
    Stamp other(Stamp last, Stamp kept, Stamp now) const {
        bool is_farther = ((kept ^ now) & thread_bits) > ((last ^ now) & thread_bits);
        return (unordered(last, now) ^ 1) | (unordered(kept, now) & is_farther) ? kept : last;
    }
};

inline Plane plane_for(const Access& access, bool is_shared) {
    if (!access.strong) return access.writes ? plain_writes : plain_reads;
    if (!access.writes) return strong_reads;
    return access.scope == Scope::block && !is_shared ? narrow_writes : strong_writes;
}

// Most scattered elements need no more than their own cells, in which all is plainly ordered.
class ElementCheck {
public:
    ElementCheck(const Order& order, const Access& access, bool is_shared)
        : plainly_(order, is_shared ? 0 : order.first()),
          first_(order.stamp(0, access.site)),
          own_(plane_for(access, is_shared)),
          conflicting_(low_bits(access.writes ? planes : plain_reads)),
          is_shared_(is_shared) {}

    // True if it has noted the access. Otherwise nothing has changed, and `check` must decide.
    [[gnu::always_inline]] bool passes(Page& page, Size offset, unsigned shift,
                                       unsigned lane) const {
        Stamp *cells = page.cells[own_], now = first_ + lane * StampFormat::next_lane;
        if (!cells || shift != page.shift) return false;
        Size cell = offset >> shift;
        for (unsigned which : Bits(page.kept & conflicting_)) {
            if (plainly_.unordered(page.cells[which][cell], now)) return false;
        }
        if (plainly_.unordered(cells[cell], now)) {  // another thread's read
            Stamp* others = page.cells[own_ + 1];
            if (!others) return false;
            others[cell] = plainly_.other(cells[cell], others[cell], now);
            if (is_shared_) page.newest[own_ + 1] = now;
        }
        cells[cell] = now;
        if (is_shared_) page.newest[own_] = now;
        return true;
    }

    // The same, for as long as lanes stay on a page of global memory, and no other thread has used
    // their cells. `addresses[lane] + base` is an offset. Returns the first lane that it has left.
    const u16* pass_unshared(Page& page, List<const u16> lanes, const Address* addresses,
                             Address base) const {
        Stamp *cells = page.cells[own_], first = first_, threads = plainly_.thread_bits;
        unsigned rest = page.kept & conflicting_ & ~(1u << own_), shift = page.shift;
        if (!cells || rest & (rest - 1)) return lanes.first;
        const Stamp* more = rest ? page.cells[lowest(rest)] : cells;
        for (; lanes.first < lanes.last; lanes.first++) {
            Size lane = *lanes.first, offset = addresses[lane] + base, cell = offset >> shift;
            if (offset >= Page::size) break;
            Stamp now = first + lane * StampFormat::next_lane, a = cells[cell], b = more[cell];
            if (((a ? a ^ now : 0) | (b ? b ^ now : 0)) & threads) break;
            cells[cell] = now;
        }
        return lanes.first;
    }

private:
    Plainly plainly_;
    Stamp first_;
    Plane own_;
    unsigned conflicting_;
    bool is_shared_;
};

class RaceDetector {
public:
    using Report = std::function<void(const Access&, unsigned lane, Address, Stamp other)>;

    RaceDetector(const Code& code, const Order& order, ShadowArena& arena, Report report)
        : code_(code),
          order_(order),
          arena_(arena),
          report_(std::move(report)),
          reported_(code.accesses.size()) {}

    // The caller has the page to itself. The lanes' bytes, of `1 << shift` each, lie within it.
    void check(Page& page, unsigned offset, unsigned shift, const Lanes& lanes, bool is_shared);

private:
    bool add_sweep(Page& page, const Sweep& sweep);
    void make_cells(Page& page, unsigned shift);
    void refine(Page& page, unsigned shift);
    Stamp* plane(Page& page, Plane which);
    void remember(Page& page, const Sweep& sweep, Stamp floor, bool is_shared);
    bool is_harmless(const Access& earlier, const Lanes& lanes, Size at, Size size,
                     unsigned lane) const;
    bool are_volatile_data(const Access& a, const Access& b) const;
    void compare(Page& page, Plane which, const Sweep& sweep, const Lanes& lanes, Stamp floor);
    bool is_observed(const Page& page, Size cell, const Access& write, unsigned lane) const;
    bool is_race(Stamp earlier, const Access& access, unsigned lane, bool is_shared) const;

    const Code& code_;
    const Order& order_;
    ShadowArena& arena_;
    Report report_;
    bool rewrites_ = false;  // the access being checked stores what another thread has just stored
    std::vector<bool> reported_;  // for each site
};

}  // namespace cuferry::cpu
