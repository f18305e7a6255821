// The runtime API: memory pools. They keep no freed memory, so that a late use of it shows.
#include "pools.h"

#include "streams.h"

namespace cuferry::cpu {
namespace {

// All of it needs Memory's mutex.
struct Pool : Owner {
    Space space = Space::device;
    Size most_bytes = 0;  // or 0 for no limit
    u64 used = 0, most_used = 0;
    std::map<cudaMemPoolAttr, u64> settings{{cudaMemPoolReuseFollowEventDependencies, 1},
                                            {cudaMemPoolReuseAllowOpportunistic, 1},
                                            {cudaMemPoolReuseAllowInternalDependencies, 1},
                                            {cudaMemPoolAttrReleaseThreshold, 0}};

    void add(Size size) { most_used = std::max(most_used, used += size); }
    bool take_back(Allocation& allocation) override { return used -= allocation.bytes.size, true; }
};

using Pools = Handles<cudaMemPool_t, Pool>;

struct DevicePools {
    const cudaMemPool_t standard = Pools::add(std::make_shared<Pool>());
    std::atomic<cudaMemPool_t> current{standard};
    // For the memory of graphs that are gone, and for the figures of all.
    const std::shared_ptr<Pool> of_graphs = std::make_shared<Pool>();
};

DevicePools& pools() { return lasting<DevicePools>(); }

struct LivingGraph : Owner {
    bool take_back(Allocation& allocation) override {
        pools().of_graphs->take_back(allocation);
        allocation.freed = true, Memory::generation++;
        return false;
    }
};

Effects writes_all(Range bytes) { return {{{bytes, Use::write}}}; }

// Memory that other streams may not use until they are ordered after it.
struct Arrival : Operation {
    Arrival(const char* call, Range bytes) : work(new_work(Work::allocation, call)), bytes(bytes) {}

    cudaError_t start(Stream& stream) const override {
        return enqueue(stream, work, [bytes = bytes] { return writes_all(bytes); }), cudaSuccess;
    }

