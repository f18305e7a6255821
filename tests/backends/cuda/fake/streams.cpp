// Streams and events. Work runs as late as it may, so that a missing wait shows.
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "state.h"

namespace fake {

std::condition_variable& resumed = *new std::condition_variable;

namespace {

// Never destroyed, since threads may be waiting here at exit.
auto& streams = *new std::map<CUstream, Stream>;
auto& legacy_streams = *new std::map<int, Stream>;
auto& events = *new std::map<CUevent, Points>;
auto& times = *new std::map<CUevent, std::shared_ptr<float>>;  // of those that keep time
size_t handles = 0x1000;

CUstream new_stream(int device, bool blocking) {
    auto handle = reinterpret_cast<CUstream>(handles += 16);
    streams[handle] = {device, handles, blocking};
    return handle;
}

bool reach(const Points& points) {
    for (auto [stream, position] : points) {
        for (; stream->finished < position; stream->finished++) {
            Stream::Work& work = stream->queue.front();
            if (numbers["frozen"] || !reach(work.after) || !work.run()) return false;
            stream->queue.pop_front();
        }
    }
    return true;
}

CUresult wait(Lock& lock, Points points) {
    if (reach(points)) return sticky;
    numbers["waiting"]++;
    if (!resumed.wait_for(lock, std::chrono::seconds(60), [&] { return reach(points); })) {
        std::fputs("fake driver: waited for a stream that stays stalled\n", stderr);
        std::abort();
    }
    numbers["waiting"]--;
    return sticky;
}

Points all_ends(int device) {
    Points ends = {legacy_stream(device)->end()};
    for (auto& [handle, stream] : streams) {
        if (stream.device == device && !stream.queue.empty()) ends.push_back(stream.end());
    }
    return ends;
}

}  // namespace

Stream* legacy_stream(int device) {
    Stream& stream = legacy_streams[device];
    stream.device = device;
    return &stream;
}

// The legacy stream and the blocking streams wait for each other.
void append(Stream* stream, Points after, std::function<bool()> run) {
    Stream* shared = legacy_stream(stream->device);
    if (stream->blocking) after.push_back(shared->end());
    if (stream == shared) {
        for (auto& [handle, other] : streams) {
            if (other.blocking && other.device == stream->device) after.push_back(other.end());
        }
    }
    stream->queue.push_back({after, run});
}

Stream* any_stream(CUstream handle, int device) {
    thread_local std::map<int, CUstream> per_thread;
    if (handle <= CU_STREAM_LEGACY) return legacy_stream(device);
    if (handle == CU_STREAM_PER_THREAD) {
        if (!per_thread.count(device)) per_thread[device] = new_stream(device, true);
        handle = per_thread[device];
    }
    auto found = streams.find(handle);
    return found == streams.end() || found->second.destroyed ? nullptr : &found->second;
}

Stream* find_stream(CUstream handle) {
    Stream* stream = any_stream(handle, current_device());
    return stream && stream->device == current_device() ? stream : nullptr;
}

void run_all_that_can() {
    for (int device = 0; device < numbers["gpus"]; device++) {
        for (Point end : all_ends(device)) reach({end});
    }
}

CUresult wait_for_device(Lock& lock) { return wait(lock, all_ends(current_device())); }

}  // namespace fake

using namespace fake;

// Acts like a kernel that runs until it is told to stop.
extern "C" void fake_stall(CUstream handle, bool stalled) {
    Lock lock(mutex);
    Stream* stream = any_stream(handle, 0);
    stream->stalled = stalled;
    if (stalled) append(stream, {}, [stream] { return !stream->stalled; });
    resumed.notify_all();
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
    ENTER(context, flags);
    *handle = new_stream(current_device(), !(flags & CU_STREAM_NON_BLOCKING));
    if (auto reused = reinterpret_cast<CUstream>(numbers["reuse_stream"])) {
        // The old stream's work goes on under the new handle, and its points stay valid.
        auto older = streams.extract(reused), newer = streams.extract(*handle);
        std::swap(older.key(), newer.key());
        streams.insert(std::move(older)), streams.insert(std::move(newer));
        *handle = reused, numbers["reuse_stream"] = 0;
    }
    numbers["streams"]++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
    ENTER(context, size_t(handle));
    REQUIRE(streams.count(handle) && find_stream(handle), INVALID_HANDLE);
    streams[handle].destroyed = true;
    numbers["streams"]--;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
    ENTER(context, size_t(handle));
    Stream* stream = any_stream(handle, current_device());
    REQUIRE(stream, INVALID_HANDLE);
    PASS_ON(check_not_captured(stream));
    *device = stream->device;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
    ENTER(context, size_t(handle));
    Stream* stream = any_stream(handle, current_device());
    REQUIRE(stream, INVALID_HANDLE);
    PASS_ON(check_not_captured(stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(context, size_t(handle));
    Stream* stream = find_stream(handle);
    REQUIRE(stream, INVALID_HANDLE);
    PASS_ON(check_unsafe_call());
    PASS_ON(check_not_captured(stream));
    append(stream, {}, [] { return true; });
    return wait(lock, {stream->end()});
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    ENTER(context, size_t(handle), size_t(event), flags);
    REQUIRE(find_stream(handle) && events.count(event), INVALID_HANDLE);
    PASS_ON(check_not_captured(find_stream(handle)));
    append(find_stream(handle), events[event], [] { return true; });
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    ENTER(context);
    PASS_ON(check_no_capture(current_device()));
    return wait_for_device(lock);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    ENTER(context, flags);
    events[*event = reinterpret_cast<CUevent>(handles += 16)];
    if (!(flags & CU_EVENT_DISABLE_TIMING)) times[*event] = std::make_shared<float>();
    numbers["events"]++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(context, size_t(event));
    REQUIRE(events.erase(event), INVALID_HANDLE);
    times.erase(event);
    numbers["events"]--;
    return CUDA_SUCCESS;
}

// Each kernel takes a millisecond.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    ENTER(context, size_t(start), size_t(end));
    REQUIRE(times.count(start) && times.count(end), INVALID_HANDLE);
    for (CUevent event : {start, end}) {
        REQUIRE(!events[event].empty(), INVALID_HANDLE);
        REQUIRE(events[event][0].stream->finished >= events[event][0].position, NOT_READY);
    }
    *milliseconds = *times[end] - *times[start];
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    ENTER(context, size_t(event), size_t(handle));
    Stream* stream = find_stream(handle);
    REQUIRE(stream && events.count(event), INVALID_HANDLE);
    PASS_ON(check_not_captured(stream));  // the driver takes it, but it can never be asked about
    auto time = times.count(event) ? times[event] : std::make_shared<float>();
    append(stream, {}, [time] { return *time = numbers["kernels_run"], true; });
    events[event] = {stream->end()};
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(context, size_t(event));
    REQUIRE(events.count(event), INVALID_HANDLE);
    PASS_ON(check_unsafe_call());
    REQUIRE(reach(events[event]), NOT_READY);
    return sticky;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(context, size_t(event));
    REQUIRE(events.count(event), INVALID_HANDLE);
    PASS_ON(check_unsafe_call());
    return wait(lock, events[event]);
}
