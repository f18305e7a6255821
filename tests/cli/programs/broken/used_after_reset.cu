// says: :9: note: the reset freed it here
// says: fix: cudaDeviceReset frees
#include <cstdio>

int main() {
    int* values;
    cudaMallocHost(&values, 16);
    values[2] = 8;
    cudaDeviceReset();
    printf("%d\n", values[2]);  // error: use-after-free
}
