#include "variant.h"

namespace cuferry::cpu {

Variant::Variant(const Region& region, std::vector<s64> given)
    : region(region), key(std::move(given)) {
    if (key.empty()) return;
    const Op* end = region.first + key[0];
    std::map<Slot, bool> slot_varies, is_needed;
    for (Size i = 0; i < region.inputs.size(); i++) slot_varies[region.inputs[i]] = key[1 + i];
    const s64* next = &key[0] + 1 + region.inputs.size();
    for (const Op* op = region.first; op < end; op++) {
        bool it_varies = false;
        if (op->access) {
            accesses.push_back({next[0], next[1], next[2], next[3]}), next += 4;
            it_varies = !accesses.back().is_uniform;
        } else {
            for (Slot slot : op->in) it_varies |= slot_varies[slot];
        }
        varies.push_back(it_varies), passes += it_varies ? passes_of(*op) : 0;
        for (Size i = 0; i < op->out.size(); i++)
            slot_varies[op->out[i]] = it_varies, is_needed[op->out[i]] = op->escapes >> i & 1;
    }
    for (const Op* op = end; op < region.end; op++) {
        for (Slot slot : op->in) {
            if (is_needed.count(slot)) is_needed[slot] = true;
        }
    }
    for (auto [slot, needed] : is_needed) {
        if (needed) outputs.push_back({slot, slot_varies[slot]}), needs_lanes |= slot_varies[slot];
    }
}

}  // namespace cuferry::cpu
