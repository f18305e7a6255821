// Kernels whose hot code the JIT compiles, and batches of teams take.

struct Row {
    unsigned count;
    float* values;
};

struct Particle {
    int position, speed;
    short unused, age;
};

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void guarded(int* out, const int* in, int from, int to) {
    int i = thread();
    if (i >= from && i < to) out[i] = 3 * in[i] + i;  // guarded
}

__global__ void strided(int* out, const int* in, int from, int to) {
    for (long i = from + thread(); i < to; i += gridDim.x * blockDim.x) out[i] = 3 * in[i] + i;
}

__global__ void backwards(int* out, const int* in, int from, int to) {
    int i = to - 1 - thread();
    if (i >= from) out[i] = 3 * in[i] + i;
}

// The batch splits after it has stored, and each team must go on from there.
__global__ void store_then_gather(int* out, const int* in, int from, int to) {
    int i = thread() + from;
    if (i >= to) return;
    out[i] += i;
    if (in[i] % 2) out[i] += 2 * in[in[i] % 2 * i];
    out[i] += in[i] % 2 ? in[i] : 3 * in[i];
}

__global__ void push(Particle* particles, const int* force, int n) {
    int i = thread();
    if (i >= n) return;
    Particle& own = particles[i];
    own.speed += force[i], own.position += own.speed, own.age++;
}

__global__ void transpose(int* out, const int* in, int side) {
    int x = thread(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < side && y < side) out[x * side + y] = in[y * side + x] + x;
}

__global__ void shift(int* values, int by) {
    int i = threadIdx.x + 8;
    values[i + by] = 2 * values[i];
}

__global__ void sums(float* out, const Row* rows) {
    const Row row = rows[thread()];
    float sum = 0;
    for (unsigned k = 0; k < row.count; k++) sum += row.values[k];
    out[thread()] = sum;
}

__global__ void search(int* out, const int* next, int divisor) {
    int steps = 0;
#pragma unroll 1
    for (int at = thread(); at >= 0; steps += 100 / (divisor + at)) at = next[at];  // search
    out[thread()] = steps;
}

__global__ void prefix(int* out, const int* in, int n, int divisor) {
    for (int i = 0, total = 0; i < n; i++) out[i] = total += in[i] / (divisor - i);  // prefix
}

__global__ void chain_of_nans(float* out, const float* in) {
    float x = in[thread()];
    out[2 * thread()] = -(x * 2 + 1) / 3;
    out[2 * thread() + 1] = copysignf(1, __fadd_rn(x, 1));
}

__global__ void walk_then_overrun(int* out, const int* next, const int* start, int n) {
    int sum = 0;
    for (int at = start[thread()]; at >= 0; at = next[at]) sum++;
#pragma unroll 1
    for (int k = 0; k <= n; k++) sum += start[k];
    out[thread()] = sum;
}

__global__ void tickets(int* counter, float* total, const float* in, int n) {
    for (int round = 0; round < 50; round++) {
        float sum = atomicCAS(counter, round, round + 1);
        for (int k = 0; k < 5 + thread() % 13; k++) sum += in[(thread() * 31 + round + k * k) % n];
        atomicAdd(total, sum);
    }
}

__global__ void row_totals(int* out, const int* starts, const int* values) {
    int total = 0, end = starts[thread() + 1];  // row_ends
#pragma unroll 4
    for (int k = starts[thread()]; k < end; k++) total += values[k];  // row_totals
    out[thread()] = total;
}

__global__ void smooth(int* out, const int* in, int n) {
#pragma unroll 4
    for (int i = 1; i < n; i++) out[i] = in[i + 1] + in[i] + in[i - 1];  // smooth
}

__global__ void divide(unsigned long* out, const unsigned long* in, unsigned long by) {
    unsigned long value = in[thread()];
    if (thread() % 7 == 3) return;
    asm("div.s64 %0, %1, %2;" : "=l"(out[4 * thread()]) : "l"(value), "l"(by));
    asm("rem.s64 %0, %1, %2;" : "=l"(out[4 * thread() + 1]) : "l"(value), "l"(by));
    asm("div.u64 %0, %1, %2;" : "=l"(out[4 * thread() + 2]) : "l"(value), "l"(by));
    asm("rem.u64 %0, %1, %2;" : "=l"(out[4 * thread() + 3]) : "l"(value), "l"(by));
}

__global__ void scatter(int* out, const int* places) { out[places[thread()]] = thread(); }  // scatter

__global__ void picked(int* values, const bool* picks) {
    if (picks[thread()]) values[thread()] = 3 * values[thread()] + 1;
}
