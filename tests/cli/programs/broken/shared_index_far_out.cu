// says: past the end of the __shared__ variable `buckets`
#include <cstdio>

__global__ void look_up(int key) {
    __shared__ int buckets[16];
    buckets[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) printf("%d\n", buckets[key]);  // error: out-of-bounds
}

int main() {
    look_up<<<1, 16>>>(1000003);
    cudaDeviceSynchronize();
}
