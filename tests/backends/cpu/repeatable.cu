// Kernels whose results would show any dependence on timing or on how blocks meet the cores.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void pair_up(unsigned* peers) {
    unsigned same = __match_any_sync(~0u, threadIdx.x % 4);
    peers[THREAD] = __shfl_sync(same, same, threadIdx.x % 4);
}

__global__ void sum_in_shared(float* out, const float* values, int count) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    float own = 0;
    for (int k = 0; k < 40; k++) own += values[(THREAD + 977 * k) % count];
    atomicAdd(&total, own);
    __syncthreads();
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}

// The work before the atomic keeps several cores busy.
__global__ void sum_in_global(float* out, const float* values, int count) {
    float own = 0;
    for (int k = 0; k < 40; k++) own += values[(THREAD + 977 * k) % count];
    atomicAdd(out + threadIdx.x % 3, own);
}

__global__ void append(float* out, const float* values, int) {
    if (values[THREAD] < 0.001f) out[1 + atomicAdd(reinterpret_cast<int*>(out), 1)] = THREAD;
}
