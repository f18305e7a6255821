// Replays a captured graph of small kernels, as a C++ program does.
//
// Its arguments are the kernels in the graph and the replays in a round. It prints the median
// seconds for a replay, and for as many plain launches as the graph has kernels.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "axpy.cu"

constexpr int n = 32, rounds = 25;

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::cerr << cudaGetErrorString(status) << '\n';
    std::exit(1);
}

template <class Call>
static double median_seconds(int repeats, Call call) {
    std::vector<double> times;
    for (int round = 0; round <= rounds; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < repeats; i++) call();
        check(cudaDeviceSynchronize());
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        if (round > 0) times.push_back(taken.count() / repeats);
    }
    std::sort(times.begin(), times.end());
    return times[rounds / 2];
}

int main(int, char** arguments) {
    int kernels = std::atoi(arguments[1]), replays = std::atoi(arguments[2]);
    float *total, *x, *y;
    std::vector<float> ones(n, 1);
    for (float** array : {&total, &x, &y}) {
        check(cudaMalloc(array, n * sizeof(float)));
        check(cudaMemcpy(*array, ones.data(), n * sizeof(float), cudaMemcpyHostToDevice));
    }
    auto launch_all = [&](cudaStream_t stream) {
        for (int i = 0; i < kernels; i++) add_both<<<1, n, 0, stream>>>(total, x, y, n);
    };

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_all(stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph));

    double replay = median_seconds(replays, [&] { check(cudaGraphLaunch(executable, stream)); });
    double launches = median_seconds(replays, [&] { launch_all(stream); });
    float result;
    check(cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost));
    std::cout << replay << ' ' << launches << '\n';
    return result != 1 + 2.0f * 2 * (rounds + 1) * replays * kernels;
}
