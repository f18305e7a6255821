#include <cooperative_groups.h>

#include "scenarios.h"

namespace cg = cooperative_groups;

__device__ int table[4] = {1, 2, 3, 4};

template <int count>
__global__ void __launch_bounds__(256) reverse(int* values) {
    __shared__ int fixed[count];
    extern __shared__ int dynamic[];
    fixed[threadIdx.x] = dynamic[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = fixed[blockDim.x - 1 - threadIdx.x] + dynamic[0];
}

SCENARIO(each_way_to_launch) {
    int *values = on_device(), amount = 1;
    void* arguments[] = {&values, &amount};
    OK(cudaLaunchKernel(add, 1, 32, arguments));
    cudaLaunchAttribute priority{cudaLaunchAttributePriority};
    cudaLaunchConfig_t configuration{1, 32, 0, new_stream(), &priority, 1};
    cudaDeviceSynchronize();
    OK(cudaLaunchKernelEx(&configuration, add, values, 10));
    cudaKernel_t kernel;
    OK(cudaGetKernel(&kernel, add));
    OK(cudaLaunchKernel((const void*)kernel, 1, 32, arguments, 0, nullptr));
    EXPECT(fetch(values + 31) == 12);
}

SCENARIO(shared_memory_is_granted_to_one_kernel) {
    int* values = on_device();
    cudaFuncAttributes found;
    OK(cudaFuncGetAttributes(&found, reverse<1024>));
    EXPECT(found.sharedSizeBytes == 4096 && found.maxDynamicSharedSizeBytes == 45056);
    EXPECT(found.maxThreadsPerBlock == 256 && found.ptxVersion >= 75);
    OK(cudaFuncSetAttribute(reverse<1024>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    REFUSED(cudaErrorInvalidValue, cudaFuncSetAttribute(reverse<1024>, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 << 10));
    reverse<1024><<<1, 32, 60000>>>(values);
    reverse<512><<<1, 32, 47104>>>(values);
    OK(cudaGetLastError());
    reverse<512><<<1, 32, 47108>>>(values);
    EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
}

SCENARIO(occupancy_is_that_of_compute_capability_9) {
    // not on a GPU, which may be of another
    auto blocks = [](auto kernel, int threads, size_t bytes) {
        int count;
        return OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, bytes)), count;
    };
    EXPECT(blocks(add, 32, 0) == 32 && blocks(add, 200, 0) == 9 && blocks(add, 1024, 0) == 2);
    EXPECT(blocks(reverse<1024>, 32, 40 << 10) == 5 && blocks(reverse<1024>, 512, 0) == 0);
    int grid, block;
    cudaDeviceProp device;
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, add));
    OK(cudaGetDeviceProperties(&device, 0));
    EXPECT(device.multiProcessorCount == 16 && block == 1024 && grid == 32);
}

__global__ void rotate(int* values, int* next) {
    cg::grid_group grid = cg::this_grid();
    if (threadIdx.x == 0) values[blockIdx.x] = blockIdx.x;
    grid.sync();
    if (threadIdx.x == 0) next[blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

SCENARIO(blocks_cooperate_if_they_all_fit) {
    int *values = on_device(), *next = on_device(), each, processors;
    void* arguments[] = {&values, &next};
    OK(cudaLaunchCooperativeKernel(rotate, 64, 64, arguments));
    EXPECT(fetch(next) == 1 && fetch(next + 62) == 63 && fetch(next + 63) == 0);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate, 1024, 0));
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    REFUSED(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel(rotate, each * processors + 1, 1024, arguments));
}

SCENARIO(a_grid_is_synchronised_in_a_plain_launch) {
    rotate<<<2, 32>>>(on_device(), on_device());  // error: bad-launch
    // says: cudaLaunchCooperativeKernel
}

__global__ void note_processor(int* counts) {
    unsigned processor;
    asm("mov.u32 %0, %%smid;" : "=r"(processor));
    atomicAdd(counts + processor, 1);
}

SCENARIO(blocks_run_on_the_processors_that_the_device_has) {
    int processors, *counts;
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    OK(cudaMalloc(&counts, 4 * processors));
    OK(cudaMemset(counts, 0, 4 * processors));
    note_processor<<<300, 1>>>(counts);
    int total = 0;
    for (int i = 0; i < processors; i++) total += fetch(counts + i);
    EXPECT(total == 300);
}

struct View {
    int count;
    const int* values;
};

__global__ void last_of(View view, int* result) { *result = view.values[view.count - 1]; }

SCENARIO(a_variables_name_travels_in_a_struct) {
    last_of<<<1, 1>>>({4, table}, on_device());  // error: device-symbol-on-host
}

SCENARIO(every_limit_can_be_read_and_a_reset_restores_it) {
    size_t value;
    for (cudaLimit limit : {cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize, cudaLimitDevRuntimePendingLaunchCount, cudaLimitMaxL2FetchGranularity, cudaLimitPersistingL2CacheSize}) {
        OK(cudaDeviceGetLimit(&value, limit));
    }
    int changed = 9;
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    OK(cudaMemcpyToSymbol(table, &changed, 4));
    OK(cudaDeviceGetLimit(&value, cudaLimitStackSize));
    EXPECT(value == 4096);
    OK(cudaDeviceReset());
    OK(cudaDeviceGetLimit(&value, cudaLimitStackSize));
    OK(cudaMemcpyFromSymbol(&changed, table, 4));
    EXPECT(value == 1024 && changed == 1);
}

SCENARIO(the_device_is_found_by_its_bus) {
    char bus[32];
    int device = -1;
    OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    OK(cudaDeviceGetByPCIBusId(&device, bus));
    EXPECT(device == 0);
    EXPECT(std::string(cudaGetErrorName(cudaErrorStreamCaptureUnjoined)) == "cudaErrorStreamCaptureUnjoined");
}
