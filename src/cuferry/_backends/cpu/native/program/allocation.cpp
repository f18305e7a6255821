// The runtime API: allocating and freeing.
#include "allocation.h"

#include <unistd.h>

#include "device.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

constexpr Size pitch_alignment = 512;

// Both are by the allocation's start, and need Memory's mutex.
auto& owners() { return lasting<std::map<Address, std::shared_ptr<Owner>>>(); }
auto& host_flags() { return lasting<std::map<Address, unsigned>>(); }

// Needs Memory's mutex.
void discard(Allocation& allocation) {
    Address start = allocation.bytes.start;
    owners().erase(start), host_flags().erase(start), forget_advice(start);
    Memory::instance().release(allocation);
}

Origin here() {
    Origin origin;
    return origin.capture(), origin;
}

const char* how_to_free(const Allocation* allocation, Address address) {
    if (!allocation)
        return "Free host memory as it was allocated: with free or delete, or not at all.";
    if (allocation->freed_by_reset)
        return "cudaDeviceReset frees all memory. Call it last, or not at all.";
    if (allocation->freed)
        return "Free it once. A class that frees it must not be copied shallowly.";
    if (allocation->bytes.start != address) return "Pass the address that the allocation gave.";
    switch (allocation->space) {
        case Space::device:
        case Space::managed:
            return "Free it with cudaFree.";
        case Space::pinned:
            return "Free it with cudaFreeHost.";
        case Space::heap:
            return "Only a kernel can free what a kernel allocated.";
        case Space::registered:
            return "Pass it to cudaHostUnregister, and then free it as it was allocated.";
        case Space::symbol:
        case Space::managed_symbol:
            break;
    }
    return "A variable is never freed.";
}

Record bad_free(Address address, const char* call, const char* remedy) {
    return bad_access("bad-free", call, "frees", address, 0).text("remedy", remedy);
}

cudaError_t allocate_now(void** target, Size size, Space space,
                         const char* call = __builtin_FUNCTION()) {
    return check_unsafe_call() ?: allocate_into(target, size, space, call);
}

cudaError_t allocate_rows(void** target, size_t* pitch, Size width, Size height, Size depth,
                          const char* call = __builtin_FUNCTION()) {
    Size rounded = round_up(width, pitch_alignment), size;
    if (rounded < width || __builtin_mul_overflow(rounded, height, &size) ||
        __builtin_mul_overflow(size, depth, &size)) {
        return refuse(cudaErrorMemoryAllocation);
    }
    cudaError_t error =
        give(pitch, rounded, call) ?: allocate_now(target, size, Space::device, call);
    if (error || !size) return error;
    LockedMemory memory;
    Allocation& allocation = *memory->find(address_of(*target));
    allocation.pitch = rounded, allocation.width = width;
    return cudaSuccess;
}

}  // namespace

std::optional<Space> space_of(const void* pointer, Size size) {
    LockedMemory memory;
    Allocation* allocation = memory->find(address_of(pointer));
    if (!allocation || allocation->freed) return {};
    if (!allocation->bytes.holds(address_of(pointer), size)) return {};
    return allocation->space;
}

void check_host_free(void* pointer, const char* call) {
    const char* remedy = nullptr;
    if (LockedMemory memory; Allocation* allocation = memory->find(address_of(pointer))) {
        if (allocation->space == Space::registered) return memory->release(*allocation);
        remedy = how_to_free(allocation, address_of(pointer));
    }
    if (remedy) fail(bad_free(address_of(pointer), call, remedy));
}

void make_fresh(Allocation& allocation) {
    Memory::clear(allocation.bytes);
    if (checking() == Checking::off || allocation.space == Space::pinned) return;
    allocation.written =
        std::make_shared<Written>(allocation.bytes.size, allocation.space == Space::managed);
}

void* allocate(Size size, Space space, const char* call) {
    if (size > Size(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)) return nullptr;
    auto origin = std::make_unique<Origin>();
    origin->capture();
    Address start;
    {
        LockedMemory memory;
        Allocation* allocation = memory->allocate(size, space);
        if (!allocation) return nullptr;
        allocation->name = call;
        allocation->origin = std::move(origin);
        try {
            make_fresh(*allocation);
        } catch (const std::bad_alloc&) {
            return memory->release(*allocation), nullptr;
        }
        start = allocation->bytes.start;
    }
    LockedOrdering()->forget({start, size});
    return reinterpret_cast<void*>(start);
}

cudaError_t allocate_into(void** target, Size size, Space space, const char* call) {
    if (cudaError_t error = give(target, nullptr, call); error || size == 0) return error;
    *target = allocate(size, space, call);
    if (!*target) return refuse(cudaErrorMemoryAllocation);
    LockedMemory()->find(address_of(*target))->holder = address_of(target);
    return cudaSuccess;
}

cudaError_t check_free(void* pointer, std::initializer_list<Space> spaces, const char* call,
                       Range* bytes) {
    Address address = address_of(pointer);
    const char* remedy;
    bool was_reset;
    {
        LockedMemory memory;
        Allocation* allocation = memory->find(address);
        if (allocation && !allocation->freed && allocation->bytes.start == address &&
            std::count(spaces.begin(), spaces.end(), allocation->space)) {
            return *bytes = allocation->bytes, cudaSuccess;
        }
        remedy = how_to_free(allocation, address);
        was_reset = allocation && allocation->freed_by_reset;
    }
    if (checking() == Checking::off) return refuse(cudaErrorInvalidValue);
    if (!was_reset) fail(bad_free(address, call, remedy));
    // Destructors often run after the reset, and ignore the error, which is harmless.
    return refuse_and_explain(cudaErrorInvalidValue, bad_free(address, call, remedy));
}

