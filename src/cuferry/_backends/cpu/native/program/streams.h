// The program's streams and events, and the capture of their work into graphs.
#pragma once

#include "graph.h"

namespace cuferry::cpu {

struct Capture;

// How far a stream has come in a capture.
struct CapturePoint {
    std::shared_ptr<Capture> capture;
    Nodes last;
};

struct ProgramStream {
    ProgramStream(Stream::Kind kind, int priority = 0);

    Stream order;
    const int priority;
    std::atomic<unsigned long long> id;
    LaunchAttributes attributes;
    CapturePoint captured;
};

struct Event {
    bool timed = true;
    std::optional<std::chrono::steady_clock::time_point> time;  // once it has been recorded
    StreamClock clock;
    CapturePoint captured;
};

using Events = Handles<cudaEvent_t, Event>;

// Set during calls from code that was built with `--default-stream per-thread`.
extern thread_local bool default_is_per_thread;

cudaError_t find_stream(cudaStream_t handle, std::shared_ptr<ProgramStream>* stream);
// A reset makes a new context, and with it a default stream that has a new id.
void renew_legacy_stream();
cudaError_t check_stream(cudaStream_t handle);

// Starts the operation, or captures it.
cudaError_t submit(cudaStream_t stream, OperationPointer operation, bool may_capture = true);
bool is_capturing(cudaStream_t stream);

// Records an event or waits for one, by its type.
struct EventOperation : Operation {
    EventOperation(cudaGraphNodeType type, cudaEvent_t event) : Operation(type), event(event) {}
    cudaError_t start(Stream& stream) const override;

    const cudaEvent_t event;
};

struct HostFunction : Operation {
    explicit HostFunction(cudaHostNodeParams call) : Operation(cudaGraphNodeTypeHost), call(call) {}
    cudaError_t start(Stream& stream) const override;

    const cudaHostNodeParams call;
};

// capture.cpp has the rest. An error from any of them spoils the capture.

// For calls such as cudaMalloc, which a capture forbids unless its mode is relaxed.
cudaError_t check_unsafe_call();
cudaError_t check_nothing_is_captured();

// These need LockedGraphs.
cudaError_t check_not_captured(const ProgramStream& stream);
cudaError_t check_not_captured(const Event& event);
cudaError_t capture(ProgramStream& stream, OperationPointer operation);
bool is_being_captured(const Event& event);
cudaError_t capture_wait(const std::shared_ptr<ProgramStream>& stream, const Event& event);

}  // namespace cuferry::cpu
