// option: -DCUDA_API_PER_THREAD_DEFAULT_STREAM
#include <thread>

#include "scenarios.h"

SCENARIO(the_default_stream_can_be_captured) {
    int* values = on_device();
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    OK(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal));
    OK(cudaMemsetAsync(values, 1, 1));
    add<<<1, 1>>>(values, 2);
    OK(cudaStreamEndCapture(nullptr, &graph));
    EXPECT(fetch(values) == 0);
    OK(cudaGraphInstantiate(&instance, graph));
    OK(cudaGraphLaunch(instance, nullptr));
    EXPECT(fetch(values) == 3);
}

SCENARIO(a_copy_waits_only_for_its_own_thread) {
    int *values = on_device(), result;
    std::thread([=] { set<<<1, 1>>>(values, 1); }).join();
    cudaMemcpy(&result, values, 4, cudaMemcpyDeviceToHost);  // warning: stream-race
}
