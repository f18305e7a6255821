// The runtime API: launches, and the device's limits.
#pragma once

#include "copies.h"

namespace cuferry::cpu {

constexpr Index largest_block{1024, 1024, 64}, largest_grid{0x7fffffff, 65535, 65535};
constexpr Size plain_shared_bytes = 48 << 10, threads_per_processor = 2048;

struct Configuration {
    Index grid, block;
    Size shared_bytes;
    cudaStream_t stream;
    unsigned* max_threads;  // set if the program only asks for this
};

// A stack, since a launch's arguments may come from functions that launch.
inline thread_local Configuration configurations[16];
inline thread_local unsigned configured = 0;
// Kernels are not told apart here: the most that any was granted applies to all.
inline std::atomic<Size> granted_shared_bytes{0};
inline std::atomic<Size> stack_limit{1024}, printf_limit{8650752};

inline bool within(Index extent, Index most) {
    return extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z;
}

// What a block's static and dynamic shared memory may come to.
inline Size shared_limit(Size dynamic) {
    return dynamic <= granted_shared_bytes ? most_shared_bytes : plain_shared_bytes;
}

inline Size most_dynamic_shared() {
    return std::max<Size>(granted_shared_bytes, plain_shared_bytes);
}

// Why a GPU would refuse the launch; empty if it would not.
inline std::string objection(const Kernel& kernel, const Configuration& given) {
    auto [grid, block, shared_bytes, stream, asked] = given;
    Word threads = Word(block.x) * block.y * block.z;
    if (threads > kernel.max_threads) {
        return format(
            "%llu threads in a block, and %s %u", threads,
            kernel.max_threads < most_threads ? "its __launch_bounds__ allow" : "a GPU allows",
            kernel.max_threads);
    }
    for (auto [name, extent, most] :
         {std::tuple("block", block, largest_block), {"grid", grid, largest_grid}}) {
        if (within(extent, most)) continue;
        return format("a %s of (%u, %u, %u), and a GPU allows from (1, 1, 1) to (%u, %u, %u)", name,
                      extent.x, extent.y, extent.z, most.x, most.y, most.z);
    }
    if (shared_bytes <= most_dynamic_shared()) return "";
    return format(
        "%zu bytes of dynamic shared memory, and a GPU allows %zu unless "
        "cudaFuncSetAttribute asks for more",
        shared_bytes, most_dynamic_shared());
}

inline void refuse_launch(const Kernel& kernel, const std::string& reason, cudaError_t error) {
    refuse(error);
    std::string detail =
        format("`%s` never runs: it is launched with %s", kernel.name, reason.c_str());
    lasting<Reporter>().suspect(mistake("bad-launch").text("detail", detail));
}

inline cudaDeviceProp properties() {
    cudaDeviceProp device{"cuferry CPU"};
    device.major = 9;
    device.multiProcessorCount = usable_cores();
    device.totalGlobalMem = total_memory();
    device.totalConstMem = 64 << 10;
    device.sharedMemPerBlock = plain_shared_bytes;
    device.sharedMemPerBlockOptin = most_shared_bytes;
    device.sharedMemPerMultiprocessor = most_shared_bytes + 1024;
    device.regsPerBlock = device.regsPerMultiprocessor = 64 << 10;
    device.warpSize = warp_size;
    device.memPitch = 0x7fffffff;
    device.maxThreadsPerBlock = most_threads;
    device.maxThreadsPerMultiProcessor = threads_per_processor;
    device.maxBlocksPerMultiProcessor = 32;
    std::memcpy(device.maxThreadsDim, &largest_block, sizeof(Index));
    std::memcpy(device.maxGridSize, &largest_grid, sizeof(Index));
    device.textureAlignment = 512;
    device.l2CacheSize = 1 << 20;
    device.memoryBusWidth = 64;
    device.canMapHostMemory = device.hostRegisterSupported = device.unifiedAddressing = 1;
    device.managedMemory = device.concurrentManagedAccess = device.memoryPoolsSupported = 1;
    device.concurrentKernels = device.asyncEngineCount = device.streamPrioritiesSupported = 1;
    return device;
}

inline int attribute(cudaDeviceAttr which) {
    cudaDeviceProp device = properties();
    switch (which) {
            // clang-format off
        case cudaDevAttrMaxThreadsPerBlock: return device.maxThreadsPerBlock;
        case cudaDevAttrMaxBlockDimX: return device.maxThreadsDim[0];
        case cudaDevAttrMaxBlockDimY: return device.maxThreadsDim[1];
        case cudaDevAttrMaxBlockDimZ: return device.maxThreadsDim[2];
        case cudaDevAttrMaxGridDimX: return device.maxGridSize[0];
        case cudaDevAttrMaxGridDimY: return device.maxGridSize[1];
        case cudaDevAttrMaxGridDimZ: return device.maxGridSize[2];
        case cudaDevAttrMaxSharedMemoryPerBlock: return device.sharedMemPerBlock;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return device.sharedMemPerBlockOptin;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return device.sharedMemPerMultiprocessor;
        case cudaDevAttrTotalConstantMemory: return device.totalConstMem;
        case cudaDevAttrWarpSize: return device.warpSize;
        case cudaDevAttrMaxPitch: return device.memPitch;
        case cudaDevAttrMaxRegistersPerBlock: return device.regsPerBlock;
        case cudaDevAttrMaxRegistersPerMultiprocessor: return device.regsPerMultiprocessor;
        case cudaDevAttrMultiProcessorCount: return device.multiProcessorCount;
        case cudaDevAttrMaxThreadsPerMultiProcessor: return device.maxThreadsPerMultiProcessor;
        case cudaDevAttrMaxBlocksPerMultiprocessor: return device.maxBlocksPerMultiProcessor;
        case cudaDevAttrComputeCapabilityMajor: return device.major;
        case cudaDevAttrTextureAlignment: return device.textureAlignment;
        case cudaDevAttrL2CacheSize: return device.l2CacheSize;
        case cudaDevAttrGlobalMemoryBusWidth: return device.memoryBusWidth;
        case cudaDevAttrClockRate: case cudaDevAttrMemoryClockRate: return 1000000;  // of clock64()
        case cudaDevAttrCanMapHostMemory: case cudaDevAttrHostRegisterSupported:
        case cudaDevAttrUnifiedAddressing: case cudaDevAttrManagedMemory:
        case cudaDevAttrConcurrentManagedAccess: case cudaDevAttrMemoryPoolsSupported:
        case cudaDevAttrConcurrentKernels: case cudaDevAttrAsyncEngineCount:
        case cudaDevAttrGpuOverlap: case cudaDevAttrStreamPrioritiesSupported: return 1;
        default: return 0;
            // clang-format on
    }
}

inline cudaError_t check_device(int device) {
    return device == 0 ? cudaSuccess : refuse(cudaErrorInvalidDevice);
}

void configure(dim3 grid, dim3 block, Size shared_bytes, void* stream) {
    if (running) running->fail("unsupported", "%s", "the CPU cannot run launches from kernels");
    configurations[configured++ % std::size(configurations)] = {
        {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes, cudaStream_t(stream)};
}

void ask_max_threads(unsigned* answer) {
    configurations[configured++ % std::size(configurations)].max_threads = answer;
}

extern "C" {
void cuferry_launch(const Kernel* kernel, const void* arguments) {
    if (!configured) {
        fail(mistake("bad-launch")
                 .text("detail", format("`%s` is called without <<<...>>>", kernel->name)));
    }
    Configuration given = configurations[--configured % std::size(configurations)];
    if (given.max_threads) return void(*given.max_threads = kernel->max_threads);
    if (std::string reason = objection(*kernel, given); !reason.empty()) {
        // CUDA 13 gives this code for a bad grid or block too.
        return refuse_launch(*kernel, reason, cudaErrorInvalidValue);
    }
    Launch launch{kernel, arguments, given.grid, given.block, given.shared_bytes};
    const Size limit = shared_limit(given.shared_bytes);
    launch.static_shared_room = limit - given.shared_bytes;
    cudaError_t error = with_stream(given.stream, [&](Ordering& all, Stream& stream) {
        launch.stamp = all.enqueue(stream, kernel->name);
    });
    if (error) return refuse_launch(*kernel, "a stream that does not exist", error);
    execute(launch, run_on_own_pool);

    LockedOrdering ordering;
    std::string output = printed_by(launch);
    auto work = ordering->pending.find(launch.stamp);
    if (Size needed = launch.static_shared_needed) {
        // A GPU would not have started it, so there is nothing to wait for.
        if (work != ordering->pending.end()) work->second.published = true;
        std::string reason = format(
            "%zu bytes of dynamic shared memory beside at least %zu of static, and a GPU allows "
            "%zu in all%s",
            given.shared_bytes, needed, limit,
            limit == plain_shared_bytes ? " unless cudaFuncSetAttribute asks for more" : "");
        return refuse_launch(*kernel, reason, cudaErrorInvalidValue);
    }
    // Another thread may have synchronised meanwhile.
    work == ordering->pending.end() ? void(std::fputs(output.c_str(), stdout))
                                    : void(work->second.output = output);
    if (launch.failed()) {
        ordering->finish_all();
        Origin origin;
        origin.capture();
        fail(launch.fault.trace("launch", origin));
    }
    if (const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING"); blocking && *blocking == '1') {
        return ordering->finish_all();
    }
    // The host may poll for this kernel's writes, and then knows of all that came before it too.
    if (launch.published && work != ordering->pending.end()) {
        ordering->publish(work->second.stream->clock);
    }
}

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaSetDevice(int device) { return check_device(device); }
cudaError_t cudaInitDevice(int device, unsigned, unsigned) { return check_device(device); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return give(device, 0); }
cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
cudaError_t cudaGetDeviceFlags(unsigned* flags) { return give(flags, cudaDeviceMapHost); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
    return check_device(device | peer) ?: give(can, 0);
}

cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return refuse(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return refuse(cudaErrorInvalidDevice); }

cudaError_t cudaMemcpyPeer(void* target, int to, const void* source, int from, size_t count) {
    return check_device(to | from) ?: cudaMemcpy(target, source, count, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* target, int device) {
    return check_device(device) ?: give(target, properties());
}

cudaError_t cudaDeviceGetAttribute(int* target, cudaDeviceAttr which, int device) {
    return check_device(device) ?: give(target, attribute(which));
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    if (limit == cudaLimitStackSize && value > KernelStack::thread_limit) {
        return refuse(cudaErrorInvalidValue);
    }
    if (limit == cudaLimitStackSize) stack_limit = value;
    if (limit == cudaLimitPrintfFifoSize) printf_limit = value;
    if (limit == cudaLimitMallocHeapSize) LockedMemory()->heap_limit = value;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t* target, cudaLimit limit) {
    Size heap_limit = LockedMemory()->heap_limit;
    if (limit == cudaLimitStackSize) return give(target, stack_limit.load());
    if (limit == cudaLimitPrintfFifoSize) return give(target, printf_limit.load());
    if (limit == cudaLimitMallocHeapSize) return give(target, heap_limit);
    return refuse(cudaErrorUnsupportedLimit);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* target, const void*) {
    cudaFuncAttributes attributes{};
    attributes.maxThreadsPerBlock = most_threads;
    attributes.maxDynamicSharedSizeBytes = most_dynamic_shared();
    attributes.ptxVersion = attributes.binaryVersion = 90;
    return give(target, attributes);
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute which, int value) {
    if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    if (Size(value) > most_shared_bytes) return refuse(cudaErrorInvalidValue);
    granted_shared_bytes = std::max<Size>(granted_shared_bytes, value);
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
    if (threads <= 0) return refuse(cudaErrorInvalidValue);
    Size by_threads = threads_per_processor / warp_size / ((threads + warp_size - 1) / warp_size);
    Size by_memory = (most_shared_bytes + 1024) / (shared_bytes + 1024);
    return give(blocks, std::min<Size>({by_threads, by_memory, 32}));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, size_t shared_bytes) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads,
                                                                  shared_bytes, 0);
}
}

}  // namespace cuferry::cpu
