#include "deferred.h"

#include "../run/lane_loops.h"

namespace cuferry::cpu {

void DeferredStores::prepare(LoopCall& call) {
    call.store = stores_, call.stores_end = std::end(stores_), call.hulls = hulls_;
}

// Whether each lane has a stretch of memory to itself, for all that it does at these sites.
bool DeferredStores::are_apart(const LoopCall& call, Word sites) {
    owned_.clear();
    for (const Hull* lane = hulls_; lane < call.hulls; lane += call.sites) {
        Hull own = Hull::none();
        for (Word left = sites; left; left &= left - 1) own.add(lane[lowest(left)]);
        if (own.end) owned_.push_back(own);
    }
    auto ascend = [&] {
        auto reaches = [](Hull a, Hull b) { return a.end > b.start; };
        return std::adjacent_find(owned_.begin(), owned_.end(), reaches) == owned_.end();
    };
    if (ascend()) return true;
    std::sort(owned_.begin(), owned_.end(), [](Hull a, Hull b) { return a.start < b.start; });
    return ascend();
}

bool DeferredStores::commit(const LoopCall& call) {
    Hull wholes[most_deferring_accesses];
    for (Size site = 0; site < call.sites; site++) {
        Hull whole = Hull::none();
        for (Size at = site; at < Size(call.hulls - hulls_); at += call.sites)
            whole.add(hulls_[at]);
        wholes[site] = whole;
    }
    // Each site that stores is judged with all those that reach its memory, even through others.
    for (Word left = call.storing_sites; left;) {
        Hull joint = wholes[lowest(left)];
        Word sites = Word(1) << lowest(left);
        for (Word known = 0; std::exchange(known, sites) != sites;) {
            for (Size site = 0; site < call.sites; site++) {
                if (joint.meets(wholes[site])) joint.add(wholes[site]), sites |= Word(1) << site;
            }
        }
        if (joint.end && !are_apart(call, sites)) return false;
        left &= ~sites;
    }
    for (const LoopCall::Store& store : List<LoopCall::Store>{stores_, call.store}) {
        with_size(store.size(), [&](auto size) {
            std::memcpy(store.host(), &store.value, std::min<Size>(size, sizeof store.value));
        });
    }
    return true;
}

}  // namespace cuferry::cpu
