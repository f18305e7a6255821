// says: `terms`
// says: idle threads
#include <cstdio>

__global__ void add_up(int n) {
    __shared__ int terms[32];
    if (threadIdx.x < n) terms[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x != 0) return;
    int sum = 0;
    for (int i = 0; i < blockDim.x; i++) sum += terms[i];  // error: uninitialised
    printf("%d\n", sum);
}

int main() {
    add_up<<<1, 32>>>(20);
    cudaDeviceSynchronize();
}
