// prints: 5
#include <cstdio>

__device__ int odd;

__global__ void count_odd() {
    if (blockIdx.x % 2) atomicAdd(&odd, 1);
}

int main() {
    int result;
    count_odd<<<10, 1>>>();
    cudaMemcpyFromSymbol(&result, odd, sizeof result);
    printf("%d\n", result);
}
