// The driver calls that must be fast, or run without the GIL. They are declared here and found at
// run time, so that the extension builds with no toolkit and links no CUDA library.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "../../include/cuferry/internal/status.h"

namespace cuferry {

constexpr int not_ready = 600;         // CUDA_ERROR_NOT_READY
constexpr int capture_implicit = 906;  // CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
constexpr int relaxed_capture = 2;     // CU_STREAM_CAPTURE_MODE_RELAXED
constexpr int memory_type_attribute = 2, buffer_id_attribute = 7;
constexpr unsigned host_memory_type = 1;

#define CUFERRY_DRIVER_CALLS(X)                                                            \
    X(cuCtxGetCurrent, Handle*)                                                            \
    X(cuCtxPushCurrent_v2, Handle)                                                         \
    X(cuCtxPopCurrent_v2, Handle*)                                                         \
    X(cuThreadExchangeStreamCaptureMode, int*)                                             \
    X(cuStreamIsCapturing, Handle, int*)                                                   \
    X(cuStreamGetId, Handle, unsigned long long*)                                          \
    X(cuGraphLaunch, Handle, Handle)                                                       \
    X(cuEventRecord, Handle, Handle)                                                       \
    X(cuEventQuery, Handle)                                                                \
    X(cuEventSynchronize, Handle)                                                          \
    X(cuStreamWaitEvent, Handle, Handle, unsigned)                                         \
    X(cuStreamSynchronize, Handle)                                                         \
    X(cuPointerGetAttributes, unsigned, int*, void**, Address)                             \
    X(cuMemsetD8Async, Address, unsigned char, std::size_t, Handle)                        \
    X(cuMemcpyHtoDAsync_v2, Address, const void*, std::size_t, Handle)                     \
    X(cuMemcpyDtoHAsync_v2, void*, Address, std::size_t, Handle)                           \
    X(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, Handle, void**, void**)                                                    \
    X(cuLaunchCooperativeKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, unsigned, Handle, void**)

// Makes a driver call, notes its failure in `status`, and tells whether it succeeded.
#define CUFERRY_CALL(status, driver, name, ...) (status).note((driver).name(__VA_ARGS__), #name)

// The driver, bound to one context.
struct Driver {
#define CUFERRY_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
    CUFERRY_DRIVER_CALLS(CUFERRY_DECLARE)
#undef CUFERRY_DECLARE
    Handle context = nullptr;

