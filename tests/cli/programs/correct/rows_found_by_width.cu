// prints: 6
#include <cstdio>

__global__ void show(const short* rows, size_t step) {
    printf("%d\n", rows[2 * step + 1]);
}

int main() {
    short table[3][2] = {{1, 2}, {3, 4}, {5, 6}}, *rows;
    size_t pitch, width = sizeof table[0];
    cudaMallocPitch(&rows, &pitch, width, 3);
    cudaMemcpy2D(rows, pitch, table, width, width, 3, cudaMemcpyHostToDevice);
    show<<<1, 1>>>(rows, pitch / sizeof(short));
    cudaFree(rows);
}
