// Stream capture and graphs. A capture is invalidated by all that NVIDIA's documents forbid.
#include <algorithm>
#include <utility>

#include "state.h"

struct CUuserObject_st {
    std::shared_ptr<void> data;  // whose deleter is the user's callback
};

struct CUgraphNode_st {
    fake::KernelLaunch launch;
};

struct CUgraph_st {
    std::vector<std::function<void()>> work;
    std::vector<std::shared_ptr<void>> user_objects;
    std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

namespace fake {
namespace {

struct Capture {
    CUgraph graph;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    cuuint64_t id;
    bool invalidated = false;
};
auto& captures = *new std::map<Stream*, Capture>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <class Test>
bool invalidate_those(Test test) {
    bool any = false;
    for (auto& [stream, capture] : captures) {
        if (test(stream, capture)) any = capture.invalidated = true;
    }
    return any;
}

bool blocks_legacy(Stream* capturing, Stream* used) {
    return capturing->blocking && used == legacy_stream(capturing->device);
}

}  // namespace

CUresult check_unsafe_call() {
    auto forbids = [](Stream*, const Capture& capture) {
        if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
        if (capture.thread != std::this_thread::get_id()) {
            return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        }
        return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    };
    REQUIRE(!invalidate_those(forbids), STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult check_no_capture(int device) {
    auto is_there = [&](Stream* stream, const Capture&) { return stream->device == device; };
    REQUIRE(!invalidate_those(is_there), STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult check_not_captured(Stream* used) {
    auto is_it = [&](Stream* stream, const Capture&) { return stream == used; };
    auto blocks = [&](Stream* stream, const Capture&) { return blocks_legacy(stream, used); };
    REQUIRE(!invalidate_those(is_it), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!invalidate_those(blocks), STREAM_CAPTURE_IMPLICIT);
    return CUDA_SUCCESS;
}

CUresult enqueue(Stream* stream, std::function<void()> run) {
    if (captures.count(stream)) {
        REQUIRE(!captures[stream].invalidated, STREAM_CAPTURE_INVALIDATED);
        captures[stream].graph->work.push_back(run);
        return CUDA_SUCCESS;
    }
    PASS_ON(check_not_captured(stream));
    append(stream, {}, [run] { return run(), true; });
    return CUDA_SUCCESS;
}

}  // namespace fake

using namespace fake;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
    ENTER(context, size_t(handle), mode);
    static cuuint64_t ids = 0;
    Stream* stream = find_stream(handle);
    REQUIRE(stream, INVALID_HANDLE);
    REQUIRE(stream != legacy_stream(stream->device), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!captures.count(stream), ILLEGAL_STATE);
    captures[stream] = {new CUgraph_st, mode, std::this_thread::get_id(), ++ids};
    numbers["graphs"]++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
    ENTER(context, size_t(handle));
    REQUIRE(captures.count(find_stream(handle)), ILLEGAL_STATE);
    Capture capture = captures.extract(find_stream(handle)).mapped();
    *graph = capture.invalidated ? nullptr : capture.graph;
    if (*graph) return CUDA_SUCCESS;
    delete capture.graph;
    numbers["graphs"]--;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
    ENTER(context, size_t(handle));
    Stream* stream = any_stream(handle, current_device());
    REQUIRE(stream, INVALID_HANDLE);
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    for (auto& [capturing, capture] : captures) {
        REQUIRE(!blocks_legacy(capturing, stream), STREAM_CAPTURE_IMPLICIT);
        if (capturing != stream) continue;
        *status = capture.invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode**, const CUgraphEdgeData**,
                                size_t*) {
    PASS_ON(cuStreamIsCapturing(handle, status));
    ENTER(context, size_t(handle));
    if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        const Capture& capture = captures[any_stream(handle, current_device())];
        *id = capture.id, *graph = capture.graph;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
    ENTER(context);
    *graph = new CUgraph_st;
    numbers["graphs"]++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER(context);
    delete graph;
    numbers["graphs"]--;
    return CUDA_SUCCESS;
}

// Only chains are modelled.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
    KernelLaunch launch(*parameters);
    ENTER(context, launch.words);
    bool follows_last =
        graph->nodes.empty() ? count == 0 : count == 1 && *after == &graph->nodes.back();
    REQUIRE(follows_last, INVALID_VALUE);
    PASS_ON(launch.check());
    *node = &graph->nodes.emplace_back(CUgraphNode_st{launch});
    return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID attribute,
                                       const CUkernelNodeAttrValue* value) {
    ENTER(context, attribute, value->cooperative);
    REQUIRE(attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE, INVALID_VALUE);
    node->launch.cooperative = value->cooperative;
    return node->launch.check();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    ENTER(context);
    *executable = new CUgraphExec_st{*graph};
    for (auto& node : graph->nodes) (*executable)->work.push_back(node.launch.work());
    numbers["graphs"]++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER(context);
    delete executable;
    numbers["graphs"]--;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
    ENTER(context, size_t(handle));
    REQUIRE(find_stream(handle), INVALID_HANDLE);
    PASS_ON(check_not_captured(find_stream(handle)));
    return enqueue(find_stream(handle), [copy = *executable] {
        for (auto& run : copy.work) run();
    });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
    ENTER(context);
    REQUIRE(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, INVALID_VALUE);
    *object = new CUuserObject_st{{data, destroy}};
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
    ENTER(context);
    REQUIRE(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE, INVALID_VALUE);
    graph->user_objects.push_back(object->data);
    delete object;
    return CUDA_SUCCESS;
}
