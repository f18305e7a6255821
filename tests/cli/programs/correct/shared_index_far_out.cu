// prints: 3
#include <cstdio>

__global__ void look_up(int key) {
    __shared__ int buckets[16];
    buckets[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) printf("%d\n", buckets[key % 16]);
}

int main() {
    look_up<<<1, 16>>>(1000003);
    cudaDeviceSynchronize();
}
