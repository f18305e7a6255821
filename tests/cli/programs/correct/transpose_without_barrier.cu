// prints: 16
#include <cstdio>

__global__ void transpose(int* out) {
    __shared__ int square[16][16];
    square[threadIdx.y][threadIdx.x] = 16 * threadIdx.y + threadIdx.x;
    __syncthreads();
    out[16 * threadIdx.y + threadIdx.x] = square[threadIdx.x][threadIdx.y];
}

int main() {
    int *out, second;
    cudaMalloc(&out, 256 * sizeof(int));
    transpose<<<1, dim3(16, 16)>>>(out);
    cudaMemcpy(&second, out + 1, sizeof second, cudaMemcpyDeviceToHost);
    printf("%d\n", second);
    cudaFree(out);
}
