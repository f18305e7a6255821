// Each workload twice: as a kernel, and as the loop that one would write for the CPU.

struct Row {
    unsigned count;
    float* values;
};

struct Particle {
    float position, speed, mass, charge;
};

#ifdef __CUDACC__
#define WORK __device__ inline
#else
#define WORK static inline
#endif

WORK float row_sum(const Row& row) {
    float sum = 0;
    for (unsigned k = 0; k < row.count; k++) sum += row.values[k];
    return sum;
}

// The rows lie end to end, in `out` too.
WORK void scale_row(float* out, const Row* rows, int i) {
    const Row& row = rows[i];
    out += row.values - rows[0].values;
    for (unsigned k = 0; k < row.count; k++) out[k] = 2 * row.values[k];
}

WORK float escape_time(int i, int n) {
    float real = 3.0f * i / n - 2, imaginary = 0.3f, x = 0, y = 0;
    int step = 0;
    for (; step < 64 && x * x + y * y < 4; step++) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
    }
    return step;
}

WORK float blurred(const float* in, int i, int side) {
    return (in[i - 1] + in[i + 1] + in[i - side] + in[i + side]) / 4;
}

WORK void push(Particle& particle, float force) {
    particle.speed += force;
    particle.position += particle.speed;
}

WORK unsigned shuffled(unsigned i, unsigned n) { return i * 40507ul % n; }

// Neighbouring threads take very different numbers of steps.
WORK int steps_to_one(unsigned long value) {
    int steps = 0;
    for (; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    return steps;
}

WORK void running_maximum(float* out, const float* in, int n) {
    float most = 0;
    for (int i = 0; i < n; i++) out[i] = most = in[i] > most ? in[i] : most - 1;
}

#ifdef __CUDACC__

__global__ void saxpy(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i] + out[i];
}

__global__ void grid_stride(float* out, const float* in, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        out[i] = 2 * in[i] + out[i];
    }
}

// The same with a `while`, wide indices and a count that is carried from pass to pass.
__global__ void grid_stride_while(float* out, const float* in, int n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x, passes = 0;
    while (i < n) {
        out[i] = 2 * in[i] + out[i];
        i += size_t(gridDim.x) * blockDim.x;
        if (++passes > n) break;
    }
}

__global__ void stencil(float* out, const float* in, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && y > 0 && x < side - 1 && y < side - 1) {
        out[y * side + x] = blurred(in, y * side + x, side);
    }
}

__global__ void ragged(float* out, const Row* rows, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = row_sum(rows[i]);
}

__global__ void ragged_stores(float* out, const Row* rows, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) scale_row(out, rows, i);
}

__global__ void mandelbrot(float* out, const float*, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = escape_time(i, n);
}

__global__ void structs(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) push(reinterpret_cast<Particle*>(out)[i], in[i]);
}

__global__ void scatter(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[shuffled(i, n)] = in[i];
}

__global__ void histogram(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(reinterpret_cast<int*>(out) + int(in[i]), 1);
}

__global__ void collatz(float* out, const float*, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = steps_to_one(i + 1);
}

__global__ void one_thread(float* out, const float* in, int n) { running_maximum(out, in, n); }

__global__ void matrix_product(float* out, const float* in, int side) {
    __shared__ float a[16][16], b[16][16];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float sum = 0;
    for (int start = 0; start < side; start += 16) {
        a[y][x] = in[row * side + start + x];
        b[y][x] = in[(start + y) * side + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    out[row * side + column] = sum;
}

// Sums of 32 values.
__global__ void shuffles(float* out, const float* in, int) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = in[i];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (i % 32 == 0) out[i / 32] = sum;
}

// Sums of 256 values, with eight barriers for each thread.
__global__ void reduction(float* out, const float* in, int) {
    __shared__ float sums[256];
    sums[threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
    for (int half = 128; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

#else
extern "C" {

void saxpy(float* out, const float* in, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) out[i] = 2 * in[i] + out[i];
}

void grid_stride(float* out, const float* in, int n) { saxpy(out, in, n); }

void grid_stride_while(float* out, const float* in, int n) { saxpy(out, in, n); }

void structs(float* out, const float* in, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) push(reinterpret_cast<Particle*>(out)[i], in[i]);
}

void scatter(float* out, const float* in, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) out[shuffled(i, n)] = in[i];
}

void histogram(float* out, const float* in, int n) {
    int* counts = reinterpret_cast<int*>(out);
#pragma omp parallel for reduction(+ : counts[ : 100])
    for (int i = 0; i < n; i++) counts[int(in[i])]++;
}

void collatz(float* out, const float*, int n) {
#pragma omp parallel for schedule(dynamic, 1024)
    for (int i = 0; i < n; i++) out[i] = steps_to_one(i + 1);
}

void one_thread(float* out, const float* in, int n) { running_maximum(out, in, n); }

void matrix_product(float* __restrict out, const float* in, int side) {
#pragma omp parallel for
    for (int row = 0; row < side; row++) {
        float* sums = out + row * side;
        for (int column = 0; column < side; column++) sums[column] = 0;
        for (int k = 0; k < side; k++) {
            for (int column = 0; column < side; column++) {
                sums[column] += in[row * side + k] * in[k * side + column];
            }
        }
    }
}

void shuffles(float* out, const float* in, int n) {
#pragma omp parallel for
    for (int warp = 0; warp < n / 32; warp++) {
        float sum = 0;
        for (int i = 0; i < 32; i++) sum += in[warp * 32 + i];
        out[warp] = sum;
    }
}

void stencil(float* out, const float* in, int side) {
#pragma omp parallel for
    for (int y = 1; y < side - 1; y++) {
        for (int x = 1; x < side - 1; x++) out[y * side + x] = blurred(in, y * side + x, side);
    }
}

void ragged(float* out, const Row* rows, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) out[i] = row_sum(rows[i]);
}

void ragged_stores(float* out, const Row* rows, int n) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) scale_row(out, rows, i);
}

void mandelbrot(float* out, const float*, int n) {
#pragma omp parallel for schedule(dynamic, 4096)
    for (int i = 0; i < n; i++) out[i] = escape_time(i, n);
}

void reduction(float* out, const float* in, int n) {
#pragma omp parallel for
    for (int block = 0; block < n / 256; block++) {
        float sum = 0;
        for (int i = 0; i < 256; i++) sum += in[block * 256 + i];
        out[block] = sum;
    }
}
}
#endif
