// prints: 3
#include <cstdio>

__global__ void show(const int* input) { printf("%d\n", *input); }

int main() {
    int* input;
    cudaMallocHost(&input, sizeof(int));
    *input = 3;
    show<<<1, 1>>>(input);
    cudaDeviceSynchronize();
    *input = 4;
    cudaFreeHost(input);
}
