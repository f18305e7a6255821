#include "global_memory.h"

#include <fstream>

namespace cuferry::cpu {

GlobalMemory::GlobalMemory(const Launch& launch, const Code& code, bool finds_races)
    : launch_(launch), finds_races_(finds_races) {
    if (!finds_races) return;
    LockedMemory memory;
    for (int use = 0; use < 4; use++) {
        for (Provenance provenance : code.bases[use]) {
            if (provenance.kind == Provenance::unknown) uses_anywhere_ |= 1 << use;
            if (Allocation* found = memory->find(base_of(provenance)))
                uses_[found->bytes.start] |= 1 << use;
        }
    }
}

bool GlobalMemory::may_race(const Allocation& allocation) {
    unsigned uses =
        uses_anywhere_ | (uses_.count(allocation.bytes.start) ? uses_[allocation.bytes.start] : 0);
    auto has = [&](Use use) { return uses >> int(use) & 1; };
    return has(Use::write) || (has(Use::strong_write) && has(Use::read));
}

Address GlobalMemory::base_of(Provenance provenance) const {
    Address base = provenance.kind == Provenance::variable ? provenance.id : 0;
    Range parameters{0, launch_.kernel->signature.parameter_bytes};
    if (provenance.kind == Provenance::parameter && parameters.holds(provenance.id, sizeof base)) {
        std::memcpy(&base, static_cast<const char*>(launch_.parameters) + provenance.id,
                    sizeof base);
    }
    return base;
}

ShadowArena& GlobalMemory::new_arena() {
    LockedMemory lock;
    return arenas_.emplace_back(shadow_bytes_);
}

GlobalMemory::Watch& GlobalMemory::watch(const Allocation& allocation) {
    auto found = watches_.find(allocation.bytes.start);
    if (found != watches_.end()) return found->second;
    Space space = allocation.space;
    bool on_device = space == Space::device || space == Space::heap || space == Space::symbol;
    Watch made{allocation.written};
    made.finds_races = finds_races_ && may_race(allocation);
    made.notes_touches = launch_.footprint == Launch::all ||
                         (launch_.footprint == Launch::host_visible && !on_device);
    if (made.finds_races || made.notes_touches) {
        Address origin = allocation.bytes.start / 16 * 16;
        made.shadow = std::make_unique<Shadow>(Range{origin, allocation.bytes.end() - origin});
    }
    return watches_[allocation.bytes.start] = std::move(made);
}

std::optional<Area> GlobalMemory::find(Address address) {
    Area area;
    if (Range given{address_of(launch_.parameters), launch_.kernel->signature.parameter_bytes};
        given.holds(address)) {
        area.bytes = given, area.is_read_only = true;
        return area;
    }
    LockedMemory memory;
    Allocation* allocation = memory->find(address);
    if (!launch_.checked) {
        // Reading the system's table takes a millisecond, but then one entry serves for thousands.
        if (!allocation || ++lookups_ > 4096) return find_mapping(address);
        area.bytes = allocation->reserved;
        return area;
    }
    if (!allocation || allocation->freed) return {};
    const Watch& found = watch(*allocation);
    area.bytes = allocation->usable_near(address);
    area.origin = allocation->bytes.start / 16 * 16;
    area.written = found.written.get(), area.shadow = found.shadow.get();
    area.finds_races = found.finds_races, area.notes_touches = found.notes_touches;
    return area;
}

// With no checks, a kernel may use whatever the process could.
std::optional<Area> GlobalMemory::find_mapping(Address address) {
    for (int tries = 0; tries < 2 && address >= null_page; tries++) {
        auto found =
            std::partition_point(mappings_.begin(), mappings_.end(),
                                 [&](const Area& area) { return area.bytes.end() <= address; });
        if (found != mappings_.end() && found->bytes.holds(address)) return *found;
        mappings_.clear();
        std::ifstream table("/proc/self/maps");
        for (std::string line; std::getline(table, line);) {
            Address start, end;
            char read, write;
            if (std::sscanf(line.c_str(), "%lx-%lx %c%c", &start, &end, &read, &write) != 4 ||
                read != 'r')
                continue;
            if (mappings_.empty() || mappings_.back().bytes.end() != start ||
                mappings_.back().is_read_only != (write != 'w')) {
                mappings_.emplace_back().bytes.start = start;
            }
            mappings_.back().bytes.size += end - start;
            mappings_.back().is_read_only = write != 'w';
        }
    }
    return {};
}

Address GlobalMemory::allocate(Size size, Size alignment) {
    LockedMemory memory;
    if (size > memory->heap_limit - std::min(memory->heap_used, memory->heap_limit)) return 0;
    Allocation* allocation = memory->allocate(size, Space::heap, std::max<Size>(alignment, 16));
    if (!allocation) return 0;
    memory->heap_used += size;
    Memory::clear(allocation->bytes);
    if (launch_.checked) allocation->written = std::make_shared<Written>(size);
    return allocation->bytes.start;
}

bool GlobalMemory::release(Address address) {
    LockedMemory memory;
    Allocation* allocation = memory->find(address);
    if (!allocation || allocation->space != Space::heap || allocation->bytes.start != address ||
        allocation->freed) {
        return false;
    }
    memory->heap_used -= allocation->bytes.size;
    memory->release(*allocation);
    // Another team may still be using it, by mistake.
    if (auto watch = watches_.extract(address)) released_.push_back(std::move(watch.mapped()));
    if (released_.size() > 1 << 17)
        released_.erase(released_.begin(), released_.begin() + (1 << 16));
    generation += launch_.checked;
    return true;
}

void GlobalMemory::finish(std::vector<Touch>& touches) {
    for (auto& [start, watch] : watches_) {
        if (watch.written) watch.written->settle();
    }
    for (Use use : {Use::read, Use::write, Use::strong_read, Use::strong_write}) {
        for (auto& [start, watch] : watches_) {
            if (watch.notes_touches) list_touches(*watch.shadow, use, touches);
        }
    }
}

}  // namespace cuferry::cpu
