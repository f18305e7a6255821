// What the runtime API's functions have in common.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cuda_runtime_api.h>

#include <unordered_map>

#include "host_access.h"

namespace cuferry::cpu {

// Makes it the thread's last error, unless it is `cudaSuccess`.
cudaError_t refuse(cudaError_t error);

// The same, with a warning that is given if the program asks for the error's name or text.
cudaError_t refuse_and_explain(cudaError_t error, const Record& explanation);

inline cudaError_t require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
    return condition ? cudaSuccess : refuse(error);
}

inline cudaError_t check_device(int device) { return require(device == 0, cudaErrorInvalidDevice); }

// Stores a result where the program asked for it.
template <class T, class Value>
cudaError_t give(T* target, const Value& value, const char* call = __builtin_FUNCTION()) {
    if (!target) return refuse(cudaErrorInvalidValue);
    check_host_use(target, sizeof(T), true, call);
    *target = value;
    return cudaSuccess;
}

template <class T, class Value>
cudaError_t give_if_wanted(T* target, const Value& value, const char* call = __builtin_FUNCTION()) {
    return target ? give(target, value, call) : cudaSuccess;
}

// The objects of one kind that the program has made. A handle is a number that is never given
// again, so one that is stale, or of another kind, is always known for what it is.
class HandleTable {
public:
    Address add(std::shared_ptr<void> object);
    std::shared_ptr<void> find(Address handle, bool remove);

private:
    std::mutex mutex_;
    std::unordered_map<Address, std::shared_ptr<void>> objects_;
};

template <class Handle, class T>
class Handles {
public:
    using Pointer = std::shared_ptr<T>;

    static Handle add(Pointer object) { return Handle(table().add(std::move(object))); }
    // These give null for a bad handle.
    static Pointer find(const void* handle) { return get(handle, false); }
    static Pointer remove(const void* handle) { return get(handle, true); }

private:
    static HandleTable& table() { return lasting<Handles>().table_; }

    static Pointer get(const void* handle, bool remove) {
        return std::static_pointer_cast<T>(table().find(address_of(handle), remove));
    }

    HandleTable table_;
};

}  // namespace cuferry::cpu
