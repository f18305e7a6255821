#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class One, class Two>
__device__ void add_short(unsigned short* sums, const unsigned short* steps, float* seen) {
    for (int i = 0; i < 2; i++) atomicAdd((One*)sums + i, ((const One*)steps)[i]);
    seen[thread()] = atomicAdd((Two*)sums + 1, ((const Two*)steps)[1]).y;
}

__global__ void halves(unsigned short* sums, const unsigned short* steps, float* seen) {
    add_short<__half, __half2>(sums, steps, seen);
}

__global__ void brains(unsigned short* sums, const unsigned short* steps, float* seen) {
    add_short<__nv_bfloat16, __nv_bfloat162>(sums, steps, seen);
}

__global__ void vectors(float* sums, float* seen) {
    float4 old = atomicAdd((float4*)sums, {1, 2, 3, 4});
    atomicAdd((float2*)sums + 2, {5, 6});
    ((float2*)seen)[thread()] = {old.x, old.w};
}

__global__ void extremes(unsigned short* found, const unsigned short* values) {
    ushort4 v = ((const ushort4*)values)[thread()];
    uint2 pairs = ((const uint2*)values)[thread()];
    asm volatile("red.min.noftz.v4.f16 [%0], {%1, %2, %3, %4};" ::"l"(found), "h"(v.x), "h"(v.y), "h"(v.z), "h"(v.w) : "memory");
    asm volatile("red.max.noftz.v2.f16x2 [%0], {%1, %2};" ::"l"(found + 4), "r"(pairs.x), "r"(pairs.y) : "memory");
}

struct alignas(16) Pair {
    unsigned long long low, high;
};

__global__ void long_words(unsigned long long* words, unsigned long long* seen) {
    for (Pair guess{0, 0};;) {
        Pair next{guess.low + (1ull << 63) + 1, guess.high};
        next.high += next.low < guess.low;
        Pair old = atomicCAS((Pair*)words, guess, next);
        if (old.low == guess.low && old.high == guess.high) break;
        guess = old;
    }
    unsigned long long own = thread() + 1;
    ((Pair*)seen)[thread()] = atomicExch((Pair*)words + 1, Pair{own, 3 * own});
}
