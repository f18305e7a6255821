// prints: 111
#include <cstdio>

__device__ __noinline__ int steps_to_one(long n) {
    volatile long seen[4] = {n};
    return n == 1 ? 0 : steps_to_one(n % 2 ? 3 * n + 1 : n / 2) + (seen[0] == n);
}

__global__ void show(long n) { printf("%d\n", steps_to_one(n)); }

int main() {
    cudaDeviceSetLimit(cudaLimitStackSize, 32 << 10);
    show<<<1, 1>>>(27);
    cudaDeviceSynchronize();
}
