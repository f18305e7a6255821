// A program of scenarios, which runs the one that its argument names.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

inline std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                     \
    void name();                                           \
    const bool has_##name = (scenarios[#name] = name);     \
    void name()

#define EXPECT(...) ((__VA_ARGS__) ? void() : (printf("line %d fails\n", __LINE__), exit(3)))
#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)
#define REFUSED(error, ...) EXPECT((__VA_ARGS__) == error && cudaGetLastError() == error)

__global__ void set(int* values, int value) { values[threadIdx.x] = value; }
__global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }
__global__ void copy(int* target, const int* source) { target[threadIdx.x] = source[threadIdx.x]; }

// Each has 64 zeros.
inline int* cleared(int* values) {
    OK(cudaMemset(values, 0, 256));
    OK(cudaDeviceSynchronize());
    return values;
}

inline int* on_device(int* values = nullptr) { return cudaMalloc(&values, 256), cleared(values); }
inline int* pinned(int* values = nullptr) { return cudaMallocHost(&values, 256), cleared(values); }
inline int* managed(int* values = nullptr) { return cudaMallocManaged(&values, 256), cleared(values); }

inline int fetch(const int* value) {
    int result;
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(&result, value, sizeof result, cudaMemcpyDefault));
    return result;
}

inline cudaStream_t new_stream(unsigned flags = 0) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

inline cudaEvent_t recorded(cudaStream_t stream) {
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, stream));
    return event;
}

inline volatile int seen;

int main(int, char** arguments) {
    scenarios.at(arguments[1])();
    OK(cudaGetLastError());
    OK(cudaDeviceReset());
}
