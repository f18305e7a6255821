// Kernels that fail, or wait for each other. A comment names the line that a test looks for.

struct Cell {
    unsigned count;
    int* neighbours;
};

__global__ void fill(int* values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] = 7;  // fill
}

__device__ int fetch(const Cell& cell, int k) {
    return cell.neighbours[k];  // fetch
}

__global__ void overrun_row(const Cell* cells, int row, int* out) {
    *out = fetch(cells[row], cells[row].count);  // overrun_row
}

__global__ void index_span(cf::span<int> values, int i) {
    values[i] = 1;  // index_span
}

__global__ void follow(unsigned long address, int* out) {
    *out = *(int*)address;  // follow
}

__global__ void address_of(int* values, unsigned long* out) { *out = (unsigned long)values; }

__global__ void index_shared(int i, int* out) {
    __shared__ int tile[8], other[8];
    other[threadIdx.x] = 0;
    tile[i] = 1;  // index_shared
    *out = tile[*out] + other[*out];
}

__global__ void index_local(int i, int* out) {
    int table[4] = {1, 2, 3, 4};
    *out = table[i];  // index_local
}

__global__ void load_wide(const float* values, float* out) {
    *(float4*)out = *(const float4*)(values + 1);  // load_wide
}

__global__ void use_deleted(int* out) {
    int* volatile value = new int(1);
    delete value;
    *out = *value;  // use_deleted
}

__global__ void free_foreign(int* values) {
    free(values);  // free_foreign
}

__global__ void insist(int limit) {
    assert(threadIdx.x < limit);  // insist
}

__global__ void divide(int by, int* out) {
    *out = 100 / by;  // divide
}

__global__ void large_local(int* out) {  // large_local
    int table[1 << 20];
    for (int i = 0; i < 1 << 20; i++) table[i] = i * *out;
    *out = table[*out];
}

__device__ __noinline__ int descend(volatile int* depth, int left) {
    volatile int here = *depth + 1;
    return left ? descend(&here, left - 1) + here : 0;
}

__global__ void recurse(int levels, int* out) { *out = descend(out, levels); }

__global__ void shuffle_alone(int* out) {
    if (threadIdx.x < 8) *out = __shfl_sync(0xffffffff, 1, 0);  // shuffle_alone
    __syncthreads();
}

__global__ void barrier_in_branch(int* out) {
    if (threadIdx.x < 40) __syncthreads();  // barrier_taken
    *out = 1;
    __syncthreads();  // barrier_in_branch
}

// Each thread waits for the next one. The count of tries only makes sure that it ends.
__global__ void relay(int* turn, int* order) {
    int mine = blockDim.x - 1 - threadIdx.x;
    for (int tries = 0; tries < 1000000; tries++) {
        if (atomicAdd(turn, 0) != mine) continue;
        order[mine] = threadIdx.x;
        atomicAdd(turn, 1);
        break;
    }
}

__global__ void scan_in_step(int* values) {
    __shared__ volatile int sums[64];
    int at = threadIdx.x + 32;
    sums[threadIdx.x] = 0;
    sums[at] = values[threadIdx.x];
    for (int step = 1; step < 32; step *= 2) sums[at] += sums[at - step];
    values[threadIdx.x] = sums[at];
}

__global__ void greet() { printf("%d.%d ", blockIdx.x, threadIdx.x); }

// The index passes the largest int inside a block.
__global__ void count_near_overflow(unsigned* count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i - 0x7ffffff0u < 32) count[i - 0x7ffffff0u] += threadIdx.x;
}

__device__ volatile int flag;

__global__ void poll_flag(int* out) {
    int tries = 0;
    if (threadIdx.x == blockDim.x - 1) flag = 1;
    while (!flag && tries < 1000000) tries++;
    atomicAdd(out, flag);
}

// One lane makes so many accesses that it is paused along the way.
__global__ void converge_after_work(int* out, int rounds) {
    for (int i = 0; i < rounds && threadIdx.x == 3; i++) atomicMax(out + 32, i);
    out[threadIdx.x] = __activemask();
}

__global__ void count_for_long(unsigned* out) {
    unsigned value = threadIdx.x;
    for (long i = 0; i < 1L << 36; i++) value = value * value + 1;
    out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

__global__ void wait_for_long(volatile int* flag) {
    for (long i = 0; i < 1L << 36 && !*flag; i++) {
    }
}
