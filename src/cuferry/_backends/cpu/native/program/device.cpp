// The runtime API: the device, its properties and its limits.
#include "device.h"

#include "allocation.h"
#include "registration.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

constexpr char bus_id[] = "0000:00:00.0";
constexpr int kilohertz = 1000000;  // of clock64()

struct Settings {
    std::map<cudaLimit, Size> limits{
        {cudaLimitStackSize, 1024},
        {cudaLimitPrintfFifoSize, 8650752},
        {cudaLimitMallocHeapSize, 8 << 20},
        {cudaLimitDevRuntimeSyncDepth, 2},
        {cudaLimitDevRuntimePendingLaunchCount, 2048},
        {cudaLimitMaxL2FetchGranularity, 64},
        {cudaLimitPersistingL2CacheSize, 0},
    };
    unsigned flags = 0;
    cudaFuncCache cache = cudaFuncCachePreferNone;
};

template <class Use>
auto with_settings(Use use) {
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    return use(lasting<Settings>());
}

Settings settings() {
    return with_settings([](Settings& current) { return current; });
}

template <class Change>
cudaError_t change_settings(Change change) {
    return with_settings([&](Settings& current) {
        change(current);
        LockedMemory()->heap_limit = current.limits[cudaLimitMallocHeapSize];
        return cudaSuccess;
    });
}

template <Size count>
void set(int (&target)[count], const int (&values)[count]) {
    std::copy_n(values, count, target);
}

cudaDeviceProp describe_device() {
    cudaDeviceProp device{"cuferry CPU", {"cuferry CPU"}};
    device.major = 9;
    device.multiProcessorCount = processor_count;
    device.totalGlobalMem = device_bytes;
    device.totalConstMem = 64 << 10;
    device.sharedMemPerBlock = plain_shared_bytes;
    device.sharedMemPerBlockOptin = most_shared_bytes;
    device.sharedMemPerMultiprocessor = shared_bytes_per_processor;
    device.reservedSharedMemPerBlock = reserved_shared_bytes;
    device.regsPerBlock = device.regsPerMultiprocessor = 64 << 10;
    device.warpSize = warp_size;
    device.memPitch = 0x7fffffff;
    device.maxThreadsPerBlock = most_threads;
    device.maxThreadsPerMultiProcessor = threads_per_processor;
    device.maxBlocksPerMultiProcessor = blocks_per_processor;
    std::memcpy(device.maxThreadsDim, &largest_block, sizeof(Index));
    std::memcpy(device.maxGridSize, &largest_grid, sizeof(Index));
    device.l2CacheSize = 1 << 20;
    device.persistingL2CacheMaxSize = 3 << 18;
    device.accessPolicyMaxWindowSize = 128 << 20;
    device.memoryBusWidth = 64;

    device.textureAlignment = device.surfaceAlignment = 512;
    device.texturePitchAlignment = 32;
    device.maxTexture1D = 131072;
    device.maxTexture1DMipmap = device.maxTextureCubemap = 32768;
    device.maxSurface1D = device.maxSurfaceCubemap = 32768;
    for (auto* each : {&device.maxTexture2D, &device.maxSurface2D}) set(*each, {131072, 65536});
    for (auto* each : {&device.maxTexture2DMipmap, &device.maxTexture2DGather})
        set(*each, {32768, 32768});
    for (auto* each : {&device.maxTexture3D, &device.maxSurface3D})
        set(*each, {16384, 16384, 16384});
    for (auto* each : {&device.maxTexture1DLayered, &device.maxSurface1DLayered})
        set(*each, {32768, 2048});
    for (auto* each : {&device.maxTexture2DLayered, &device.maxSurface2DLayered})
        set(*each, {32768, 32768, 2048});
    for (auto* each : {&device.maxTextureCubemapLayered, &device.maxSurfaceCubemapLayered})
        set(*each, {32768, 2046});
    set(device.maxTexture2DLinear, {131072, 65000, 2097120});
    set(device.maxTexture3DAlt, {8192, 8192, 32768});

    device.canMapHostMemory = device.hostRegisterSupported = device.unifiedAddressing = 1;
    device.canUseHostPointerForRegisteredMem = device.hostRegisterReadOnlySupported = 1;
    device.managedMemory = device.concurrentManagedAccess = device.memoryPoolsSupported = 1;
    device.concurrentKernels = device.asyncEngineCount = device.streamPrioritiesSupported = 1;
    device.globalL1CacheSupported = device.localL1CacheSupported = 1;
    device.computePreemptionSupported = device.cooperativeLaunch = 1;
    device.deviceNumaId = device.hostNumaId = -1;
    return device;
}

