// prints: 199.5
#include <cstdio>

__global__ void halves(double* values, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = i / 2.0;
}

int main() {
    int n = 400;
    double *values, last;
    cudaMalloc(&values, n * sizeof(double));
    halves<<<1, 32>>>(values, n);
    cudaMemcpy(&last, values + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%g\n", last);
    cudaFree(values);
}
