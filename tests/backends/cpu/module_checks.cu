#include <cuferry/containers.h>

struct Row {
    cf::vector<int> values;
};
struct Tree {
    cf::vector<cf::span<int>> branches;
};
struct Pair {
    int first, second;
};

__device__ int total;
__device__ int* remembered;

__global__ void peek(const cf::vector<int>& all, int index, int* out) { *out = all.data()[index]; }
__global__ void push(cf::vector<int>& all) { all.push_back(9); }
__global__ void peek_row(const Row* rows, int row, int index, int* out) {
    *out = rows[row].values.data()[index];
}
__global__ void push_row(Row* rows, int row) { rows[row].values.push_back(9); }
__global__ void scribble_row(Row* rows, int row, int index) { rows[row].values.data()[index] = 8; }
__global__ void widen_row(Row* rows) {
    auto& values = rows->values;
    values = cf::vector<int>(values.data(), values.capacity(), values.capacity());
}
__global__ void peek_tree(const Tree* tree, int index, int* out) {
    *out = tree->branches.data()[index].size();
}

__global__ void set_total(int value) { total = value; }
__global__ void get_total(int* out) { *out = total; }
__global__ void count() { atomicAdd(&total, 1); }
__global__ void increment(int* values) { values[threadIdx.x]++; }
__global__ void increment_const(const int* values) { const_cast<int*>(values)[threadIdx.x]++; }
__global__ void remember(int* values) { remembered = values; }
__global__ void increment_remembered() { remembered[threadIdx.x]++; }
__global__ void set_members(const Pair* pairs, int member, int last_member) {
    Pair& pair = const_cast<Pair*>(pairs)[threadIdx.x];
    ((threadIdx.x + 1 == blockDim.x ? last_member : member) ? pair.second : pair.first) = 1;
}

__global__ void allocate() { remembered = new int; }
__global__ void set_remembered(const size_t* place) { *reinterpret_cast<int*>(*place) = 4; }
__global__ void share_remembered(size_t* place) { *place = reinterpret_cast<size_t>(remembered); }
__global__ void get_remembered(int* out) { *out = *remembered; }

__global__ void sample(cudaTextureObject_t texture, float* out) {
    *out = tex1Dfetch<float>(texture, 0);
}
