// Kernels whose tests and clamps of an index cut their teams.

struct Cell {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
};

__device__ int clamp(int value, int size) { return min(max(value, 0), size - 1); }

__global__ void interior(int* out, const int* in, int width, int height) {
    auto [x, y] = Cell();
    int i = y * width + x;
    if (x > 0 && y > 0 && x < width - 1 && y < height - 1)
        out[i] += in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
}

__global__ void copied_edges(int* out, const int* in, int width, int height) {
    auto [x, y] = Cell();
    if (x >= width || y >= height) return;
    int i = y * width + x;
    bool is_edge = x == 0 || y == 0 || x == width - 1 || y == height - 1;
    out[i] += is_edge ? in[i] : in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
}

template <int radius>
__device__ void box(int* out, const int* in, int width, int height, bool clamps) {
    auto [x, y] = Cell();
    if (x >= width || y >= height) return;
    int sum = 0;
    for (int v = y - radius; v <= y + radius; v++) {
        for (int u = x - radius; u <= x + radius; u++) {
            if (clamps) {
                sum += in[clamp(v, height) * width + clamp(u, width)];
            } else if (u >= 0 && v >= 0 && u < width && v < height) {
                sum += in[v * width + u];
            }
        }
    }
    out[y * width + x] += sum;
}

__global__ void clamped(int* out, const int* in, int width, int height) {
    box<1>(out, in, width, height, true);
}

__global__ void padded(int* out, const int* in, int width, int height) {
    box<1>(out, in, width, height, false);
}

// It has more edges than a team may have cuts.
__global__ void widely_padded(int* out, const int* in, int width, int height) {
    box<6>(out, in, width, height, false);
}

// Threads that started again after their first store would count twice.
__global__ void counts_first(int* out, const int* in, int n, int passes) {
    int i = Cell().x, sum = in[i];
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++) {
        sum += in[max(i - pass, 0)];
        out[i] += sum;
    }
}

// Each lane reads what its neighbour overwrites.
__global__ void races(int* values, int width) {
    auto [x, y] = Cell();
    int* row = values + y * width;
    if (x < width) row[x] = 3 * row[clamp(x - 1, width)] + row[clamp(x + 2, width)];
}

__global__ void divides(int* out, const int* in, int n) {
    int i = Cell().x;
    out[i] = 60 / in[clamp(i - 1, n)];  // divides
}
