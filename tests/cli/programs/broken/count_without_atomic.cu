// says: the device variable `odd`
// says: atomicAdd
#include <cstdio>

__device__ int odd;

__global__ void count_odd() {
    if (blockIdx.x % 2) odd++;  // error: race
}

int main() {
    int result;
    count_odd<<<10, 1>>>();
    cudaMemcpyFromSymbol(&result, odd, sizeof result);
    printf("%d\n", result);
}
