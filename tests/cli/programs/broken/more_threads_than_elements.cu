// says: a grid usually has more threads
#include <cstdio>

__global__ void number(int* values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = i;  // error: out-of-bounds
}

int main() {
    int n = 1000, last, *d_values;
    cudaMalloc(&d_values, n * sizeof(int));
    number<<<(n + 255) / 256, 256>>>(d_values, n);
    cudaMemcpy(&last, d_values + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
    cudaFree(d_values);
}
