// says: second array
#include <cstdio>

__global__ void shift(const int* from, int* to) {
    to[blockIdx.x] = from[blockIdx.x + 1];  // error: race
}

int main() {
    int values[5] = {1, 2, 3, 4, 5}, *from, *to;
    cudaMalloc(&from, sizeof values);
    cudaMalloc(&to, sizeof values);
    cudaMemcpy(from, values, sizeof values, cudaMemcpyHostToDevice);
    shift<<<4, 1>>>(from, from);
    cudaMemcpy(values, to, 4 * sizeof(int), cudaMemcpyDeviceToHost);
    printf("%d %d\n", values[0], values[3]);
    cudaFree(from);
    cudaFree(to);
}
