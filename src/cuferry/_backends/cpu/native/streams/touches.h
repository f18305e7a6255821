// The bytes that unfinished work uses.
#pragma once

#include "../engine.h"
#include "work.h"

namespace cuferry::cpu {

inline bool is_write(Use use) { return use == Use::write || use == Use::strong_write; }

// Whether two unordered uses of the same bytes are a race.
inline bool conflict(Use a, Use b) {
    return (is_write(a) || is_write(b)) && std::min(a, b) < Use::strong_read;
}

// Many small ranges in order, such as one member of each struct. Null stands for all bytes.
using Pieces = std::shared_ptr<const std::vector<Range>>;

// The first bytes within `range` that are in both.
std::optional<Range> first_common(Range range, const Pieces& a, const Pieces& b = nullptr);

// One use of `pieces` within `bounds`.
struct Footprint {
    Range bounds;
    Use use;
    Pieces pieces;
};

// Joins long runs of neighbours, which would cost too much as entries of their own.
std::vector<Footprint> footprints_of(const std::vector<Touch>& touches);

// Disjoint stretches of memory, each with its users. A use is dropped when a later one is ordered
// after it and conflicts with all that it does, so the table does not grow with the amount of work.
class CUFERRY_EXPORT PendingTouches {
public:
    struct User {
        std::shared_ptr<Work> work;
        Use use;
        Pieces pieces;

        bool operator==(const User& other) const {
            return work == other.work && use == other.use && pieces == other.pieces;
        }
    };

    // Calls `visit(bytes, user)` for each user of a stretch that lies partly in `range`.
    template <class Visit>
    void for_each(Range range, Visit visit) const {
        for (auto at = stretches_.upper_bound(range.start); at != stretches_.end(); ++at) {
            Address start = std::max(at->second.start, range.start);
            if (start >= range.end()) break;
            Range common{start, std::min(at->first, range.end()) - start};
            for (const User& user : at->second.users) visit(common, user);
        }
    }

    // The stretch around `address` throughout which the users are the same.
    Range stretch_around(Address address) const;

    // `before` covers the work that is finished or ordered before this user.
    void add(Range range, const User& user, const StreamClock& before);
    void forget(Range range);
    // Takes time only in proportion to what has been added.
    void drop_finished(const StreamClock& finished);
    void clear() { stretches_.clear(), kept_ = 0; }

private:
    struct Stretch {
        Address start;
        std::vector<User> users;
    };
    using Stretches = std::map<Address, Stretch>;  // by their ends

    // Returns the first stretch from `address` on.
    Stretches::iterator split(Address address);
    void merge_with_previous(Stretches::iterator at);

    Stretches stretches_;
    Size kept_ = 0;  // by the last `drop_finished`
};

}  // namespace cuferry::cpu