    // Returns the name of a function that the library lacks, or null.
    const char* bind(void* library) {
#define CUFERRY_BIND(name, ...) \
    if (!(name = reinterpret_cast<decltype(name)>(dlsym(library, #name)))) return #name;
        CUFERRY_DRIVER_CALLS(CUFERRY_BIND)
#undef CUFERRY_BIND
        return nullptr;
    }

    // Makes the context current in this thread. If it returns true, `leave` must follow.
    bool enter(Status& status) const {
        Handle current;
        return CUFERRY_CALL(status, *this, cuCtxGetCurrent, &current) && current != context &&
               CUFERRY_CALL(status, *this, cuCtxPushCurrent_v2, context);
    }

    void leave(Status& status) const {
        Handle popped;
        CUFERRY_CALL(status, *this, cuCtxPopCurrent_v2, &popped);
    }

    // During a capture, in any thread, the driver fails calls such as allocations and waits, and
    // invalidates the capture, unless the caller's mode is relaxed. Returns the mode before.
    int exchange_capture_mode(int mode = relaxed_capture) const {
        cuThreadExchangeStreamCaptureMode(&mode);
        return mode;
    }

    // For calls that no capture mode forbids.
    template <class Body>
    Status in_context(Body body) const {
        Status status;
        bool entered = enter(status);
        if (status.code == 0) body(status);
        if (entered) leave(status);
        return status;
    }

    template <class Body>
    Status inside(Body body) const {
        return in_context([&](Status& status) {
            int mode = exchange_capture_mode();
            body(status);
            exchange_capture_mode(mode);
        });
    }

    // The pipeline's calls, which it makes `inside`.
    bool start_sending(Status& status, Address device, const char* host, std::size_t nbytes,
                       Handle stream) const {
        return CUFERRY_CALL(status, *this, cuMemcpyHtoDAsync_v2, device, host, nbytes, stream);
    }
    bool start_receiving(Status& status, char* host, Address device, std::size_t nbytes,
                         Handle stream) const {
        return CUFERRY_CALL(status, *this, cuMemcpyDtoHAsync_v2, host, device, nbytes, stream);
    }
    bool record_event(Status& status, Handle event, Handle stream) const {
        return CUFERRY_CALL(status, *this, cuEventRecord, event, stream);
    }
    bool await_event(Status& status, Handle event) const {
        return CUFERRY_CALL(status, *this, cuEventSynchronize, event);
    }
    bool await_stream(Status& status, Handle stream) const {
        return CUFERRY_CALL(status, *this, cuStreamSynchronize, stream);
    }

#define CUFERRY_INSIDE(...) \
    inside([&](Status& status) { CUFERRY_CALL(status, *this, __VA_ARGS__); })
#define CUFERRY_IN_CONTEXT(...) \
    in_context([&](Status& status) { CUFERRY_CALL(status, *this, __VA_ARGS__); })

    Status record(Handle event, Handle stream) const {
        return CUFERRY_IN_CONTEXT(cuEventRecord, event, stream);
    }
    Status query(Handle event) const { return CUFERRY_INSIDE(cuEventQuery, event); }
    Status wait(Handle event) const { return CUFERRY_INSIDE(cuEventSynchronize, event); }
    Status order(Handle stream, Handle event) const {
        return CUFERRY_IN_CONTEXT(cuStreamWaitEvent, stream, event, 0);
    }
    Status synchronize(Handle stream) const { return CUFERRY_INSIDE(cuStreamSynchronize, stream); }
    Status zero(Address device, std::size_t nbytes, Handle stream) const {
        return CUFERRY_INSIDE(cuMemsetD8Async, device, 0, nbytes, stream);
    }
    Status send(Address device, const void* host, std::size_t nbytes, Handle stream) const {
        return CUFERRY_INSIDE(cuMemcpyHtoDAsync_v2, device, host, nbytes, stream);
    }
    Status receive(void* host, Address device, std::size_t nbytes, Handle stream) const {
        return CUFERRY_INSIDE(cuMemcpyDtoHAsync_v2, host, device, nbytes, stream);
    }

    // The type and the number of the allocation that holds an address, or zeros.
    Status find(Address address, unsigned& type, std::uint64_t& number) const {
        int attributes[] = {memory_type_attribute, buffer_id_attribute};
        void* values[] = {&type, &number};
        return CUFERRY_INSIDE(cuPointerGetAttributes, 2, attributes, values, address);
    }

    Status capture_status(Handle stream, int* capturing) const {
        return CUFERRY_IN_CONTEXT(cuStreamIsCapturing, stream, capturing);
    }
    Status stream_id(Handle stream, unsigned long long* id) const {
        return CUFERRY_INSIDE(cuStreamGetId, stream, id);
    }
    Status launch_graph(Handle graph, Handle stream) const {
        return CUFERRY_IN_CONTEXT(cuGraphLaunch, graph, stream);
    }

    // The driver takes each parameter by its own address, and lays them out as the kernel wants.
    Status launch(Handle function, const std::int64_t* grid, const std::int64_t* block,
                  unsigned shared_bytes, Handle stream, char* parameters,
                  const std::size_t* offsets, std::size_t count, bool cooperative) const {
        auto each = static_cast<void**>(__builtin_alloca(count * sizeof(void*)));
        for (std::size_t i = 0; i < count; i++) each[i] = parameters + offsets[i];
        if (cooperative) {
            return CUFERRY_IN_CONTEXT(cuLaunchCooperativeKernel, function, grid[0], grid[1],
                                      grid[2], block[0], block[1], block[2], shared_bytes, stream,
                                      each);
        }
        return CUFERRY_IN_CONTEXT(cuLaunchKernel, function, grid[0], grid[1], grid[2], block[0],
                                  block[1], block[2], shared_bytes, stream, each, nullptr);
    }

#undef CUFERRY_INSIDE
#undef CUFERRY_IN_CONTEXT
};

// A count that both we and a graph hold. The driver lets go of it in a thread of its own, which may
// neither call CUDA nor take the GIL.
using Holders = std::atomic<int>;

inline void let_go(void* holders) {
    if (--*static_cast<Holders*>(holders) == 0) delete static_cast<Holders*>(holders);
}

}  // namespace cuferry
