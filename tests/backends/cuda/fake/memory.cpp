// Allocations, copies and hints.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "state.h"

namespace fake {
namespace {

struct Allocation {
    size_t size;
    Space space;
    char* bytes;
    int device = current_device();
};
auto& allocations = *new std::map<CUdeviceptr, Allocation>;

char* pages(size_t size, int access) {
    int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return static_cast<char*>(mmap(nullptr, size, access, kind, -1, 0));
}

const std::pair<const CUdeviceptr, Allocation>* around(CUdeviceptr address, size_t size) {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    auto& found = *--next;
    return address + size <= found.first + found.second.size ? &found : nullptr;
}

bool lies_in(Space space, CUdeviceptr address, size_t size) {
    return around(address, size) && around(address, size)->second.space == space;
}

long& bytes_in(Space space) {
    const char* names[] = {"device_bytes", "managed_bytes", "pinned_bytes"};
    return numbers[names[int(space)]];
}

CUresult allocate(CUdeviceptr* address, size_t size, Space space) {
    PASS_ON(check_unsafe_call());
    REQUIRE(size > 0, INVALID_VALUE);
    REQUIRE(space == Space::managed || bytes_in(space) + size <= size_t(numbers["memory"]),
            OUT_OF_MEMORY);
    *address = map_memory(size, space);
    bytes_in(space) += size;
    numbers["allocations"]++;
    return CUDA_SUCCESS;
}

CUresult release(Lock& lock, CUdeviceptr address, bool pinned) {
    PASS_ON(check_unsafe_call());
    REQUIRE(allocations.count(address), INVALID_VALUE);
    REQUIRE(lies_in(Space::pinned, address, 1) == pinned, INVALID_VALUE);
    if (CUresult fault = wait_for_device(lock)) return fault;
    bytes_in(allocations[address].space) -= allocations[address].size;
    numbers["allocations"]--;
    unmap_memory(address);
    return CUDA_SUCCESS;
}

CUresult copy(CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch, size_t width,
              size_t height, CUstream handle) {
    char* out = bytes_at(to, (height - 1) * to_pitch + width);
    char* in = bytes_at(from, (height - 1) * from_pitch + width);
    REQUIRE(out && in, INVALID_VALUE);
    REQUIRE(find_stream(handle), INVALID_HANDLE);
    return enqueue(find_stream(handle), [=] {
        for (size_t row = 0; row < height; row++) {
            std::memmove(out + row * to_pitch, in + row * from_pitch, width);
        }
    });
}

}  // namespace

CUdeviceptr map_memory(size_t size, Space space) {
    char* bytes = pages(size, PROT_READ | PROT_WRITE);
    std::memset(bytes, 0xCD, std::min<size_t>(size, 1 << 20));
    auto address = CUdeviceptr(space == Space::device ? pages(size, PROT_NONE) : bytes);
    allocations[address] = {size, space, bytes};
    return address;
}

void unmap_memory(CUdeviceptr address) {
    Allocation gone = allocations.extract(address).mapped();
    munmap(gone.bytes, gone.size);
    if (gone.space == Space::device) munmap(reinterpret_cast<void*>(address), gone.size);
}

char* bytes_at(CUdeviceptr address, size_t size) {
    auto found = around(address, size);
    return found ? found->second.bytes + (address - found->first) : nullptr;
}

}  // namespace fake

using namespace fake;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    ENTER(context);
    *total = numbers["memory"];
    *free = *total - bytes_in(Space::device);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
    ENTER(context, size);
    return allocate(address, size, Space::device);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
    ENTER(context, size, flags == CU_MEM_ATTACH_GLOBAL ? "global" : "other");
    return allocate(address, size, Space::managed);
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned flags) {
    ENTER(context, size, flags);
    CUdeviceptr mapped = 0;
    CUresult result = allocate(&mapped, size, Space::pinned);
    *address = reinterpret_cast<void*>(mapped);
    return result;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(context, address);
    return release(lock, address, false);
}

CUresult cuMemFreeHost(void* address) {
    ENTER(context, CUdeviceptr(address));
    return release(lock, CUdeviceptr(address), true);
}

