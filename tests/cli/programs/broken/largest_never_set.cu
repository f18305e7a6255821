// says: which nothing has written
// says: cudaMemset
#include <cstdio>

__global__ void find(unsigned* largest) {
    atomicMax(largest, threadIdx.x * 7 % 50);  // error: uninitialised
}

int main() {
    unsigned *largest, result;
    cudaMalloc(&largest, sizeof result);
    find<<<1, 64>>>(largest);
    cudaMemcpy(&result, largest, sizeof result, cudaMemcpyDeviceToHost);
    printf("%u\n", result);
    cudaFree(largest);
}
