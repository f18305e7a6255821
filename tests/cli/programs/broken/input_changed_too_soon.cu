// says: the host writes 4 bytes
#include <cstdio>

__global__ void show(const int* input) { printf("%d\n", *input); }

int main() {
    int* input;
    cudaMallocHost(&input, sizeof(int));
    *input = 3;
    show<<<1, 1>>>(input);
    *input = 4;  // error: stream-race
    cudaFreeHost(input);
}
