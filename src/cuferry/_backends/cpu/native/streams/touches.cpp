#include "touches.h"

namespace cuferry::cpu {
namespace {

bool stands_for(Use later, Use earlier) {
    return later == earlier || later == Use::write || earlier == Use::strong_read;
}

template <class T, class Condition>
void erase_if(std::vector<T>& values, Condition condition) {
    values.erase(std::remove_if(values.begin(), values.end(), condition), values.end());
}

}  // namespace

Range PendingTouches::stretch_around(Address address) const {
    auto next = stretches_.upper_bound(address);
    if (next != stretches_.end() && next->second.start <= address) {
        return {next->second.start, next->first - next->second.start};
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

void PendingTouches::add(Range range, const User& user, const Clock& before) {
    split(range.end());
    auto at = split(range.start);
    for (Address done = range.start; done < range.end(); done = at++->first) {
        Address next = at == stretches_.end() ? range.end() : at->second.start;
        if (next > done) {
            at = stretches_.emplace_hint(at, std::min(next, range.end()), Stretch{done, {}});
        }
        erase_if(at->second.users, [&](const User& earlier) {
            return before.covers(*earlier.work) && stands_for(user.use, earlier.use);
        });
        at->second.users.push_back(user);
        merge_with_previous(at);
    }
}

void PendingTouches::forget(Range range) {
    auto first = (split(range.end()), split(range.start));
    stretches_.erase(first, stretches_.upper_bound(range.end()));
}

void PendingTouches::drop_finished(const Clock& finished) {
    if (stretches_.size() < 2 * kept_ + 1024) return;
    for (auto at = stretches_.begin(); at != stretches_.end();) {
        erase_if(at->second.users, [&](const User& user) { return finished.covers(*user.work); });
        at = at->second.users.empty() ? stretches_.erase(at) : std::next(at);
    }
    kept_ = stretches_.size();
}

}  // namespace cuferry::cpu
