// The runtime API: capturing streams into graphs.
#include <set>
#include <thread>
#include <utility>

#include "streams.h"

namespace cuferry::cpu {

struct Capture {
    std::shared_ptr<Graph> graph;  // null once it has ended
    bool owns_graph;
    cudaStreamCaptureMode mode;
    unsigned long long id;
    std::vector<std::shared_ptr<ProgramStream>> streams;  // the first began it
    std::thread::id thread = std::this_thread::get_id();
    bool spoilt = false;

    cudaError_t spoil(cudaError_t error) { return spoilt = true, refuse(error); }
    cudaError_t check() const { return require(!spoilt, cudaErrorStreamCaptureInvalidated); }
};

namespace {

using StreamPointer = std::shared_ptr<ProgramStream>;

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

std::set<Capture*>& captures() { return lasting<std::set<Capture*>>(); }

template <class Condition>
cudaError_t spoil_if(cudaError_t error, Condition condition) {
    LockedGraphs lock;
    cudaError_t result = cudaSuccess;
    for (Capture* each : captures()) result = condition(*each) ? each->spoil(error) : result;
    return result;
}

// The default stream would have to wait for work that is never started.
bool holds_up_default_stream(const Capture& capture) {
    return std::any_of(capture.streams.begin(), capture.streams.end(),
                       [](const auto& stream) { return stream->order.kind == Stream::blocking; });
}

void add_missing(Nodes& nodes, const Nodes& more) {
    for (cudaGraphNode_t node : more) {
        if (!std::count(nodes.begin(), nodes.end(), node)) nodes.push_back(node);
    }
}

bool all_are_joined(const Capture& capture) {
    std::set<cudaGraphNode_t> reached;
    for (Nodes pending = capture.streams[0]->captured.last; !pending.empty();) {
        auto node = capture.graph->nodes.find(pending.back());
        pending.pop_back();
        if (node == capture.graph->nodes.end() || !reached.insert(node->first).second) continue;
        const Nodes& before = node->second.dependencies;
        pending.insert(pending.end(), before.begin(), before.end());
    }
    for (const StreamPointer& stream : capture.streams) {
        for (cudaGraphNode_t node : stream->captured.last) {
            if (!reached.count(node)) return false;
        }
    }
    return true;
}

cudaError_t begin(cudaStream_t handle, std::shared_ptr<Graph> graph, Nodes last,
                  cudaStreamCaptureMode mode) {
    static unsigned long long count = 0;
    StreamPointer stream;
    if (cudaError_t error = find_stream(handle, &stream)) return error;
    if (stream->order.kind == Stream::legacy_default)
        return refuse(cudaErrorStreamCaptureUnsupported);
    if (stream->captured.capture) return refuse(cudaErrorIllegalState);
    Capture capture{graph ? graph : Graph::create(), !graph, mode, ++count, {stream}};
    stream->captured = {std::make_shared<Capture>(capture), std::move(last)};
    captures().insert(stream->captured.capture.get());
    return cudaSuccess;
}

}  // namespace

cudaError_t check_unsafe_call() {
    if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
    return spoil_if(cudaErrorStreamCaptureUnsupported, [](const Capture& capture) {
        if (capture.thread == std::this_thread::get_id())
            return capture.mode != cudaStreamCaptureModeRelaxed;
        return capture.mode == cudaStreamCaptureModeGlobal &&
               thread_mode == cudaStreamCaptureModeGlobal;
    });
}

cudaError_t check_nothing_is_captured() {
    return spoil_if(cudaErrorStreamCaptureUnsupported, [](const Capture&) { return true; });
}

cudaError_t check_not_captured(const ProgramStream& stream) {
    if (stream.captured.capture)
        return stream.captured.capture->spoil(cudaErrorStreamCaptureUnsupported);
    if (stream.order.kind != Stream::legacy_default) return cudaSuccess;
    return spoil_if(cudaErrorStreamCaptureImplicit, holds_up_default_stream);
}

cudaError_t check_not_captured(const Event& event) {
    if (is_being_captured(event)) return event.captured.capture->spoil(cudaErrorCapturedEvent);
    // Its record became an edge of a graph, and no launch of that records it.
    return require(!event.captured.capture);
}

bool is_being_captured(const Event& event) {
    return event.captured.capture && event.captured.capture->graph;
}

cudaError_t capture(ProgramStream& stream, OperationPointer operation) {
    auto& [capture, last] = stream.captured;
    if (cudaError_t error = capture->check()) return error;
    last = {capture->graph->add(std::move(operation), last)};
    return cudaSuccess;
}

cudaError_t capture_wait(const StreamPointer& stream, const Event& event) {
    auto& [own, last] = stream->captured;
    if (!is_being_captured(event)) {
        return event.time && !event.captured.capture ? own->spoil(cudaErrorStreamCaptureIsolation)
                                                     : cudaSuccess;
    }
    Capture& joined = *event.captured.capture;
    if (stream->order.kind == Stream::legacy_default)
        return joined.spoil(cudaErrorStreamCaptureImplicit);
    if (own && own.get() != &joined) return own->spoil(joined.spoil(cudaErrorStreamCaptureMerge));
    if (!own) own = event.captured.capture, joined.streams.push_back(stream);
    add_missing(last, event.captured.last);
    return joined.check();
}

extern "C" {
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    LockedGraphs lock;
    return begin(stream, nullptr, {}, mode);
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t handle,
                                          const cudaGraphNode_t* last, const cudaGraphEdgeData*,
                                          size_t count, cudaStreamCaptureMode mode) {
    LockedGraphs lock;
    auto graph = Graphs::find(handle);
    return require(graph && graph->has_all(last, count))
               ?: begin(stream, graph, {last, last + count}, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* result) {
    StreamPointer stream;
    LockedGraphs lock;
    if (cudaError_t error = find_stream(handle, &stream) ?: give_if_wanted(result, nullptr))
        return error;
    std::shared_ptr<Capture> capture = stream->captured.capture;
    if (!capture) return refuse(cudaErrorIllegalState);
    if (stream != capture->streams[0]) return capture->spoil(cudaErrorStreamCaptureUnmatched);
    if (capture->mode != cudaStreamCaptureModeRelaxed &&
        capture->thread != std::this_thread::get_id()) {
        return capture->spoil(cudaErrorStreamCaptureWrongThread);
    }
    cudaError_t error =
        capture->check() ?: require(all_are_joined(*capture), cudaErrorStreamCaptureUnjoined);
    cudaGraph_t graph = std::exchange(capture->graph, nullptr)->handle;
    for (const StreamPointer& each : std::exchange(capture->streams, {})) each->captured = {};
    captures().erase(capture.get());
    if ((error || !result) && capture->owns_graph) Graphs::remove(graph);
    return error ?: give_if_wanted(result, graph);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** last, const cudaGraphEdgeData** edges,
                                     size_t* count) {
    StreamPointer stream;
    LockedGraphs lock;
    if (cudaError_t error = find_stream(handle, &stream)) return error;
    const auto& [capture, nodes] = stream->captured;
    if (!capture) {
        bool implicit = stream->order.kind == Stream::legacy_default &&
                        std::any_of(captures().begin(), captures().end(),
                                    [](Capture* each) { return holds_up_default_stream(*each); });
        return require(!implicit, cudaErrorStreamCaptureImplicit)
                   ?: give(status, cudaStreamCaptureStatusNone);
    }
    if (capture->spoilt) return give(status, cudaStreamCaptureStatusInvalidated);
    static thread_local std::vector<cudaGraphEdgeData> plain_edges;
    plain_edges.resize(nodes.size());
    give_if_wanted(id, capture->id), give_if_wanted(graph, capture->graph->handle);
    give_if_wanted(last, nodes.data()), give_if_wanted(edges, plain_edges.data());
    give_if_wanted(count, nodes.size());
    return give(status, cudaStreamCaptureStatusActive);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t handle, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData*, size_t count,
                                                unsigned flags) {
    StreamPointer stream;
    LockedGraphs lock;
    if (cudaError_t error = find_stream(handle, &stream)) return error;
    auto& [capture, last] = stream->captured;
    if (!capture) return refuse(cudaErrorIllegalState);
    if (!capture->graph->has_all(nodes, count)) return refuse(cudaErrorInvalidValue);
    Nodes given(nodes, nodes + count);  // they may be `last` itself
    if (flags == cudaStreamSetCaptureDependencies) last.clear();
    return add_missing(last, given), cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    return require(mode) ?: give(mode, std::exchange(thread_mode, *mode));
}
}

}  // namespace cuferry::cpu
