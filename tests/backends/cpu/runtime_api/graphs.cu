#include "scenarios.h"

__device__ int variable;

cudaGraph_t new_graph(cudaGraph_t graph = nullptr) { return OK(cudaGraphCreate(&graph, 0)), graph; }

cudaGraphExec_t instantiate(cudaGraph_t graph, cudaGraphExec_t instance = nullptr) {
    return OK(cudaGraphInstantiate(&instance, graph)), instance;
}

cudaStream_t capturing(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    cudaStream_t stream = new_stream();
    return OK(cudaStreamBeginCapture(stream, mode)), stream;
}

cudaGraph_t captured(cudaStream_t stream, cudaGraph_t graph = nullptr) {
    return OK(cudaStreamEndCapture(stream, &graph)), graph;
}

cudaGraph_t adding(int* values, int amount, int times = 1) {
    cudaStream_t stream = capturing();
    while (times--) add<<<1, 1, 0, stream>>>(values, amount);
    return captured(stream);
}

SCENARIO(a_capture_forks_and_joins) {
    int *values = on_device(), *host = pinned();
    cudaStream_t side = new_stream(), stream = capturing();
    add<<<1, 2, 0, stream>>>(values, 1);
    OK(cudaStreamWaitEvent(side, recorded(stream)));
    add<<<1, 1, 0, stream>>>(values, 10);
    add<<<1, 1, 0, side>>>(values + 1, 100);
    OK(cudaStreamWaitEvent(stream, recorded(side)));
    OK(cudaMemcpyAsync(host, values, 8, cudaMemcpyDeviceToHost, stream));
    OK(cudaLaunchHostFunc(stream, [](void* at) { ((int*)at)[2] += ((int*)at)[0] + ((int*)at)[1]; }, host));
    cudaStreamCaptureStatus status;
    OK(cudaStreamIsCapturing(side, &status));
    EXPECT(status == cudaStreamCaptureStatusActive);
    cudaGraph_t graph = captured(stream);
    size_t nodes, roots, edges;
    OK(cudaGraphGetNodes(graph, nullptr, &nodes));
    OK(cudaGraphGetRootNodes(graph, nullptr, &roots));
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
    EXPECT(nodes == 5 && roots == 1 && edges == 5 && fetch(values) == 0);
    cudaGraphExec_t instance = instantiate(graph);
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphLaunch(instance, stream));
    OK(cudaGraphLaunch(instance, side));
    OK(cudaStreamSynchronize(side));
    EXPECT(host[0] == 22 && host[1] == 202 && host[2] == 112 + 224);
    OK(cudaGraphExecDestroy(instance));
}

SCENARIO(branches_are_unordered) {
    int* values = on_device();
    cudaStream_t side = new_stream(), stream = capturing();
    cudaStreamWaitEvent(side, recorded(stream));
    set<<<1, 1, 0, stream>>>(values, 1);  // note: that work was started here
    add<<<1, 1, 0, side>>>(values, 1);    // warning: stream-race
    cudaStreamWaitEvent(stream, recorded(side));
    cudaGraphLaunch(instantiate(captured(stream)), stream);
}

SCENARIO(a_launch_is_no_wait) {
    int* values = pinned();
    cudaGraphLaunch(instantiate(adding(values, 1)), nullptr);
    seen = *values;  // error: missing-sync
}

SCENARIO(a_graph_outlives_its_memory) {
    int* values = on_device();
    cudaStream_t stream = capturing();
    cudaMemsetAsync(values, 0, 4, stream);
    cudaGraphExec_t instance = instantiate(captured(stream));
    cudaFree(values);
    cudaGraphLaunch(instance, stream);  // error: use-after-free
}

void expect_spoilt(cudaStream_t stream, cudaError_t error = cudaErrorStreamCaptureInvalidated) {
    cudaGraph_t graph;
    EXPECT(cudaStreamEndCapture(stream, &graph) == error && cudaGetLastError() == error && !graph);
    OK(cudaStreamSynchronize(stream));
}

