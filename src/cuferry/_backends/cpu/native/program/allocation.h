// The memory that the program allocates through the runtime API.
#pragma once

#include "api.h"

namespace cuferry::cpu {

// Whether it is for the program to free.
inline bool is_allocated(const Allocation& allocation) {
    Space space = allocation.space;
    return allocation.owned && !allocation.freed && space != Space::symbol &&
           space != Space::managed_symbol;
}

inline bool is_managed(std::optional<Space> space) {
    return space == Space::managed || space == Space::managed_symbol;
}

inline bool is_pinned(std::optional<Space> space) {
    return space == Space::pinned || space == Space::registered;
}

// Empty unless all the bytes lie in one allocation that has not been freed.
std::optional<Space> space_of(const void* pointer, Size size = 1);

// Ends the program if this memory, which the host is about to free, is CUDA's.
void check_host_free(void* pointer, const char* call);

// Returns null if there is no room.
void* allocate(Size size, Space space, const char* call);
// Allocates into the program's variable.
cudaError_t allocate_into(void** target, Size size, Space space, const char* call);
// It holds zeros, as a GPU's fresh memory tends to, but counts as unwritten. Needs Memory's mutex.
void make_fresh(Allocation& allocation);

// Whether it is the start of an allocation in one of these spaces.
cudaError_t check_free(void* pointer, std::initializer_list<Space> spaces, const char* call,
                       Range* bytes);
void release(Address start, const Origin& origin);
// Both, after waiting for the device.
cudaError_t free_now(void* pointer, std::initializer_list<Space> spaces, const char* call);

// A pool or a graph, which decides what becomes of an allocation when it is freed. Such memory
// outlives a reset of the device.
struct Owner {
    virtual ~Owner() = default;
    // Called with Memory's mutex held. False if it keeps the addresses.
    virtual bool take_back(Allocation& allocation) = 0;
};

// Needs Memory's mutex. Null removes it.
void set_owner(Address start, std::shared_ptr<Owner> owner);

// Needs Memory's mutex. advice.cpp has it.
void forget_advice(Address start);

// For cudaDeviceReset.
void release_all();

}  // namespace cuferry::cpu
