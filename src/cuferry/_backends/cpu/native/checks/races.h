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
    void check_sweep(Page& page, unsigned offset, unsigned shift, const Lanes& lanes,
                     bool is_shared);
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