SCENARIO(what_a_capture_forbids) {
    int *values = on_device(), *more;
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal));
    cudaStream_t side = new_stream(), stream = capturing();
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize(stream));
    REFUSED(cudaErrorStreamCaptureInvalidated, cudaMemsetAsync(values, 0, 4, stream));
    expect_spoilt(stream);
    stream = capturing();
    REFUSED(cudaErrorStreamCaptureUnsupported, cudaMalloc(&more, 4));
    expect_spoilt(stream);
    stream = capturing();
    REFUSED(cudaErrorStreamCaptureImplicit, cudaMemsetAsync(values, 0, 4));
    expect_spoilt(stream);
    stream = capturing();
    REFUSED(cudaErrorCapturedEvent, cudaEventQuery(recorded(stream)));
    expect_spoilt(stream);
    stream = capturing();
    OK(cudaStreamWaitEvent(side, recorded(stream)));
    set<<<1, 1, 0, side>>>(values, 1);
    expect_spoilt(stream, cudaErrorStreamCaptureUnjoined);
    stream = capturing(cudaStreamCaptureModeRelaxed);
    OK(cudaMalloc(&more, 4));
    captured(stream);
}

SCENARIO(a_launch_that_a_capture_forbids_goes_unseen) {
    int* values = on_device();
    capturing();
    set<<<1, 1>>>(values, 1);  // error: bad-launch
    exit(0);
}

