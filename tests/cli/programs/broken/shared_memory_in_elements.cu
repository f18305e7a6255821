// says: 64 bytes were given at the launch for what looks like 64 elements
#include <cstdio>

__global__ void reverse() {
    extern __shared__ int slots[];
    slots[threadIdx.x] = threadIdx.x;  // error: out-of-bounds
    __syncthreads();
    if (threadIdx.x == 0) printf("%d\n", slots[blockDim.x - 1]);
}

int main() {
    reverse<<<1, 64, 64>>>();
    cudaDeviceSynchronize();
}
