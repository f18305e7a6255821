// NVIDIA's libraries over many blocks. Each figure says that a result is the host's.
// prints: unique 1, structs 1, histogram 1, segments 1
// prints: circle 1, tiles 1, largest 1
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <curand_kernel.h>
#include <thrust/execution_policy.h>
#include <thrust/unique.h>

#include <algorithm>
#include <cstdio>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <numeric>
#include <vector>

namespace cg = cooperative_groups;

struct Padded {
    short key;
    double place;

    __host__ __device__ bool operator<(const Padded& other) const { return key < other.key; }
    bool operator==(const Padded& other) const { return place == other.place; }
};

// Unlike a device_vector, it starts unwritten.
template <class T>
struct Buffer {
    T* start;

    explicit Buffer(size_t count) { cudaMalloc(&start, count * sizeof(T)); }
    explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
        cudaMemcpy(start, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    }
    ~Buffer() { cudaFree(start); }

    std::vector<T> first(size_t count) const {
        std::vector<T> values(count);
        cudaMemcpy(values.data(), start, count * sizeof(T), cudaMemcpyDeviceToHost);
        return values;
    }
};

template <class Algorithm>
void with_room(Algorithm run) {
    size_t bytes = 0;
    run(nullptr, bytes);
    run(Buffer<char>(bytes).start, bytes);
}

__global__ void throw_darts(int* totals) {
    curandState state;
    int number = blockIdx.x * blockDim.x + threadIdx.x, hits = 0;
    curand_init(1, number, 0, &state);
    for (int i = 0; i < 100; i++) hits += hypotf(curand_uniform(&state), curand_uniform(&state)) < 1;
    atomicAdd(&totals[0], hits);

    auto tile = cg::tiled_partition<128>(cg::this_thread_block());
    atomicAdd(&totals[1], cg::reduce(tile, 1, cg::plus<int>()));

    int seen = totals[2], expected;
    do {
        expected = seen;
        seen = atomicCAS(&totals[2], expected, max(expected, number));
    } while (seen != expected);
}

int main() {
    const int n = 30001;
    std::vector<int> values(n), bins(100), cuts = {0, 7, 7, n / 2, n}, sums;
    std::vector<Padded> records(n);
    for (int i = 0; i < n; i++) {
        values[i] = i / 3 * 7919 % 1000;
        records[i] = {short(values[i]), double(i)};
        bins[values[i] / 10]++;
    }
    for (int k = 0; k < 4; k++)
        sums.push_back(std::accumulate(values.data() + cuts[k], values.data() + cuts[k + 1], 0));

    Buffer<int> in(values), offsets(cuts), counted(100), summed(4);
    Buffer<Padded> sorted(records);
    with_room([&](void* room, size_t& bytes) {
        cub::DeviceHistogram::HistogramEven(room, bytes, in.start, counted.start, 101, 0, 1000, n);
    });
    with_room([&](void* room, size_t& bytes) {
        cub::DeviceSegmentedReduce::Sum(room, bytes, in.start, summed.start, 4, offsets.start,
                                        offsets.start + 1);
    });
    with_room([&](void* room, size_t& bytes) {
        cub::DeviceMergeSort::StableSortKeys(room, bytes, sorted.start, n, cuda::std::less<>());
    });
    size_t kept = thrust::unique(thrust::device, in.start, in.start + n) - in.start;
    values.erase(std::unique(values.begin(), values.end()), values.end());
    std::stable_sort(records.begin(), records.end());
    printf("unique %d, structs %d, histogram %d, segments %d\n", in.first(kept) == values,
           sorted.first(n) == records, counted.first(100) == bins, summed.first(4) == sums);

    Buffer<int> totals(std::vector<int>(3));
    throw_darts<<<4, 256>>>(totals.start);
    std::vector<int> found = totals.first(3);
    printf("circle %d, tiles %d, largest %d\n", std::abs(found[0] / 102400.0 - M_PI / 4) < 0.01,
           found[1] == 1024 * 128, found[2] == 1023);
}
