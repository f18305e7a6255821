// The memory that one launch may use, and the shadows that it keeps of it.
#pragma once

#include "team_memory.h"

namespace cuferry::cpu {

class GlobalMemory {
public:
    GlobalMemory(const Launch& launch, const Code& code, bool finds_races);

    // The usable bytes nearest to an address, which need not hold it.
    std::optional<Area> find(Address address);
    // The address that a parameter or a variable holds, or 0.
    Address base_of(Provenance provenance) const;
    ShadowArena& new_arena();
    bool ran_out_of_shadow() const { return shadow_bytes_ > most_shadow_bytes; }

    // For `malloc` and `free` in kernels. Null, or false, if that cannot be done.
    Address allocate(Size size, Size alignment = 16);
    bool release(Address address);
    // Changes with each `release`.
    std::atomic<Word> generation{0};

    // After all the teams have ended.
    void finish(std::vector<Touch>& touches);

private:
    struct Watch {
        std::shared_ptr<Written> written;
        std::unique_ptr<Shadow> shadow;
        bool finds_races, notes_touches;
    };

    bool may_race(const Allocation& allocation);
    Watch& watch(const Allocation& allocation);
    std::optional<Area> find_mapping(Address address);

    const Launch& launch_;
    const bool finds_races_;
    // A bit for each `Use`. Memory that is only read, or only used by atomics, needs no shadow.
    unsigned uses_anywhere_ = 0;
    std::map<Address, unsigned> uses_;
    std::map<Address, Watch> watches_;  // Memory's mutex guards these
    std::vector<Watch> released_;
    std::deque<ShadowArena> arenas_;
    std::vector<Area> mappings_;
    Size lookups_ = 0;
    std::atomic<Size> shadow_bytes_{0};
};

}  // namespace cuferry::cpu
