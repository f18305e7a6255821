struct Row {
    unsigned count;
    unsigned long* values;
};

__global__ void sum_rows(const Row* rows, unsigned long* sums, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Row row = rows[i];
    unsigned long sum = 0;
    for (unsigned k = 0; k < row.count; k++) sum += row.values[k];
    sums[i] = sum;
}

__global__ void sum_segments(const unsigned long* values, const long* offsets, unsigned long* sums,
                             int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const unsigned long* row = values + offsets[i];
    unsigned count = offsets[i + 1] - offsets[i];
    unsigned long sum = 0;
    for (unsigned k = 0; k < count; k++) sum += row[k];
    sums[i] = sum;
}

// For all that its caller knows, it changes the rows.
__global__ void touch(Row* rows) {}
