// prints: 8
#include <cstdio>

int main() {
    int* values;
    cudaMallocHost(&values, 16);
    values[2] = 8;
    printf("%d\n", values[2]);
    cudaDeviceReset();
}
