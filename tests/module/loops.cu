struct Gain {
    float factor;
    cf::span<float> values;
};

__device__ float* target;

__global__ void add(cf::span<float> values, float amount) {
    if (threadIdx.x < values.size()) values[threadIdx.x] += amount;
}

__global__ void add_from(float* to, const float* from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void twice(float* values) { values[threadIdx.x] *= 2; }
__global__ void amplify(Gain gain) { gain.values[threadIdx.x] *= gain.factor; }
__global__ void set_factor(Gain* gain, float factor) { gain->factor = factor; }
__global__ void add_to_target() { *target += 1; }
__global__ void append(cf::vector<float>& values, float value) { values.push_back(value); }
__global__ void count(cf::span<const float> values, float* out) { *out = values.size(); }
__global__ void poke(cf::span<float> values, int index) { values[index] = 1; }

// Long enough that work which does not wait for it sees the old value.
__global__ void slow_write(float* out, float value) {
#ifndef CUFERRY_CPU
    for (long long start = clock64(); clock64() - start < 50'000'000;) {
    }
#endif
    *out = value;
}

__global__ void add_rows(float** rows, int count, float* total) {
    for (int i = 0; i < count; i++) {
        if (rows[i]) *total += rows[i][0], rows[i][0] = -1;
    }
}

__global__ void add_spans(cf::span<const cf::span<const float>> rows, float* total) {
    for (auto row : rows) {
        for (float value : row) *total += value;
    }
}

__global__ void advance(float** rows) { *rows[0]++ += 1; }
__global__ void advance_inner(float*** planes) { *planes[0][0]++ += 1; }
__global__ void bump(float& value) { value += 1; }

__global__ void swap_rows(cf::span<cf::span<float>> rows) {
    cf::span<float> first = rows[0];
    rows[0] = rows[1];
    rows[1] = first;
}

__global__ void shorten(cf::span<cf::span<float>> rows) {
    for (auto& row : rows) {
        for (float& value : row) value += 1;
        row = {};
    }
}

__global__ void pick(const float* const* const* planes, int i, int j, float* out) {
    *out = planes[i][j][0];
}

__global__ void visit(int* visits, int nx, int ny, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < nx && y < ny && z < nz) atomicAdd(&visits[(z * ny + y) * nx + x], 1);
}

__global__ void __launch_bounds__(96) narrow(unsigned* out) {
    out[0] = blockDim.x, out[1] = blockDim.y, out[2] = blockDim.z;
}

__global__ void __launch_bounds__(128) tiled(const int* in, int* out) {
    __shared__ int tile[1000];
    int own[200];
    for (int i = 0; i < 200; i++) own[i] = in[i];
    tile[threadIdx.x] = own[in[threadIdx.x]];
    __syncthreads();
    *out = tile[in[0]];
}

// All its values are live at once, so it is short of registers.
__global__ void hungry(const double* in, double* out, int rounds) {
    double v[48];
#pragma unroll
    for (int i = 0; i < 48; i++) v[i] = in[i + threadIdx.x];
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 48; i++) v[i] = v[i] * v[(i + 1) % 48] + 1;
    }
#pragma unroll
    for (int i = 0; i < 48; i++) out[i + threadIdx.x] = v[i];
}
