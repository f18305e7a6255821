// Each CASE is a test, which the program runs when it is given its name.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>

#include <cuferry/cuferry.h>

#include "raw.ferry.h"
#include "shapes.ferry.h"
#include "standard.ferry.h"

inline std::map<std::string, void (*)()> cases;
inline cf::options chosen;  // with the memory that the command line names

#define CASE(name)                                                    \
    static void name();                                               \
    static bool name##_is_listed = cases.emplace(#name, name).second; \
    static void name()

inline void expect(bool holds, const char* what, const char* file, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: expected %s\n", file, line, what);
    std::_Exit(3);
}
#define EXPECT(...) expect(bool(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void expect_error(const char* words, std::function<void()> action, const char* file,
                         int line) {
    std::string message = "no error";
    try {
        action();
    } catch (const cf::error& error) {
        message = error.what();
    }
    std::string complaint = std::string("\"") + words + "\", but got: " + message;
    expect(message.find(words) != message.npos, complaint.c_str(), file, line);
    expect(cudaGetLastError() == cudaSuccess, "no error left over", file, line);
}
#define EXPECT_ERROR(words, ...) \
    expect_error(                \
        words, [&] { static_cast<void>(__VA_ARGS__); }, __FILE__, __LINE__)

template <class Body>
__global__ void run_body(Body body) {
    body();
}

// Runs a device lambda in one thread, and does not wait for it.
template <class Body>
void launch(Body body, cudaStream_t stream = nullptr) {
    run_body<<<1, 1, 0, stream>>>(body);
    EXPECT(cudaGetLastError() == cudaSuccess);
}

template <class Body>
__global__ void run_for_result(Body body, double* result) {
    *result = body();
}

template <class Body>
double evaluate(Body body) {
    double result, *there;
    EXPECT(cudaMalloc(&there, sizeof result) == cudaSuccess);
    run_for_result<<<1, 1>>>(body, there);
    EXPECT(cudaMemcpy(&result, there, sizeof result, cudaMemcpyDeviceToHost) == cudaSuccess);
    cudaFree(there);
    return result;
}
