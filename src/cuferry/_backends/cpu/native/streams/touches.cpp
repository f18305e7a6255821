#include "touches.h"

#include <utility>

namespace cuferry::cpu {
namespace {

bool stands_for(Use later, Use earlier) {
    return later == earlier || later == Use::write || earlier == Use::strong_read;
}

template <class T, class Condition>
void erase_if(std::vector<T>& values, Condition condition) {
    values.erase(std::remove_if(values.begin(), values.end(), condition), values.end());
}

Range between(Address start, Address end) { return {start, end - start}; }

auto first_ending_after(const std::vector<Range>& pieces, Address address) {
    return std::partition_point(pieces.begin(), pieces.end(),
                                [&](Range piece) { return piece.end() <= address; });
}

// The piece or the gap in which `address` lies.
Range around(const std::vector<Range>& pieces, Address address) {
    auto next = first_ending_after(pieces, address);
    if (next != pieces.end() && next->start <= address) return *next;
    return between(next == pieces.begin() ? 0 : next[-1].end(),
                   next == pieces.end() ? ~Address(0) : next->start);
}

Range clipped(Range a, Range b) {
    return between(std::max(a.start, b.start), std::min(a.end(), b.end()));
}

bool includes(const Pieces& a, const Pieces& b) {
    auto same = [](Range x, Range y) { return x.start == y.start && x.size == y.size; };
    return !a || (b && std::equal(a->begin(), a->end(), b->begin(), b->end(), same));
}

void drop_outdated(std::vector<PendingTouches::User>& users, const PendingTouches::User& user,
                   const StreamClock& before) {
    // Users with other pieces would pile up, so past this many the oldest is forgotten.
    bool is_crowded = user.pieces && users.size() >= 16;
    erase_if(users, [&](const PendingTouches::User& earlier) {
        if (earlier.pieces && std::exchange(is_crowded, false)) return true;
        return before.covers(*earlier.work) && stands_for(user.use, earlier.use) &&
               includes(user.pieces, earlier.pieces);
    });
}

}  // namespace

std::optional<Range> first_common(Range range, const Pieces& a, const Pieces& b) {
    if (!a) return b ? first_common(range, b) : range;
    for (auto at = first_ending_after(*a, range.start); at != a->end(); ++at) {
        if (at->start >= range.end()) break;
        if (auto found = first_common(clipped(*at, range), b)) return found;
    }
    return {};
}

std::vector<Footprint> footprints_of(const std::vector<Touch>& touches) {
    constexpr Size fewest_joined = 64, widest_gap = 1 << 20;
    auto is_break = [](const Touch& a, const Touch& b) {
        return a.use != b.use || b.bytes.start - a.bytes.end() > widest_gap;
    };
    std::vector<Footprint> found;
    for (auto first = touches.begin(), end = first; first != touches.end(); first = end) {
        end = std::adjacent_find(first, touches.end(), is_break);
        if (end != touches.end()) ++end;
        if (Size(end - first) < fewest_joined) {
            for (; first != end; ++first) found.push_back({first->bytes, first->use});
            continue;
        }
        auto pieces = std::make_shared<std::vector<Range>>(end - first);
        std::transform(first, end, pieces->begin(), [](const Touch& each) { return each.bytes; });
        found.push_back({between(first->bytes.start, end[-1].bytes.end()), first->use, pieces});
    }
    return found;
}

Range PendingTouches::stretch_around(Address address) const {
    auto next = stretches_.upper_bound(address);
    if (next != stretches_.end() && next->second.start <= address) {
        Range same = between(next->second.start, next->first);
        for (const User& user : next->second.users) {
            if (user.pieces) same = clipped(same, around(*user.pieces, address));
        }
        return same;
    }
    Address start = next == stretches_.begin() ? 0 : std::prev(next)->first;
    return {start, (next == stretches_.end() ? ~Address(0) : next->second.start) - start};
}

PendingTouches::Stretches::iterator PendingTouches::split(Address address) {
    auto at = stretches_.upper_bound(address);
    if (at != stretches_.end() && at->second.start < address) {
        stretches_.emplace_hint(at, address, at->second);
        at->second.start = address;
    }
    return at;
}

void PendingTouches::merge_with_previous(Stretches::iterator at) {
    if (at == stretches_.begin()) return;
    auto previous = std::prev(at);
    if (previous->first != at->second.start || previous->second.users != at->second.users) return;
    at->second.start = previous->second.start;
    stretches_.erase(previous);
}

void PendingTouches::add(Range range, const User& user, const StreamClock& before) {
    split(range.end());
    auto at = split(range.start);
    for (Address done = range.start; done < range.end(); done = at++->first) {
        Address next = at == stretches_.end() ? range.end() : at->second.start;
        if (next > done) {
            at = stretches_.emplace_hint(at, std::min(next, range.end()), Stretch{done, {}});
        }
        drop_outdated(at->second.users, user, before);
        at->second.users.push_back(user);
        merge_with_previous(at);
    }
}

void PendingTouches::forget(Range range) {
    auto first = (split(range.end()), split(range.start));
    stretches_.erase(first, stretches_.upper_bound(range.end()));
}

void PendingTouches::drop_finished(const StreamClock& finished) {
    if (stretches_.size() < 2 * kept_ + 1024) return;
    for (auto at = stretches_.begin(); at != stretches_.end();) {
        erase_if(at->second.users, [&](const User& user) { return finished.covers(*user.work); });
        at = at->second.users.empty() ? stretches_.erase(at) : std::next(at);
    }
    kept_ = stretches_.size();
}

}  // namespace cuferry::cpu
