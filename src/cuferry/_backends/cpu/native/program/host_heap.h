// Remembers the host's own memory, to say where a stray pointer came from and how large a copy may
// be. Each program's malloc and free call in here: see `loader.c`.
#pragma once

#include "report.h"

namespace cuferry::cpu {

class HostHeap {
public:
    static void start();
    // For a crash, after which the lock may be in any state.
    static void stop();

    static void remember(void* pointer, Size size);
    static void forget(void* pointer);
    // While one lives, what its thread allocates is the engine's own, and is not remembered.
    struct Pause {
        Pause();
        ~Pause();
    };
    // Notes the calls that have just allocated `pointer`.
    static void trace(void* pointer);

    // The allocation that holds `address`, or what is left of an array that the calling thread has
    // passed to a copy. Empty if there is neither.
    static Range range_around(Address address);
    static std::optional<Record> describe(Address address);
};

}  // namespace cuferry::cpu
