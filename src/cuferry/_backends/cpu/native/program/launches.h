// A kernel's launch, with its arguments.
#pragma once

#include "graph.h"

namespace cuferry::cpu {

class KernelLaunch : public Operation {
public:
    KernelLaunch() : Operation(cudaGraphNodeTypeKernel) {}
    KernelLaunch(const KernelLaunch&) = delete;

    // Copies the arguments. If a GPU would refuse it, `objection` says why.
    cudaError_t prepare(const cudaKernelNodeParams& given, const LaunchAttributes& options);
    cudaError_t start(Stream& stream) const override;

    const Kernel* kernel = nullptr;
    cudaKernelNodeParams parameters{};  // these point to the copies
    LaunchAttributes attributes;
    std::string objection;

private:
    cudaError_t object(std::string reason, cudaError_t error = cudaErrorInvalidValue);
    cudaError_t check_shape();
    cudaError_t check_shared_memory();
    cudaError_t copy_arguments();
    Effects run(Size stack_bytes) const;

    Work work_;
    bool cooperative_ = false;
    Word cluster_blocks_ = 1;
    std::vector<char> bytes_;
    std::vector<void*> arguments_;
};

}  // namespace cuferry::cpu
