// says: fix: 400 bytes were allocated for what looks like 400 elements of 8 bytes
#include <cstdio>

__global__ void halves(double* values, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = i / 2.0;  // error: out-of-bounds
}

int main() {
    int n = 400;
    double *values, last;
    cudaMalloc(&values, n);
    halves<<<1, 32>>>(values, n);
    cudaMemcpy(&last, values + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%g\n", last);
    cudaFree(values);
}
