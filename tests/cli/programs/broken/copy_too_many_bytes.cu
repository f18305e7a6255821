// says: if 16 counts elements
#include <cstdio>

int main() {
    int *values = (int*)calloc(16, sizeof(int)), *d_values;
    cudaMalloc(&d_values, 16);
    int status = cudaMemcpy(d_values, values, 16 * sizeof(int), cudaMemcpyHostToDevice);  // error: bad-copy
    printf("%d\n", status);
    cudaFree(d_values);
    free(values);
}
