// prints: 7
#include <cstdio>

__global__ void fill(int* values) { values[threadIdx.x] = threadIdx.x; }

int main() {
    int *values, *result;
    cudaStream_t work, copies;
    cudaStreamCreate(&work);
    cudaStreamCreate(&copies);
    cudaMalloc(&values, 32);
    cudaMallocHost(&result, 32);
    fill<<<1, 8, 0, work>>>(values);
    cudaEvent_t filled;
    cudaEventCreate(&filled);
    cudaEventRecord(filled, work);
    cudaStreamWaitEvent(copies, filled);
    cudaMemcpyAsync(result, values, 32, cudaMemcpyDeviceToHost, copies);
    cudaDeviceSynchronize();
    printf("%d\n", result[7]);
    cudaFree(values);
    cudaFreeHost(result);
}
