#include "statistics.h"

#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <cub/device/device_scan.cuh>
#include <stdexcept>

static void check(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

std::map<int, int> tally(const std::vector<int>& values) {
    thrust::device_vector<int> sorted(values), keys(values.size()), counts(values.size());
    thrust::sort(sorted.begin(), sorted.end());
    thrust::device_vector<int> ones(values.size(), 1);
    auto ends = thrust::reduce_by_key(sorted.begin(), sorted.end(), ones.begin(), keys.begin(),
                                      counts.begin());
    thrust::host_vector<int> found(keys.begin(), ends.first), times(counts.begin(), ends.second);
    std::map<int, int> result;
    for (size_t i = 0; i < found.size(); i++) result[found[i]] = times[i];
    return result;
}

std::vector<int> running_totals(const std::vector<int>& values) {
    thrust::device_vector<int> totals(values);
    int* start = totals.data().get();
    size_t bytes = 0;
    check(cub::DeviceScan::InclusiveSum(nullptr, bytes, start, start, totals.size()));
    thrust::device_vector<char> room(bytes);
    check(cub::DeviceScan::InclusiveSum(room.data().get(), bytes, start, start, totals.size()));
    std::vector<int> result(values.size());
    thrust::copy(totals.begin(), totals.end(), result.begin());
    return result;
}
