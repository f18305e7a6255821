// The part of TeamMemory that says what is wrong with an access.
#include <unistd.h>

#include "execution.h"

namespace cuferry::cpu {
namespace {

bool is_mapped(Address address) {
    Address page = sysconf(_SC_PAGESIZE);
    unsigned char resident;
    return mincore(reinterpret_cast<void*>(address / page * page), 1, &resident) == 0;
}

Record describe_range(const char* space, const std::string& name, Range range) {
    return Record()
        .text("space", space)
        .text("name", name)
        .number("start", range.start)
        .number("size", range.size);
}

const char* action_of(const Access& access) {
    return access.is_atomic ? "updates" : access.writes ? "writes" : "reads";
}

const char* race_remedy(const Access& a, const Access& b, bool same_block, bool same_warp,
                        bool has_fences) {
    if (a.is_volatile && b.is_volatile) {
        return "`volatile` neither orders accesses nor makes them atomic. Use an atomic, a "
               "barrier, or "
               "__threadfence() on both sides of a lock or a signal.";
    }
    if (a.strong && b.strong) {
        return "An atomic with the scope of a block does not exclude other blocks. Drop the _block "
               "from its name, or widen its scope.";
    }
    if (a.updates && b.updates) {
        return "Several threads update this value. Use an atomic such as atomicAdd, or hold a lock "
               "with __threadfence() after taking it and before releasing it.";
    }
    if (a.is_atomic || b.is_atomic) {
        return same_block
                   ? "Put __syncthreads() between the atomics and the plain access, or make it "
                     "atomic too, as with cuda::atomic_ref."
                   : "While other threads change a value with atomics, every access to it must be "
                     "atomic. Read or set it in another launch, or with cuda::atomic_ref.";
    }
    if (same_warp) {
        return "Put __syncthreads() between the two accesses, or __syncwarp() if only the lanes of "
               "a warp share the data. Otherwise give each thread its own element.";
    }
    if (same_block)
        return "Put __syncthreads() between the two accesses, or give each thread its own element.";
    if (has_fences) {
        return "The writer needs __threadfence() before it signals, and the reader after it has "
               "seen the signal.";
    }
    return "Blocks run in no fixed order. Write to a second array, or split the kernel into two "
           "launches. A signal between blocks needs __threadfence() on both sides.";
}

}  // namespace

Record TeamMemory::describe_shared(Size number) const {
    const SharedVariable& variable = team_.code.shared[number];
    Range bytes{shared_window + variable.bytes.start,
                number ? variable.bytes.size : team_.launch.shared_bytes};
    return describe_range(number ? "shared" : "dynamic shared", variable.name, bytes);
}

// The memory that a kernel may use, at or next to an address.
std::optional<Record> TeamMemory::describe(const Access& access, Address address) {
    if (address - shared_window < window_size) return describe_shared(shared_near(access, address));
    if (address - local_window < window_size) {
        Access anywhere = access;
        anywhere.space = Access::generic;
        return describe_range("local", "", find_area(anywhere, address)->bytes);
    }
    LockedMemory memory;
    Allocation* allocation = memory->find(address);
    return allocation ? std::optional(allocation->describe(address)) : std::nullopt;
}

Record TeamMemory::describe_access(const char* kind, const Op* op, const Access& access,
                                   unsigned lane, Address address) {
    return team_.describe(kind, op, lane)
        .text("action", action_of(access))
        .number("address", address);
}

void TeamMemory::reject(const Op* op, const Access& access, unsigned lane, Address address) {
    Provenance from = access.provenance;
    // An offset in these spaces has 32 bits, so one that is negative looks huge.
    if (access.space >= Access::shared) address -= address & window_size / 2 ? window_size : 0;
    Address window =
        from.kind == Provenance::shared || access.space == Access::shared ? shared_window
        : from.kind == Provenance::local || access.space == Access::local ? local_window
                                                                          : 0;
    std::optional<Record> memory =
        describe(access, window && address - window >= window_size ? window : address);
    const char* kind = "out-of-bounds";
    Size size = access.size;
    bool wrapped = false;
    if (memory) {
        LockedMemory table;
        Allocation* allocation = table->find(address);
        if (allocation && allocation->freed) {
            kind = "use-after-free";
        } else if (address % access.alignment) {
            kind = "misaligned", size = access.alignment;
        }
    } else if (address < null_page) {
        kind = "null-pointer";
    } else {
        // It is an overrun if the pointer that it is computed from is good.
        Address base = team_.execution.global.base_of(from);
        std::optional<Record> host;
        if (!(memory = describe(access, base)) && team_.launch.describe_host_memory)
            host = team_.launch.describe_host_memory(address);
        if (!memory && !host && !is_mapped(address))
            memory = describe(access, base = areas_[access.site].bytes.start);
        if (!memory && (host || is_mapped(address))) kind = "host-pointer-on-device", memory = host;
        wrapped =
            s64(base - address) >= s64(1) << 30 && base - address <= (Word(1) << 31) * access.size;
        if (access.finds_callee && *kind == 'h') {
            team_.fail(kind, op, lane, "a virtual member is used on an object that the host built",
                       "An object holds a pointer to the virtual functions of the side that built "
                       "it. Build it in a kernel, with `new` or placement `new`.");
        }
    }
    Record record = describe_access(kind, op, access, lane, address);
    if (access.is_matrix && *kind == 'm') {
        record.text("remedy",
                    "Start a matrix at a multiple of 32 bytes, and make its leading "
                    "dimension a multiple of 16 bytes.");
    }
    const Launch& launch = team_.launch;
    std::vector<Word> counts{launch.block.count(), launch.block.count() * launch.grid.count()};
    for (Range parameter : launch.kernel->signature.parameters) {
        if (parameter.size != 4 && parameter.size != 8) continue;
        std::memcpy(&counts.emplace_back(),
                    static_cast<const char*>(launch.parameters) + parameter.start, parameter.size);
    }
    record.number("size", size)
        .numbers("counts", counts.data(), counts.size())
        .number("element", access.size / access.elements)
        .number("wrapped", +wrapped);
    throw Mistake{memory ? record.record("memory", *memory) : record};
}

void TeamMemory::reject_free(const Op* op, unsigned lane, Address address) {
    Record record =
        team_.describe("bad-free", op, lane).text("action", "frees").number("address", address);
    std::optional<Record> memory = describe({}, address);
    if (!memory && team_.launch.describe_host_memory)
        memory = team_.launch.describe_host_memory(address);
    throw Mistake{memory ? record.record("memory", *memory) : record};
}

void TeamMemory::report_race(const Access& access, unsigned lane, Address address, Stamp stamp) {
    const StampFormat& stamps = order->format;
    const Access& other = team_.code.accesses[stamps.site(stamp)];
    if (stamps.team(stamp) != team_.number) team_.code.blocks_race = true;
    team_.execution.warn(team_.number, "race", access.place, other.place, [&] {
        auto [block, thread] = team_.shape.position(team_.number, lane);
        auto [other_block, other_thread] =
            team_.shape.position(stamps.team(stamp), stamps.lane(stamp));
        auto warp_of = [&](Index at) {
            return ((at.z * team_.shape.block.y + at.y) * team_.shape.block.x + at.x) / warp_size;
        };
        bool same_block = std::memcmp(&block, &other_block, sizeof block) == 0;
        bool same_warp = same_block && warp_of(thread) == warp_of(other_thread);
        Record earlier, record = describe_access("race", current_, access, lane, address);
        earlier.text("action", action_of(other)).records("places", describe_places(other.place));
        earlier.index("block", other_block).index("thread", other_thread);
        record.number("size", access.size).record("other", earlier);
        record.text("remedy",
                    race_remedy(access, other, same_block, same_warp, team_.code.has_fences));
        std::optional<Record> memory = describe(access, address);
        return memory ? record.record("memory", *memory) : record;
    });
}

void TeamMemory::report_unwritten(const Op* op, const Access& access, unsigned lane,
                                  Address address) {
    team_.execution.warn(team_.number, "uninitialised", access.place, nullptr, [&] {
        Record record = describe_access("uninitialised", op, access, lane, address);
        record.number("size", access.size / access.elements);
        auto fills = [&](const Copied& copied) { return copied.bytes.holds(address); };
        if (std::any_of(copies.begin(), copies.end(), [&](auto& entry) {
                return std::any_of(entry.second.begin(), entry.second.end(), fills);
            }))
            record.text("remedy", "An asynchronous copy to it has begun. Wait for the copy first.");
        std::optional<Record> memory = describe(access, address);
        return memory ? record.record("memory", *memory) : record;
    });
}

}  // namespace cuferry::cpu