constexpr int widest_linear_texture = 1 << 28;

// Zero for a feature that the device lacks.
int attribute(int which) {
    const cudaDeviceProp& device = device_properties();
    // clang-format off
    switch (which) {
#define IS(name, value) case cudaDevAttr##name: return value;
#define FIELD(name, field) IS(name, device.field)
#define SIZE_2(name, field, second) FIELD(name##Width, field[0]) FIELD(name##second, field[1])
#define SIZE_3(name, field, third) SIZE_2(name, field, Height) FIELD(name##third, field[2])
        FIELD(MaxThreadsPerBlock, maxThreadsPerBlock)
        FIELD(MaxBlockDimX, maxThreadsDim[0])
        FIELD(MaxBlockDimY, maxThreadsDim[1])
        FIELD(MaxBlockDimZ, maxThreadsDim[2])
        FIELD(MaxGridDimX, maxGridSize[0])
        FIELD(MaxGridDimY, maxGridSize[1])
        FIELD(MaxGridDimZ, maxGridSize[2])
        FIELD(MaxSharedMemoryPerBlock, sharedMemPerBlock)
        FIELD(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)
        FIELD(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)
        FIELD(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock)
        FIELD(TotalConstantMemory, totalConstMem)
        FIELD(WarpSize, warpSize)
        FIELD(MaxPitch, memPitch)
        FIELD(MaxRegistersPerBlock, regsPerBlock)
        FIELD(MaxRegistersPerMultiprocessor, regsPerMultiprocessor)
        FIELD(MultiProcessorCount, multiProcessorCount)
        FIELD(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)
        FIELD(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor)
        FIELD(ComputeCapabilityMajor, major)
        FIELD(L2CacheSize, l2CacheSize)
        FIELD(MaxPersistingL2CacheSize, persistingL2CacheMaxSize)
        FIELD(MaxAccessPolicyWindowSize, accessPolicyMaxWindowSize)
        FIELD(GlobalMemoryBusWidth, memoryBusWidth)
        FIELD(NumaId, deviceNumaId)
        FIELD(HostNumaId, hostNumaId)
        IS(ClockRate, kilohertz)
        IS(MemoryClockRate, kilohertz)
        IS(SingleToDoublePrecisionPerfRatio, 2)
        IS(MemSyncDomainCount, 4)

        FIELD(TextureAlignment, textureAlignment)
        FIELD(TexturePitchAlignment, texturePitchAlignment)
        FIELD(SurfaceAlignment, surfaceAlignment)
        IS(MaxTexture1DLinearWidth, widest_linear_texture)
        FIELD(MaxTexture1DWidth, maxTexture1D)
        FIELD(MaxTexture1DMipmappedWidth, maxTexture1DMipmap)
        FIELD(MaxTextureCubemapWidth, maxTextureCubemap)
        FIELD(MaxTexture3DWidthAlt, maxTexture3DAlt[0])
        FIELD(MaxTexture3DHeightAlt, maxTexture3DAlt[1])
        FIELD(MaxTexture3DDepthAlt, maxTexture3DAlt[2])
        FIELD(MaxSurface1DWidth, maxSurface1D)
        FIELD(MaxSurfaceCubemapWidth, maxSurfaceCubemap)
        SIZE_2(MaxTexture2D, maxTexture2D, Height)
        SIZE_2(MaxTexture2DMipmapped, maxTexture2DMipmap, Height)
        SIZE_2(MaxTexture2DGather, maxTexture2DGather, Height)
        SIZE_2(MaxTexture1DLayered, maxTexture1DLayered, Layers)
        SIZE_2(MaxTextureCubemapLayered, maxTextureCubemapLayered, Layers)
        SIZE_2(MaxSurface2D, maxSurface2D, Height)
        SIZE_2(MaxSurface1DLayered, maxSurface1DLayered, Layers)
        SIZE_2(MaxSurfaceCubemapLayered, maxSurfaceCubemapLayered, Layers)
        SIZE_3(MaxTexture3D, maxTexture3D, Depth)
        SIZE_3(MaxTexture2DLayered, maxTexture2DLayered, Layers)
        SIZE_3(MaxTexture2DLinear, maxTexture2DLinear, Pitch)
        SIZE_3(MaxSurface3D, maxSurface3D, Depth)
        SIZE_3(MaxSurface2DLayered, maxSurface2DLayered, Layers)

        FIELD(CanMapHostMemory, canMapHostMemory)
        FIELD(HostRegisterSupported, hostRegisterSupported)
        FIELD(HostRegisterReadOnlySupported, hostRegisterReadOnlySupported)
        FIELD(CanUseHostPointerForRegisteredMem, canUseHostPointerForRegisteredMem)
        FIELD(UnifiedAddressing, unifiedAddressing)
        FIELD(ManagedMemory, managedMemory)
        FIELD(ConcurrentManagedAccess, concurrentManagedAccess)
        FIELD(MemoryPoolsSupported, memoryPoolsSupported)
        FIELD(ConcurrentKernels, concurrentKernels)
        FIELD(AsyncEngineCount, asyncEngineCount)
        FIELD(GpuOverlap, asyncEngineCount)
        FIELD(StreamPrioritiesSupported, streamPrioritiesSupported)
        FIELD(GlobalL1CacheSupported, globalL1CacheSupported)
        FIELD(LocalL1CacheSupported, localL1CacheSupported)
        FIELD(ComputePreemptionSupported, computePreemptionSupported)
        FIELD(CooperativeLaunch, cooperativeLaunch)
        default: return 0;
    }
    // clang-format on
}

}  // namespace

