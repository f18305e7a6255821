// says: `auto there = cf::upload(row);`
// says: `cuferry generate row.h --type Row --length Row.p=n -o row.ferry.h`
#include <cstdio>

struct Row {
    int n;
    int* p;
};

__global__ void total(const Row* rows, int* sums) {
    const Row& row = rows[threadIdx.x];
    for (int k = 0; k < row.n; k++) sums[threadIdx.x] += row.p[k];  // error: host-pointer-on-device
}

int main() {
    Row row{3, (int*)malloc(3 * sizeof(int))};
    for (int k = 0; k < 3; k++) row.p[k] = k + 1;
    Row* d_rows;
    int *d_sum, sum;
    cudaMalloc(&d_rows, sizeof(Row));
    cudaMalloc(&d_sum, sizeof(int));
    cudaMemset(d_sum, 0, sizeof(int));
    cudaMemcpy(d_rows, &row, sizeof(Row), cudaMemcpyHostToDevice);
    total<<<1, 1>>>(d_rows, d_sum);
    cudaMemcpy(&sum, d_sum, sizeof sum, cudaMemcpyDeviceToHost);
    printf("%d\n", sum);
    cudaFree(d_rows);
    cudaFree(d_sum);
    free(row.p);
}
