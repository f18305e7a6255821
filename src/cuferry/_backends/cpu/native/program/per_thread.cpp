// Code that is built with `--default-stream per-thread` calls these functions by other names.
#include "streams.h"

extern "C" {
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t cudaLaunchHostFunc_v2(cudaStream_t, cudaHostFn_t, void*, unsigned);
}

namespace cuferry::cpu {
namespace {

template <auto function, class... Arguments>
cudaError_t call_per_thread(Arguments... arguments) {
    default_is_per_thread = true;
    cudaError_t error = function(arguments...);
    default_is_per_thread = false;
    return error;
}

template <auto function, class... Arguments>
auto per_thread(cudaError_t (*)(Arguments...)) {
    return call_per_thread<function, Arguments...>;
}

}  // namespace

// The loader makes the name stand for a template's instance, so no signature is written twice.
#define PER_THREAD(name, suffix)                                            \
    extern "C" {                                                            \
    static decltype(&name) find_##name() { return per_thread<name>(name); } \
    [[gnu::ifunc("find_" #name)]] decltype(name) name##suffix;              \
    }
#define PTDS(name) PER_THREAD(name, _ptds)
#define PTSZ(name) PER_THREAD(name, _ptsz)

// clang-format off
PTDS(cudaMemcpy) PTDS(cudaMemcpy2D) PTDS(cudaMemcpy2DArrayToArray) PTDS(cudaMemcpy2DFromArray)
PTDS(cudaMemcpy2DToArray) PTDS(cudaMemcpy3D) PTDS(cudaMemcpy3DPeer) PTDS(cudaMemcpyArrayToArray)
PTDS(cudaMemcpyFromArray) PTDS(cudaMemcpyFromSymbol) PTDS(cudaMemcpyToArray)
PTDS(cudaMemcpyToSymbol) PTDS(cudaMemset) PTDS(cudaMemset2D) PTDS(cudaMemset3D)
PTSZ(__cudaLaunchKernel) PTSZ(cudaEventRecord) PTSZ(cudaEventRecordWithFlags) PTSZ(cudaFreeAsync)
PTSZ(cudaGetDriverEntryPoint) PTSZ(cudaGetDriverEntryPointByVersion)
PTSZ(cudaGraphInstantiateWithParams) PTSZ(cudaGraphLaunch) PTSZ(cudaGraphUpload)
PTSZ(cudaLaunchCooperativeKernel) PTSZ(cudaLaunchHostFunc) PTSZ(cudaLaunchHostFunc_v2)
PTSZ(cudaLaunchKernel) PTSZ(cudaLaunchKernelExC) PTSZ(cudaMallocAsync)
PTSZ(cudaMallocFromPoolAsync) PTSZ(cudaMemPrefetchAsync) PTSZ(cudaMemcpy2DAsync)
PTSZ(cudaMemcpy2DFromArrayAsync) PTSZ(cudaMemcpy2DToArrayAsync) PTSZ(cudaMemcpy3DAsync)
PTSZ(cudaMemcpy3DPeerAsync) PTSZ(cudaMemcpyAsync) PTSZ(cudaMemcpyBatchAsync)
PTSZ(cudaMemcpyFromArrayAsync) PTSZ(cudaMemcpyFromSymbolAsync) PTSZ(cudaMemcpyToArrayAsync)
PTSZ(cudaMemcpyToSymbolAsync) PTSZ(cudaMemset2DAsync) PTSZ(cudaMemset3DAsync) PTSZ(cudaMemsetAsync)
PTSZ(cudaStreamAddCallback) PTSZ(cudaStreamAttachMemAsync) PTSZ(cudaStreamBeginCapture)
PTSZ(cudaStreamBeginCaptureToGraph) PTSZ(cudaStreamCopyAttributes) PTSZ(cudaStreamEndCapture)
PTSZ(cudaStreamGetAttribute) PTSZ(cudaStreamGetCaptureInfo) PTSZ(cudaStreamGetDevice)
PTSZ(cudaStreamGetFlags) PTSZ(cudaStreamGetId) PTSZ(cudaStreamGetPriority)
PTSZ(cudaStreamIsCapturing) PTSZ(cudaStreamQuery) PTSZ(cudaStreamSetAttribute)
PTSZ(cudaStreamSynchronize) PTSZ(cudaStreamUpdateCaptureDependencies) PTSZ(cudaStreamWaitEvent)
// clang-format on

}  // namespace cuferry::cpu