SCENARIO(nodes_of_each_kind) {
    int *values = on_device(), *host = pinned(), amount = 5;
    cudaGraph_t graph = new_graph();
    cudaEvent_t event = recorded(nullptr);
    cudaGraphNode_t nodes[9];
    void* arguments[] = {&values, &amount};
    cudaKernelNodeParams launch{(void*)add, 1, 4, 0, arguments};
    cudaMemsetParams fill{values, 0, 0x10002, 4, 4, 1};
    cudaHostNodeParams call{[](void* value) { *static_cast<int*>(value) += 1000; }, host};
    // The kernel is added first, but runs second.
    OK(cudaGraphAddKernelNode(nodes + 1, graph, nullptr, 0, &launch));
    amount = 0;
    OK(cudaGraphAddMemsetNode(nodes, graph, nullptr, 0, &fill));
    OK(cudaGraphAddDependencies(graph, nodes, nodes + 1, nullptr, 1));
    OK(cudaGraphAddChildGraphNode(nodes + 2, graph, nodes + 1, 1, adding(values, 10, 2)));
    OK(cudaGraphAddEmptyNode(nodes + 3, graph, nodes + 2, 1));
    OK(cudaGraphAddMemcpyNodeToSymbol(nodes + 4, graph, nodes + 3, 1, variable, values, 4, 0, cudaMemcpyDeviceToDevice));
    OK(cudaGraphAddMemcpyNodeFromSymbol(nodes + 5, graph, nodes + 4, 1, host, variable, 4, 0, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddMemcpyNode1D(nodes + 6, graph, nodes + 1, 1, host + 1, values + 3, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddHostNode(nodes + 7, graph, nodes + 5, 2, &call));
    OK(cudaGraphAddEventRecordNode(nodes + 8, graph, nodes + 7, 1, event));
    OK(cudaGraphLaunch(instantiate(graph), new_stream()));
    OK(cudaEventSynchronize(event));
    EXPECT(host[0] == 0x10002 + 1025 && host[1] == 0x10002 + 5);

    cudaGraphNodeType type;
    cudaGraphNode_t found[3];
    size_t count = 3;
    OK(cudaGraphNodeGetType(nodes[2], &type));
    OK(cudaGraphNodeGetDependentNodes(nodes[1], found, nullptr, &count));
    OK(cudaGraphKernelNodeGetParams(nodes[1], &launch));
    EXPECT(type == cudaGraphNodeTypeGraph && count == 2 && !found[2]);
    EXPECT(launch.blockDim.x == 4 && *static_cast<int*>(launch.kernelParams[1]) == 5);
    OK(cudaGraphAddDependencies(graph, nodes + 8, nodes, nullptr, 1));
    cudaGraphExec_t cyclic;
    REFUSED(cudaErrorInvalidValue, cudaGraphInstantiate(&cyclic, graph));
}

SCENARIO(instances_and_clones_change_apart) {
    int *values = on_device(), amount = 100;
    cudaGraph_t graph = adding(values, 1), clone;
    cudaGraphNode_t node, cloned;
    size_t count = 1;
    OK(cudaGraphGetNodes(graph, &node, &count));
    OK(cudaGraphClone(&clone, graph));
    OK(cudaGraphNodeFindInClone(&cloned, node, clone));
    cudaGraphExec_t instance = instantiate(graph);
    auto run = [&](cudaGraphExec_t which) {
        set<<<1, 1>>>(values, 0);
        return OK(cudaGraphLaunch(which, nullptr)), fetch(values);
    };
    void* arguments[] = {&values, &amount};
    cudaKernelNodeParams launch{(void*)add, 1, 1, 0, arguments};
    OK(cudaGraphKernelNodeSetParams(cloned, &launch));
    EXPECT(run(instance) == 1 && run(instantiate(clone)) == 100 && run(instantiate(graph)) == 1);
    OK(cudaGraphExecKernelNodeSetParams(instance, node, &launch));
    EXPECT(run(instance) == 100);
    cudaGraphExecUpdateResultInfo result;
    OK(cudaGraphExecUpdate(instance, adding(values, 7), &result));
    REFUSED(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(instance, adding(values, 8, 2), &result));
    EXPECT(result.result == cudaGraphExecUpdateErrorTopologyChanged && run(instance) == 7);
    OK(cudaGraphNodeSetEnabled(instance, node, false));
    EXPECT(run(instance) == 0);
    OK(cudaGraphDestroyNode(cloned));
    EXPECT(run(instantiate(clone)) == 0);
}

SCENARIO(a_graph_allocates_and_frees) {
    int *total = on_device(), *scratch, *kept;
    cudaStream_t stream = capturing();
    OK(cudaMallocAsync(&scratch, 4, stream));
    OK(cudaMallocAsync(&kept, 4, stream));
    copy<<<1, 1, 0, stream>>>(scratch, total);
    add<<<1, 1, 0, stream>>>(scratch, 3);
    copy<<<1, 1, 0, stream>>>(total, scratch);
    copy<<<1, 1, 0, stream>>>(kept, scratch);
    OK(cudaFreeAsync(scratch, stream));
    cudaGraph_t graph = captured(stream);
    cudaGraphExec_t instance = instantiate(graph);
    OK(cudaGraphLaunch(instance, stream));
    OK(cudaFreeAsync(kept, stream));
    OK(cudaGraphLaunch(instance, stream));
    OK(cudaGraphExecDestroy(instance));
    OK(cudaGraphDestroy(graph));
    EXPECT(fetch(kept) == 6);
    OK(cudaFree(kept));
}

SCENARIO(memory_of_a_graph_that_has_not_run) {
    cudaMemAllocNodeParams request{};
    request.poolProps.allocType = cudaMemAllocationTypePinned;
    request.poolProps.location.type = cudaMemLocationTypeDevice;
    request.bytesize = 4;
    cudaGraphNode_t node;
    OK(cudaGraphAddMemAllocNode(&node, new_graph(), nullptr, 0, &request));
    cudaMemset(request.dptr, 0, 4);  // error: use-after-free
}

SCENARIO(stale_handles_are_errors) {
    // not on a GPU, where they may crash
    cudaGraph_t graph = adding(on_device(), 1);
    cudaGraphNode_t node;
    cudaGraphNodeType type;
    size_t count = 1;
    OK(cudaGraphGetNodes(graph, &node, &count));
    cudaGraphExec_t instance = instantiate(graph);
    cudaStream_t stream = new_stream();
    cudaEvent_t event = recorded(stream);
    cudaGraphDestroy(graph), cudaGraphExecDestroy(instance), cudaStreamDestroy(stream), cudaEventDestroy(event);
    REFUSED(cudaErrorInvalidValue, cudaGraphNodeGetType(node, &type));
    REFUSED(cudaErrorInvalidValue, cudaGraphLaunch(instance, nullptr));
    REFUSED(cudaErrorInvalidValue, cudaGraphDestroy(graph));
    REFUSED(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(stream));
    REFUSED(cudaErrorInvalidResourceHandle, cudaEventRecord(event));
}
