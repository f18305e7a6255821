// prints: 5
#include <cstdio>

void upload(int*& target, const int* source, int n) {
    if (n > 0) {
        cudaMalloc((void**)&target, n * sizeof(int));
        cudaMemcpy(target, source, n * sizeof(int), cudaMemcpyHostToDevice);
    }
}

__global__ void show(const int* values) {
    printf("%d\n", values[1]);
}

int main() {
    int source[] = {4, 5}, *values = nullptr;
    upload(values, source, 2);
    show<<<1, 1>>>(values);
    cudaFree(values);
}
