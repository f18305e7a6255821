// Copies and fills of boxes of bytes.
#pragma once

#include "graph.h"

namespace cuferry::cpu {

// Rows of bytes, in slices.
struct Box {
    Address start;
    Size pitch, slice_pitch;
    cudaExtent extent;
};

// A synchronous call waits for most of them, but not for all.
enum class Call { synchronous, asynchronous };

class Copy : public Operation {
public:
    Copy(const char* name, Call call)
        : Operation(cudaGraphNodeTypeMemcpy), work_(new_work(Work::call, name)), call_(call) {}

    // Its width is in elements if either end is an array, as in cudaMemcpy3D.
    cudaError_t prepare(const cudaMemcpy3DParms& given);
    cudaError_t start(Stream& stream) const override;

    cudaMemcpy3DParms parameters{};
    Box target{}, source{};

private:
    Work work_;
    Call call_;
};

class Fill : public Operation {
public:
    Fill(const char* name, Call call)
        : Operation(cudaGraphNodeTypeMemset), work_(new_work(Work::call, name)), call_(call) {}

    cudaError_t prepare(const cudaMemsetParams& given);
    cudaError_t start(Stream& stream) const override;

    cudaMemsetParams parameters{};
    Box target{};

private:
    Work work_;
    Call call_;
};

cudaMemcpy3DParms linear_copy(void* target, const void* source, Size count, cudaMemcpyKind kind);
// The device's address for a copy to or from a variable. Null, with the last error set, if none.
char* symbol_address(const void* symbol, Size offset, const char* call);

}  // namespace cuferry::cpu
