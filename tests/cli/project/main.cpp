// The host's own compiler builds this. An argument makes the kernel overrun.
#include <cuda_runtime.h>

#include <cstdio>

void apply(int* values, int count);

int main(int count, char**) {
    int values[] = {1, 2}, *on_device;
    cudaMalloc(&on_device, sizeof values);
    cudaMemcpy(on_device, values, sizeof values, cudaMemcpyHostToDevice);
    apply(on_device, count + 1);
    cudaMemcpy(values, on_device, sizeof values, cudaMemcpyDeviceToHost);
    printf("%d %d\n", values[0], values[1]);
    return cudaFree(on_device);
}
