// The runtime API: the attributes of kernels, and occupancy.
#include "kernels.h"

#include "registration.h"

namespace cuferry::cpu {
namespace {

// PTX does not say how many a GPU would use. This many never limit a launch.
constexpr int registers_per_thread = 32;

// What cudaFuncSetAttribute has been told.
class KernelSettings {
public:
    int get(const Kernel& kernel, cudaFuncAttribute which, int otherwise) {
        std::lock_guard lock(mutex_);
        auto found = values_.find({&kernel, which});
        return found == values_.end() ? otherwise : found->second;
    }

    void set(const Kernel& kernel, cudaFuncAttribute which, int value) {
        std::lock_guard lock(mutex_);
        values_[{&kernel, which}] = value;
    }

private:
    std::mutex mutex_;
    std::map<std::pair<const Kernel*, cudaFuncAttribute>, int> values_;
};

cudaError_t find(const void* function, const Kernel** kernel) {
    return require((*kernel = find_kernel(function)), cudaErrorInvalidDeviceFunction);
}

}  // namespace

void fail_to_load(const Kernel& kernel, const BadPtx& error) {
    fail(mistake("unsupported")
             .text("detail", "`" + kernel.signature.name + "` cannot be loaded: " + error.what()));
}

const Needs& needs_of(const Kernel& kernel) {
    try {
        return kernel.needs();
    } catch (const BadPtx& error) {
        fail_to_load(kernel, error);
    }
}

Size most_dynamic_shared(const Kernel& kernel) {
    Size plain = plain_shared_bytes - std::min(needs_of(kernel).shared_bytes, plain_shared_bytes);
    return std::max<Size>(plain, lasting<KernelSettings>().get(
                                     kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 0));
}

int resident_blocks(const Kernel& kernel, Size threads, Size dynamic_shared) {
    if (threads > kernel.signature.max_threads || dynamic_shared > most_shared_bytes) return 0;
    Size shared =
        round_up(needs_of(kernel).shared_bytes + dynamic_shared + reserved_shared_bytes, 128);
    return std::min<Size>({threads_per_processor / round_up(threads, warp_size),
                           shared_bytes_per_processor / shared, blocks_per_processor});
}

extern "C" {
// A kernel's handle is the address of its stub on the host.
cudaError_t __cudaGetKernel(cudaKernel_t* handle, const void* function) {
    return *handle = cudaKernel_t(function), cudaSuccess;
}

cudaError_t cudaGetKernel(cudaKernel_t* handle, const void* function) {
    const Kernel* kernel;
    return find(function, &kernel) ?: give(handle, cudaKernel_t(function));
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* handle, const void* function) {
    const Kernel* kernel;
    return find(function, &kernel) ?: give(handle, cudaFunction_t(function));
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
    const Kernel* kernel;
    return find(function, &kernel) ?: give(name, kernel->signature.symbol.c_str());
}

cudaError_t cudaFuncGetParamCount(const void* function, size_t* count) {
    const Kernel* kernel;
    return find(function, &kernel) ?: give(count, kernel->signature.parameters.size());
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* size) {
    const Kernel* kernel;
    return find(function, &kernel) ?: require(index < kernel->signature.parameters.size())
        ?: give(offset, kernel->signature.parameters[index].start)
        ?: give_if_wanted(size, kernel->signature.parameters[index].size);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* target, const void* function) {
    const Kernel* kernel;
    if (cudaError_t error = find(function, &kernel)) return error;
    const Signature& signature = kernel->signature;
    cudaFuncAttributes found{};
    found.sharedSizeBytes = needs_of(*kernel).shared_bytes;
    found.localSizeBytes = needs_of(*kernel).local_bytes;
    found.maxThreadsPerBlock = signature.max_threads;
    found.numRegs = registers_per_thread;
    found.ptxVersion = signature.target;
    found.binaryVersion = 10 * device_properties().major;
    found.maxDynamicSharedSizeBytes = most_dynamic_shared(*kernel);
    found.preferredShmemCarveout =
        lasting<KernelSettings>().get(*kernel, cudaFuncAttributePreferredSharedMemoryCarveout, -1);
    if (auto cluster = signature.required_cluster) {
        found.requiredClusterWidth = cluster->x;
        found.requiredClusterHeight = cluster->y;
        found.requiredClusterDepth = cluster->z;
    }
    return give(target, found);
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute which, int value) {
    const Kernel* kernel;
    if (cudaError_t error = find(function, &kernel)) return error;
    if (which == cudaFuncAttributeMaxDynamicSharedMemorySize &&
        (value < 0 || value + needs_of(*kernel).shared_bytes > most_shared_bytes)) {
        return refuse(cudaErrorInvalidValue);
    }
    return lasting<KernelSettings>().set(*kernel, which, value), cudaSuccess;
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute which, int value,
                                            int device) {
    return check_device(device) ?: cudaFuncSetAttribute(kernel, which, value);
}

cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaFuncSetSharedMemConfig(const void*, cudaSharedMemConfig) { return cudaSuccess; }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
    const Kernel* kernel;
    return find(function, &kernel) ?: require(threads > 0) ?: give(blocks, resident_blocks(*kernel, threads, shared_bytes));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* function,
                                                      int blocks, int threads) {
    const Kernel* kernel;
    cudaError_t error =
        find(function, &kernel)
            ?: require(threads > 0 && blocks > 0 && blocks <= resident_blocks(*kernel, threads, 0));
    if (error) return error;
    Size share = shared_bytes_per_processor / blocks / 128 * 128 - reserved_shared_bytes;
    return give(bytes,
                std::min(share - needs_of(*kernel).shared_bytes, most_dynamic_shared(*kernel)));
}
}

}  // namespace cuferry::cpu
