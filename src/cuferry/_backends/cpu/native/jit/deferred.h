// Lanes that run a loop one after another only list their stores. Those are made afterwards, if no
// lane used what another would have written, and then nothing can tell that they were not in step.
#pragma once

#include <vector>

#include "../code/region.h"
#include "interface.h"

namespace cuferry::cpu {

class DeferredStores {
public:
    void prepare(LoopCall& call);
    // False if it has made none, since the lanes may have met.
    bool commit(const LoopCall& call);

private:
    bool are_apart(const LoopCall& call, Word sites);

    // The system gives these their pages only when they are touched.
    LoopCall::Store stores_[1 << 20];
    Hull hulls_[LoopCall::most_lanes * most_deferring_accesses];
    std::vector<Hull> owned_;
};

}  // namespace cuferry::cpu