const cudaDeviceProp& device_properties() {
    static const cudaDeviceProp device = describe_device();
    return device;
}

Size stack_limit() {
    return with_settings([](Settings& current) { return current.limits[cudaLimitStackSize]; });
}

extern "C" {
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaSetDevice(int device) { return check_device(device); }
cudaError_t cudaInitDevice(int device, unsigned, unsigned) { return check_device(device); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return give(device, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }
cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }

cudaError_t cudaSetValidDevices(int* devices, int count) {
    return require(count == 0 || (devices && count == 1)) ?: check_device(count ? *devices : 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* target, int device) {
    return check_device(device) ?: give(target, device_properties());
}

cudaError_t cudaDeviceGetAttribute(int* target, cudaDeviceAttr which, int device) {
    return check_device(device) ?: require(which > 0) ?: give(target, attribute(which));
}

cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* width, const cudaChannelFormatDesc*,
                                                 int device) {
    return check_device(device) ?: give(width, widest_linear_texture);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
    if (cudaError_t error = check_device(device) ?: require(text && size > 0)) return error;
    check_host_use(text, std::min<Size>(size, sizeof bus_id), true, __func__);
    return require(std::snprintf(text, size, "%s", bus_id) < size);
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* text) {
    return require(text) ?: require(!std::strcmp(text, bus_id), cudaErrorInvalidDevice) ?: give(device, 0);
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
    return check_device(device | peer) ?: give(can, 0);
}

// No device is its own peer.
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return refuse(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return refuse(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceGetP2PAttribute(int*, cudaDeviceP2PAttr, int, int) {
    return refuse(cudaErrorInvalidDevice);
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    return change_settings([&](Settings& current) { current.flags = flags; });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
    return give(flags, settings().flags | cudaDeviceMapHost);
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cache) {
    return change_settings([&](Settings& current) { current.cache = cache; });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* cache) { return give(cache, settings().cache); }
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
    return give(banks, cudaSharedMemBankSizeFourByte);
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    return require(settings().limits.count(limit), cudaErrorUnsupportedLimit)
        ?: require(limit != cudaLimitStackSize || value <= most_local_bytes)
        ?: change_settings([&](Settings& current) { current.limits[limit] = value; });
}

cudaError_t cudaDeviceGetLimit(size_t* target, cudaLimit limit) {
    auto limits = settings().limits;
    return require(limits.count(limit), cudaErrorUnsupportedLimit) ?: give(target, limits[limit]);
}

cudaError_t cudaDeviceReset() {
    if (cudaError_t error = cudaDeviceSynchronize()) return error;
    release_all();
    reset_variables();
    renew_legacy_stream();
    return change_settings([](Settings& current) { current = {}; });
}

// The driver API is not supplied.
cudaError_t cudaGetDriverEntryPoint(const char*, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult* status) {
    return give(function, nullptr) ?: give_if_wanted(status, cudaDriverEntryPointSymbolNotFound);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
    return cudaGetDriverEntryPoint(name, function, flags, status);
}
}

}  // namespace cuferry::cpu