    Work work;
    Range bytes;
};

cudaError_t allocate_from(cudaMemPool_t handle, void** target, Size size, cudaStream_t stream,
                          const char* call = __builtin_FUNCTION()) {
    auto pool = Pools::find(handle);
    if (cudaError_t error = require(pool != nullptr) ?: check_stream(stream)) return error;
    if (size && is_capturing(stream)) {
        auto node = std::make_shared<GraphAllocation>(call);
        return node->prepare({{}, nullptr, 0, size}) ?: give(target, node->parameters.dptr, call) ?: submit(stream, node);
    }
    if (LockedMemory memory;
        pool->most_bytes && size > pool->most_bytes - std::min(pool->used, pool->most_bytes)) {
        return refuse(cudaErrorMemoryAllocation);
    }
    if (cudaError_t error = allocate_into(target, size, pool->space, call); error || !size)
        return error;
    Address start = address_of(*target);
    LockedMemory(), pool->add(size), set_owner(start, pool);
    cudaError_t error = submit(stream, std::make_shared<Arrival>(call, Range{start, size}));
    if (error) release(start, {}), *target = nullptr;
    return error;
}

bool is_flag(cudaMemPoolAttr which) { return which < cudaMemPoolAttrReleaseThreshold; }

}  // namespace

cudaError_t GraphAllocation::prepare(const cudaMemAllocNodeParams& given) {
    if (!given.bytesize) return refuse(cudaErrorInvalidValue);
    parameters = given;
    parameters.dptr = allocate(given.bytesize, Space::device, work_.name.c_str());
    if (!parameters.dptr) return refuse(cudaErrorMemoryAllocation);
    LockedMemory memory;
    memory->find(address_of(parameters.dptr))->freed = true;
    return set_owner(address_of(parameters.dptr), std::make_shared<LivingGraph>()), cudaSuccess;
}

GraphAllocation::~GraphAllocation() {
    if (!parameters.dptr) return;
    LockedMemory memory;
    Allocation& allocation = *memory->find(address_of(parameters.dptr));
    set_owner(allocation.bytes.start, allocation.freed ? nullptr : pools().of_graphs);
    if (allocation.freed) memory->release(allocation);
}

cudaError_t GraphAllocation::start(Stream& stream) const {
    Job job = [bytes = Range{address_of(parameters.dptr), parameters.bytesize}] {
        LockedMemory memory;
        Allocation& allocation = *memory->find(bytes.start);
        if (allocation.freed) pools().of_graphs->add(bytes.size);
        allocation.freed = false, allocation.release.reset(), Memory::generation++;
        return make_fresh(allocation), writes_all(bytes);
    };
    // The nodes after it look at the memory when they are started.
    return enqueue(stream, work_, job, Progress::done), cudaSuccess;
}

cudaError_t Free::start(Stream& stream) const {
    Range bytes;
    if (cudaError_t error = check_free(pointer, {Space::device, Space::managed, Space::pinned},
                                       work_.name.c_str(), &bytes))
        return error;
    Origin origin;
    origin.count = std::min<int>(work_.origin.count, std::size(origin.frames));
    std::copy_n(work_.origin.frames, origin.count, origin.frames);
    // In two steps, so that a race is described while the memory is still there.
    enqueue(stream, work_, [bytes] { return writes_all(bytes); });
    enqueue(stream, work_, [=] { return release(bytes.start, origin), Effects{}; });
    return cudaSuccess;
}

extern "C" {
cudaError_t cudaMallocAsync(void** target, size_t size, cudaStream_t stream) {
    return allocate_from(pools().current, target, size, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** target, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    return allocate_from(pool, target, size, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
    return pointer ? submit(stream, std::make_shared<Free>(__func__, pointer)) : cudaSuccess;
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
    return check_device(device) ?: give(pool, pools().standard);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
    return check_device(device) ?: give(pool, pools().current.load());
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
    return check_device(device) ?: require(Pools::find(pool) != nullptr) ?: (pools().current = pool, cudaSuccess);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* handle, const cudaMemPoolProps* given) {
    if (!handle || !given) return refuse(cudaErrorInvalidValue);
    bool on_device = given->location.type == cudaMemLocationTypeDevice;
    if (cudaError_t error = on_device ? check_device(given->location.id) : cudaSuccess)
        return error;
    auto pool = std::make_shared<Pool>();
    pool->space = given->allocType == cudaMemAllocationTypeManaged ? Space::managed
                  : on_device                                      ? Space::device
                                                                   : Space::pinned;
    pool->most_bytes = given->maxSize;
    return give(handle, Pools::add(pool));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    if (pool == pools().standard || !Pools::remove(pool)) return refuse(cudaErrorInvalidValue);
    return pools().current.compare_exchange_strong(pool, pools().standard), cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
    return require(Pools::find(pool) != nullptr);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc*, size_t) {
    return require(Pools::find(pool) != nullptr);
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool, cudaMemLocation*) {
    return require(Pools::find(pool) != nullptr) ?: give(flags, cudaMemAccessFlagsProtReadWrite);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr which, void* given) {
    auto pool = Pools::find(handle);
    if (!pool || !given) return refuse(cudaErrorInvalidValue);
    u64 value = is_flag(which) ? *static_cast<int*>(given) : *static_cast<u64*>(given);
    LockedMemory memory;
    if (pool->settings.count(which)) return pool->settings[which] = value, cudaSuccess;
    bool is_mark = which == cudaMemPoolAttrReservedMemHigh || which == cudaMemPoolAttrUsedMemHigh;
    return require(is_mark && value == 0) ?: (pool->most_used = pool->used, cudaSuccess);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr which, void* result) {
    auto pool = Pools::find(handle);
    if (!pool) return refuse(cudaErrorInvalidValue);
    Pool now = (LockedMemory(), Pool(*pool));
    auto& values = now.settings;
    values[cudaMemPoolAttrReservedMemCurrent] = values[cudaMemPoolAttrUsedMemCurrent] = now.used;
    values[cudaMemPoolAttrReservedMemHigh] = values[cudaMemPoolAttrUsedMemHigh] = now.most_used;
    if (!values.count(which)) return refuse(cudaErrorInvalidValue);
    return is_flag(which) ? give(static_cast<int*>(result), values[which])
                          : give(static_cast<u64*>(result), values[which]);
}

cudaError_t cudaDeviceGraphMemTrim(int device) { return check_device(device); }

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType which,
                                           void* result) {
    Pool now = (LockedMemory(), Pool(*pools().of_graphs));
    bool is_mark = which == cudaGraphMemAttrUsedMemHigh || which == cudaGraphMemAttrReservedMemHigh;
    return check_device(device)
               ?: give(static_cast<u64*>(result), is_mark ? now.most_used : now.used);
}

// Only the high-water marks can be set, and only to zero.
cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType, void*) {
    LockedMemory memory;
    return check_device(device)
               ?: (pools().of_graphs->most_used = pools().of_graphs->used, cudaSuccess);
}
}

}  // namespace cuferry::cpu