CUresult cuMemHostRegister(void* host, size_t size, unsigned flags) {
    auto address = CUdeviceptr(host);
    ENTER(context, address, size, flags);
    auto next = allocations.lower_bound(address);
    bool is_new =
        !around(address, 1) && (next == allocations.end() || next->first >= address + size);
    REQUIRE(is_new, HOST_MEMORY_ALREADY_REGISTERED);
    allocations[address] = {size, Space::pinned, static_cast<char*>(host)};
    numbers["registered_bytes"] += size;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* host) {
    ENTER(context, CUdeviceptr(host));
    REQUIRE(allocations.count(CUdeviceptr(host)), HOST_MEMORY_NOT_REGISTERED);
    if (CUresult fault = wait_for_device(lock)) return fault;
    numbers["registered_bytes"] -= allocations.extract(CUdeviceptr(host)).mapped().size;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
    ENTER(context, address);
    auto found = around(address, 1);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_BUFFER_ID) {
            *static_cast<unsigned long long*>(values[i]) = found ? found->first : 0;
        } else {
            REQUIRE(attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, INVALID_VALUE);
            unsigned type =
                lies_in(Space::pinned, address, 1) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
            *static_cast<unsigned*>(values[i]) = found ? type : 0;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        PASS_ON(cuPointerGetAttributes(1, &attribute, &value, address));
    }
    ENTER(context, attribute, address);
    REQUIRE(around(address, 1), INVALID_VALUE);
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
        *static_cast<int*>(value) = around(address, 1)->second.device;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream handle) {
    ENTER(context, address, int(value), size, size_t(handle));
    char* out = bytes_at(address, size);
    REQUIRE(out, INVALID_VALUE);
    REQUIRE(find_stream(handle), INVALID_HANDLE);
    return enqueue(find_stream(handle), [=] { std::memset(out, value, size); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
    ENTER(context, to, from, size, size_t(handle));
    return copy(to, 0, from, 0, size, 1, handle);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream handle) {
    ENTER(context, to, size, size_t(handle));
    return copy(to, 0, CUdeviceptr(from), 0, size, 1, handle);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream handle) {
    ENTER(context, from, size, size_t(handle));
    return copy(CUdeviceptr(to), 0, from, 0, size, 1, handle);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* runs, CUstream handle) {
    ENTER(context, runs->WidthInBytes, runs->Height, size_t(handle));
    REQUIRE(runs->srcMemoryType == CU_MEMORYTYPE_UNIFIED, INVALID_VALUE);
    REQUIRE(runs->dstMemoryType == CU_MEMORYTYPE_UNIFIED, INVALID_VALUE);
    auto [least, most] = std::minmax(runs->srcPitch, runs->dstPitch);
    REQUIRE(least >= runs->WidthInBytes && most <= size_t(numbers["max_pitch"]), INVALID_VALUE);
    REQUIRE(!numbers["pitch_step"] || most % numbers["pitch_step"] == 0, INVALID_VALUE);
    return copy(runs->dstDevice, runs->dstPitch, runs->srcDevice, runs->srcPitch,
                runs->WidthInBytes, runs->Height, handle);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUmemLocation location,
                            unsigned flags, CUstream handle) {
    ENTER(context, address, size, location, flags, size_t(handle));
    REQUIRE(numbers["concurrent"], INVALID_DEVICE);
    REQUIRE(size > 0 && lies_in(Space::managed, address, size), INVALID_VALUE);
    REQUIRE(find_stream(handle), INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice,
                     CUmemLocation location) {
#define NAMED(name) \
    { CU_MEM_ADVISE_##name, #name }
    static const std::map<CUmem_advise, const char*> names = {
        NAMED(SET_READ_MOSTLY),   NAMED(SET_PREFERRED_LOCATION),   NAMED(SET_ACCESSED_BY),
        NAMED(UNSET_READ_MOSTLY), NAMED(UNSET_PREFERRED_LOCATION), NAMED(UNSET_ACCESSED_BY),
    };
    ENTER(context, address, size, names.at(advice), location);
    REQUIRE(numbers["concurrent"], INVALID_DEVICE);
    REQUIRE(size > 0 && lies_in(Space::managed, address, size), INVALID_VALUE);
    return CUDA_SUCCESS;
}