void release(Address start, const Origin& origin) {
    LockedMemory memory;
    Allocation* allocation = memory->find(start);
    if (!allocation || allocation->freed) return;
    allocation->release = std::make_unique<Origin>(origin);
    auto owner = owners().find(start);
    if (owner != owners().end() && !owner->second->take_back(*allocation)) return;
    discard(*allocation);
}

cudaError_t free_now(void* pointer, std::initializer_list<Space> spaces, const char* call) {
    if (!pointer) return cudaSuccess;
    if (in_host_function()) return refuse(cudaErrorNotPermitted);
    if (cudaError_t error = check_unsafe_call()) return error;
    wait_for_device();
    Range bytes;
    return check_free(pointer, spaces, call, &bytes) ?: (release(bytes.start, here()), cudaSuccess);
}

void set_owner(Address start, std::shared_ptr<Owner> owner) {
    owner ? void(owners()[start] = std::move(owner)) : void(owners().erase(start));
}

void release_all() {
    Origin origin = here();
    LockedMemory memory;
    std::vector<Address> live;
    for (auto& [reserved, each] : memory->all()) {
        if (is_allocated(each) && !owners().count(each.bytes.start)) live.push_back(reserved);
    }
    for (Address start : live) {
        Allocation& allocation = *memory->find(start);
        allocation.freed_by_reset = true;
        allocation.release = std::make_unique<Origin>(origin);
        discard(allocation);
    }
    memory->heap_used = 0;
}

extern "C" {
cudaError_t cudaMalloc(void** target, size_t size) {
    return allocate_now(target, size, Space::device);
}

// The call from an object that cuferry-nvcc compiled: see `c_library.cpp`.
cudaError_t __wrap_cudaMallocManaged(void** target, size_t size, unsigned) {
    return allocate_now(target, size, Space::managed, "cudaMallocManaged");
}

// Another compiler built the caller, so its writes of zeros could not be told from no writes.
cudaError_t cudaMallocManaged(void** target, size_t size, unsigned flags) {
    cudaError_t error = __wrap_cudaMallocManaged(target, size, flags);
    if (!error && size) LockedMemory()->find(address_of(*target))->written.reset();
    return error;
}

cudaError_t cudaMallocHost(void** target, size_t size) {
    return allocate_now(target, size, Space::pinned);
}

cudaError_t cudaHostAlloc(void** target, size_t size, unsigned flags) {
    if (cudaError_t error = allocate_now(target, size, Space::pinned)) return error;
    LockedMemory memory;
    return host_flags()[address_of(*target)] = flags, cudaSuccess;
}

cudaError_t cudaMallocPitch(void** target, size_t* pitch, size_t width, size_t height) {
    return allocate_rows(target, pitch, width, height, 1);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* target, cudaExtent extent) {
    return give(target, cudaPitchedPtr{nullptr, 0, extent.width, extent.height})
               ?: allocate_rows(&target->ptr, &target->pitch, extent.width, extent.height,
                                extent.depth);
}

cudaError_t cudaFree(void* pointer) {
    return free_now(pointer, {Space::device, Space::managed}, __func__);
}

cudaError_t cudaFreeHost(void* pointer) { return free_now(pointer, {Space::pinned}, __func__); }

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned) {
    if (cudaError_t error = require(pointer && size) ?: check_unsafe_call()) return error;
    auto origin = std::make_unique<Origin>(here());
    LockedMemory memory;
    if (memory->find(address_of(pointer)) ||
        !memory->gap_around(address_of(pointer)).holds(address_of(pointer), size)) {
        return refuse(cudaErrorHostMemoryAlreadyRegistered);
    }
    memory->adopt({address_of(pointer), size}, Space::registered).origin = std::move(origin);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* pointer) {
    if (space_of(pointer) != Space::registered) return refuse(cudaErrorHostMemoryNotRegistered);
    return free_now(pointer, {Space::registered}, __func__);
}

cudaError_t cudaHostGetDevicePointer(void** target, void* pointer, unsigned) {
    return require(is_pinned(space_of(pointer))) ?: give(target, pointer);
}

cudaError_t cudaHostGetFlags(unsigned* target, void* pointer) {
    if (!is_pinned(space_of(pointer))) return refuse(cudaErrorInvalidValue);
    unsigned flags = cudaHostAllocMapped;  // as all of it is, with unified addressing
    if (LockedMemory memory; Allocation* allocation = memory->find(address_of(pointer))) {
        flags |= host_flags()[allocation->bytes.start];
    }
    return give(target, flags);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* target, const void* pointer) {
    std::optional<Space> space = space_of(pointer);
    cudaPointerAttributes found{};
    found.type = !space              ? cudaMemoryTypeUnregistered
                 : is_pinned(space)  ? cudaMemoryTypeHost
                 : is_managed(space) ? cudaMemoryTypeManaged
                                     : cudaMemoryTypeDevice;
    found.device = space ? 0 : cudaInvalidDeviceId;
    found.devicePointer = space ? const_cast<void*>(pointer) : nullptr;
    found.hostPointer = found.type != cudaMemoryTypeDevice ? const_cast<void*>(pointer) : nullptr;
    return give(target, found);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    Size used = 0;
    {
        LockedMemory memory;
        for (auto& [start, each] : memory->all()) {
            if (is_allocated(each) && each.space != Space::pinned) used += each.bytes.size;
        }
    }
    return give_if_wanted(free, device_bytes - std::min(used, device_bytes))
               ?: give_if_wanted(total, device_bytes);
}
}

}  // namespace cuferry::cpu
