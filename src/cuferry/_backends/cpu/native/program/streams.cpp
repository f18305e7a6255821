// The runtime API: streams, events and host functions.
#include "streams.h"

namespace cuferry::cpu {
namespace {

using Streams = Handles<cudaStream_t, ProgramStream>;
using StreamPointer = std::shared_ptr<ProgramStream>;

constexpr int greatest_priority = -5;
std::atomic<unsigned long long> stream_count{0};

template <class Use>
cudaError_t with_stream(cudaStream_t handle, Use use) {
    StreamPointer stream;
    LockedGraphs lock;
    return find_stream(handle, &stream) ?: use(*stream);
}

template <class Use>
cudaError_t with_event(cudaEvent_t handle, Use use) {
    auto event = Events::find(handle);
    LockedGraphs lock;
    return event ? use(*event) : refuse(cudaErrorInvalidResourceHandle);
}

cudaError_t find_position(cudaStream_t handle, StreamClock* clock) {
    return with_stream(handle, [&](ProgramStream& stream) {
        return *clock = position_of(stream.order), check_not_captured(stream);
    });
}

cudaError_t copy_event(cudaEvent_t handle, Event* copy) {
    return with_event(handle,
                      [&](Event& event) { return *copy = event, check_not_captured(event); });
}

// A host function would wait for itself.
cudaError_t check_may_wait() { return require(!in_host_function(), cudaErrorNotPermitted); }

// `cudaErrorNotReady` never becomes the last error.
cudaError_t query(const StreamClock& clock) {
    return poll(clock) ? cudaSuccess : cudaErrorNotReady;
}

}  // namespace

thread_local bool default_is_per_thread = false;

ProgramStream::ProgramStream(Stream::Kind kind, int priority)
    : order(kind), priority(std::clamp(priority, greatest_priority, 0)), id(++stream_count) {
    if (kind != Stream::legacy_default) expect_concurrent_work();
}

void renew_legacy_stream() {
    StreamPointer legacy;
    find_stream(cudaStreamLegacy, &legacy);
    legacy->id = ++stream_count;
}

cudaError_t find_stream(cudaStream_t handle, StreamPointer* stream) {
    if (!handle) handle = default_is_per_thread ? cudaStreamPerThread : cudaStreamLegacy;
    if (handle == cudaStreamLegacy) {
        static auto& legacy = *new StreamPointer(new ProgramStream(Stream::legacy_default));
        *stream = legacy;
    } else if (handle == cudaStreamPerThread) {
        // Not thread_local, since the main thread's must last through the static destructors.
        static pthread_key_t key = [] {
            pthread_key_t made;
            return pthread_key_create(&made, [](void* own) { Streams::remove(own); }), made;
        }();
        if (!pthread_getspecific(key)) {
            pthread_setspecific(key,
                                Streams::add(std::make_shared<ProgramStream>(Stream::blocking)));
        }
        *stream = Streams::find(pthread_getspecific(key));
    } else {
        *stream = Streams::find(handle);
    }
    return require(*stream != nullptr, cudaErrorInvalidResourceHandle);
}

cudaError_t check_stream(cudaStream_t handle) {
    StreamPointer stream;
    return find_stream(handle, &stream);
}

cudaError_t submit(cudaStream_t handle, OperationPointer operation, bool may_capture) {
    StreamPointer stream;
    if (cudaError_t error = check_may_wait() ?: find_stream(handle, &stream)) return error;
    {
        LockedGraphs lock;
        if (may_capture && stream->captured.capture) return capture(*stream, std::move(operation));
        if (cudaError_t error = check_not_captured(*stream)) return error;
    }
    return operation->start(stream->order);
}

bool is_capturing(cudaStream_t handle) {
    StreamPointer stream;
    LockedGraphs lock;
    return !find_stream(handle, &stream) && stream->captured.capture;
}

cudaError_t EventOperation::start(Stream& stream) const {
    return with_event(event, [&](Event& found) {
        order_after(stream, type == cudaGraphNodeTypeWaitEvent ? found.clock : StreamClock());
        if (type == cudaGraphNodeTypeEventRecord) {
            found = {found.timed, std::chrono::steady_clock::now(), position_of(stream)};
        }
        return cudaSuccess;
    });
}

cudaError_t HostFunction::start(Stream& stream) const {
    return enqueue_host_function(stream, [call = call] { call.fn(call.userData); }), cudaSuccess;
}

extern "C" {
cudaError_t cudaDeviceSynchronize() {
    return check_may_wait() ?: check_nothing_is_captured() ?: (wait_for_device(), cudaSuccess);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int priority) {
    auto kind = flags & cudaStreamNonBlocking ? Stream::non_blocking : Stream::blocking;
    return require(handle)
               ?: give(handle, Streams::add(std::make_shared<ProgramStream>(kind, priority)),
                       "cudaStreamCreate");
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
    return cudaStreamCreateWithPriority(handle, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* handle) { return cudaStreamCreateWithFlags(handle, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
    return require(Streams::remove(handle) != nullptr, cudaErrorInvalidResourceHandle);
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    StreamClock clock;
    return check_may_wait() ?: find_position(handle, &clock) ?: (wait_for(clock), cudaSuccess);
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
    StreamClock clock;
    return find_position(handle, &clock) ?: query(clock);
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
    return with_stream(handle, [&](ProgramStream& stream) {
        return give(flags, stream.order.kind == Stream::non_blocking ? cudaStreamNonBlocking : 0,
                    "cudaStreamGetFlags");
    });
}

cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
    StreamPointer stream;
    return find_stream(handle, &stream) ?: give(priority, stream->priority);
}

cudaError_t cudaStreamGetId(cudaStream_t handle, unsigned long long* id) {
    StreamPointer stream;
    return find_stream(handle, &stream) ?: give(id, stream->id.load());
}

cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* device) {
    return check_stream(handle) ?: give(device, 0);
}

cudaError_t cudaStreamGetAttribute(cudaStream_t handle, cudaStreamAttrID which,
                                   cudaStreamAttrValue* value) {
    StreamPointer stream;
    LockedGraphs lock;
    return find_stream(handle, &stream) ?: give(value, stream->attributes[which]);
}

cudaError_t cudaStreamSetAttribute(cudaStream_t handle, cudaStreamAttrID which,
                                   const cudaStreamAttrValue* value) {
    return require(value) ?: with_stream(handle, [&](ProgramStream& stream) {
        return stream.attributes[which] = *value, cudaSuccess;
    });
}

cudaError_t cudaStreamCopyAttributes(cudaStream_t target, cudaStream_t source) {
    StreamPointer to, from;
    LockedGraphs lock;
    return find_stream(target, &to) ?: find_stream(source, &from) ?: (to->attributes = from->attributes, cudaSuccess);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    return give_if_wanted(least, 0) ?: give_if_wanted(greatest, greatest_priority);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t awaited, unsigned flags) {
    StreamPointer stream;
    return find_stream(handle, &stream) ?: with_event(awaited, [&](Event& event) {
        if (!(flags & cudaEventWaitExternal) &&
            (stream->captured.capture || is_being_captured(event))) {
            return capture_wait(stream, event);
        }
        return submit(handle,
                      std::make_shared<EventOperation>(cudaGraphNodeTypeWaitEvent, awaited));
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t handle, cudaHostFn_t function, void* data) {
    return require(function)
               ?: submit(handle,
                         std::make_shared<HostFunction>(cudaHostNodeParams{function, data}));
}

cudaError_t cudaLaunchHostFunc_v2(cudaStream_t handle, cudaHostFn_t function, void* data,
                                  unsigned) {
    return cudaLaunchHostFunc(handle, function, data);
}

cudaError_t cudaStreamAddCallback(cudaStream_t handle, cudaStreamCallback_t function, void* data,
                                  unsigned) {
    return require(function) ?: with_stream(handle, [&](ProgramStream& stream) {
        if (cudaError_t error = check_not_captured(stream)) return error;
        return enqueue_host_function(stream.order, [=] { function(handle, cudaSuccess, data); }),
               cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
    Event event{!(flags & cudaEventDisableTiming)};
    return require(handle)
               ?: give(handle, Events::add(std::make_shared<Event>(event)), "cudaEventCreate");
}

cudaError_t cudaEventCreate(cudaEvent_t* handle) { return cudaEventCreateWithFlags(handle, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
    return require(Events::remove(handle) != nullptr, cudaErrorInvalidResourceHandle);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t handle, cudaStream_t on, unsigned flags) {
    StreamPointer stream;
    return find_stream(on, &stream) ?: with_event(handle, [&](Event& event) {
        if (stream->captured.capture && !(flags & cudaEventRecordExternal)) {
            return event.captured = stream->captured, cudaSuccess;
        }
        return submit(on, std::make_shared<EventOperation>(cudaGraphNodeTypeEventRecord, handle));
    });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
    return cudaEventRecordWithFlags(handle, on, 0);
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
    Event event;
    return check_may_wait() ?: copy_event(handle, &event) ?: (wait_for(event.clock), cudaSuccess);
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
    Event event;
    return copy_event(handle, &event) ?: query(event.clock);
}

// It is no wait: a GPU would answer `cudaErrorNotReady`.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
    Event start, end;
    if (cudaError_t error = copy_event(from, &start) ?: copy_event(to, &end)) return error;
    if (!start.timed || !start.time || !end.timed || !end.time) {
        return refuse(cudaErrorInvalidResourceHandle);
    }
    return give(milliseconds,
                std::chrono::duration<float, std::milli>(*end.time - *start.time).count());
}
}

}  // namespace cuferry::cpu
