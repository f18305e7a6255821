// A stand-in for libcuda.so.1, backed by host memory and defined against the real cuda.h.
//
// It is as strict as the driver may be: enqueued work runs only when someone asks about it, device
// addresses fault on the host, fresh memory is dirty, and freeing waits for the whole device.
#pragma once

#include <cuda.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace fake {

using Lock = std::unique_lock<std::mutex>;

struct Stream;
struct Point {
    Stream* stream;
    size_t position;
};
using Points = std::vector<Point>;

struct Stream {
    struct Work {
        Points after;
        std::function<bool()> run;  // false while it is stalled
    };
    int device = 0;
    unsigned long long id = 0;
    bool blocking = false, stalled = false, destroyed = false;
    size_t finished = 0;
    std::deque<Work> queue;

    Point end() { return {this, finished + queue.size()}; }
};

extern std::mutex mutex;
extern std::condition_variable& resumed;
extern std::map<std::string, long> numbers;  // settings, and counts of what is alive
extern CUresult sticky;

enum Needs { nothing, start, context };
CUresult admit(const char* name, const std::string& arguments, Needs needs);
void log(const std::string& line);
int current_device();  // -1 without a context

Stream* find_stream(CUstream handle);  // null unless it is alive and of the current device
Stream* any_stream(CUstream handle, int device);
Stream* legacy_stream(int device);
void append(Stream* stream, Points after, std::function<bool()> run);
CUresult enqueue(Stream* stream, std::function<void()> run);  // or adds it to the capture
void run_all_that_can();
CUresult wait_for_device(Lock& lock);

// Each invalidates the captures that the call would disturb, and then fails.
CUresult check_unsafe_call();
CUresult check_no_capture(int device);
CUresult check_not_captured(Stream* stream);

struct KernelLaunch {
    explicit KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& parameters, std::string stream = "");
    CUresult check() const;
    std::function<void()> work() const;

    CUDA_KERNEL_NODE_PARAMS shape;
    std::string words;  // for the log
    bool cooperative = false;
};

enum class Space { device, managed, pinned };
CUdeviceptr map_memory(size_t size, Space space);
void unmap_memory(CUdeviceptr address);
char* bytes_at(CUdeviceptr address, size_t size);  // null unless they lie in one allocation

inline std::ostream& operator<<(std::ostream& out, CUmemLocation location) {
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return out << "device:" << location.id;
    return out << (location.type == CU_MEM_LOCATION_TYPE_HOST ? "host" : "invalid");
}

template <class... Arguments>
std::string words(const Arguments&... arguments) {
    std::ostringstream out;
    ((out << ' ' << arguments), ...);
    return out.str();
}

}  // namespace fake

// Opens every driver function: logs it with the given arguments, and fails it if it should fail.
#define ENTER(needs, ...)                                                                \
    fake::Lock lock(fake::mutex);                                                        \
    if (CUresult refusal = fake::admit(__func__, fake::words(__VA_ARGS__), fake::needs)) \
    return refusal

#define PASS_ON(call) \
    if (CUresult failure = (call)) return failure

#define REQUIRE(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error
