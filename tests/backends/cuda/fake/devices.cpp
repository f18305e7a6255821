// Start-up, devices and contexts, and the controls that the tests use.
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "state.h"

namespace fake {

std::mutex mutex;
std::map<std::string, long> numbers = {
    {"version", 13000}, {"gpus", 1},         {"capability", 90},        {"memory", 8L << 30},
    {"concurrent", 1},  {"heap", 8 << 20},   {"max_pitch", 0x7fffffff}, {"logging", 1},
    {"stack", 1024},    {"printf", 1 << 20}, {"multiprocessors", 4},
};
CUresult sticky = CUDA_SUCCESS;

namespace {
std::string calls;
pid_t started_in = 0;
char contexts[8];
thread_local std::vector<CUcontext> context_stack;

struct {
    std::string name;  // empty for any call but those that switch contexts
    long countdown = 0;
    CUresult code = CUDA_SUCCESS;
} planned;
}  // namespace

void log(const std::string& line) {
    if (numbers["logging"]) calls += line + '\n';
}

int current_device() {
    return context_stack.empty() ? -1 : reinterpret_cast<char*>(context_stack.back()) - contexts;
}

CUresult admit(const char* symbol, const std::string& arguments, Needs needs) {
    std::string name(symbol, std::strcspn(symbol, "_"));
    log(name + arguments);
    bool switching = name.find("Current") != std::string::npos;
    if ((planned.name.empty() ? !switching : planned.name == name) && --planned.countdown == 0) {
        log("failed " + name);
        run_all_that_can();  // as a real GPU would, whatever becomes of a call that waits for it
        return planned.code;
    }
    REQUIRE(started_in == getpid() || (needs == nothing && !started_in), NOT_INITIALIZED);
    if (needs != context) return CUDA_SUCCESS;
    REQUIRE(current_device() >= 0, INVALID_CONTEXT);
    return sticky;
}

}  // namespace fake

using namespace fake;

extern "C" {

void fake_set(const char* name, long value) {
    Lock lock(mutex);
    numbers[name] = value;
    resumed.notify_all();
}

long fake_get(const char* name) {
    Lock lock(mutex);
    return numbers[name];
}

void fake_fail(const char* name, long nth, int code) {
    Lock lock(mutex);
    planned = {name, nth, CUresult(code)};
}

const char* fake_take_log() {
    static thread_local std::string taken;
    Lock lock(mutex);
    taken = std::move(calls);
    calls.clear();
    return taken.c_str();
}
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAMED(code) \
    { code, #code }
    static const std::map<CUresult, const char*> names = {
        NAMED(CUDA_ERROR_INVALID_VALUE),   NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_INVALID_CONTEXT), NAMED(CUDA_ERROR_INVALID_HANDLE),
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), NAMED(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH),
        NAMED(CUDA_ERROR_NOT_FOUND),       NAMED(CUDA_ERROR_UNKNOWN),
    };
    *name = names.count(error) ? names.at(error) : nullptr;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char** meaning) {
    *meaning = "said the fake driver";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    ENTER(nothing, flags);
    REQUIRE(numbers["gpus"] > 0, NO_DEVICE);
    started_in = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
    ENTER(nothing);
    *version = numbers["version"];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    ENTER(start);
    *count = numbers["gpus"];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    ENTER(start, ordinal);
    REQUIRE(ordinal >= 0 && ordinal < numbers["gpus"], INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
    ENTER(start);
    std::snprintf(name, length, "Fake GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
    ENTER(start);
    *bytes = numbers["memory"];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    ENTER(start, attribute);
    const std::map<CUdevice_attribute, long> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, numbers["capability"] / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, numbers["capability"] % 10},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, numbers["concurrent"]},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, numbers["multiprocessors"]},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, numbers["pageable_access"]},
        {CU_DEVICE_ATTRIBUTE_MAX_PITCH, numbers["max_pitch"]},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
    };
    REQUIRE(known.count(attribute), INVALID_VALUE);
    *value = known.at(attribute);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice device) {
    ENTER(start, device);
    *primary = reinterpret_cast<CUcontext>(contexts + device);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* current) {
    ENTER(start);
    *current = context_stack.empty() ? nullptr : context_stack.back();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext pushed) {
    ENTER(start);
    REQUIRE(pushed, INVALID_VALUE);
    context_stack.push_back(pushed);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
    ENTER(start);
    REQUIRE(!context_stack.empty(), INVALID_CONTEXT);
    *popped = context_stack.back();
    context_stack.pop_back();
    return CUDA_SUCCESS;
}

static const std::map<CUlimit, std::string> limits = {
    {CU_LIMIT_STACK_SIZE, "stack"},
    {CU_LIMIT_PRINTF_FIFO_SIZE, "printf"},
    {CU_LIMIT_MALLOC_HEAP_SIZE, "heap"},
};

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
    ENTER(context);
    REQUIRE(limits.count(limit), UNSUPPORTED_LIMIT);
    *value = numbers[limits.at(limit)];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    ENTER(context, value);
    REQUIRE(limits.count(limit), UNSUPPORTED_LIMIT);
    REQUIRE(!numbers[limits.at(limit) + "_in_use"], INVALID_VALUE);
    numbers[limits.at(limit)] = value;
    return CUDA_SUCCESS;
}

// NVRTC asks any driver that it finds for the driver's compile cache.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
