// Kernels that launch kernels.

__global__ void sort_part(int* values, int count) {
    int pivot = values[count / 2], low = 0, high = count - 1;
    while (low <= high) {
        while (values[low] < pivot) low++;
        while (values[high] > pivot) high--;
        if (low > high) break;
        int first = values[low];
        values[low++] = values[high], values[high--] = first;
    }
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (high > 0) sort_part<<<1, 1, 0, stream>>>(values, high + 1);
    if (low < count - 1) sort_part<<<1, 1, 0, cudaStreamFireAndForget>>>(values + low, count - low);
    cudaStreamDestroy(stream);
    if (cudaGetLastError() != cudaSuccess) __trap();
}

struct Term {
    char sign;
    double size;
};

__global__ void add_reversed(Term term, double* row) {
    extern __shared__ double staged[];
    int own = threadIdx.y * blockDim.x + threadIdx.x;
    staged[own] = own;
    __syncthreads();
    row[blockIdx.z * 8 + own] += term.sign * term.size + staged[7 - own];
}

__global__ void fill_rows(double* rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    add_reversed<<<dim3(1, 1, 2), dim3(4, 2), 8 * sizeof(double)>>>({-1, row * 0.5}, rows + row * 16);
}

__global__ void append(int* digits, int digit) { *digits = *digits * 10 + digit; }

__global__ void append_twice(int* digits, int digit) {
    append<<<1, 1>>>(digits, digit + 1);
    append<<<1, 1>>>(digits, digit + 2);
}

__global__ void in_order(int* digits) {
    *digits = 1;
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 5);
    append_twice<<<1, 1>>>(digits, 1);
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 6);
    append<<<1, 1>>>(digits, 4);
}

__global__ void count_down(int* steps, int left) {
    ++*steps;
    if (left) count_down<<<1, 1, 0, cudaStreamTailLaunch>>>(steps, left - 1);
}

__global__ void clear(int* values) { values[threadIdx.x] = 0; }
__global__ void clear_through_child(int* values, int count) { clear<<<1, count>>>(values); }

__global__ void clear_own_variable(int* out) {
    int own = 1;
    int* volatile hidden = &own;  // nvcc refuses the pointer where it can follow it
    clear<<<1, 1>>>(hidden);
    *out = own;
}
