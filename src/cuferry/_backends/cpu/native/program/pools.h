// Allocating and freeing as work in a stream or a graph.
#pragma once

#include "allocation.h"
#include "graph.h"

namespace cuferry::cpu {

// Its address is the same at each launch, and counts as freed until the first.
class GraphAllocation : public Operation {
public:
    explicit GraphAllocation(const char* call)
        : Operation(cudaGraphNodeTypeMemAlloc), work_(new_work(Work::allocation, call)) {}
    ~GraphAllocation() override;

    cudaError_t prepare(const cudaMemAllocNodeParams& given);
    cudaError_t start(Stream& stream) const override;

    cudaMemAllocNodeParams parameters{};

private:
    Work work_;
};

class Free : public Operation {
public:
    Free(const char* call, void* pointer)
        : Operation(cudaGraphNodeTypeMemFree),
          pointer(pointer),
          work_(new_work(Work::release, call)) {}

    cudaError_t start(Stream& stream) const override;

    void* const pointer;

private:
    Work work_;
};

}  // namespace cuferry::cpu
