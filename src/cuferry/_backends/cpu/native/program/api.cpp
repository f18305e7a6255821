// The runtime API's errors and handles.
#include "api.h"

#include <utility>

namespace cuferry::cpu {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct ErrorText {
    int code;
    const char *name, *text;
};

constexpr ErrorText error_texts[] = {
#include "error_texts.h"
};

// Not per thread, since destructors at exit may set it.
struct Unexplained {
    std::mutex mutex;
    cudaError_t error = cudaSuccess;
    Record explanation;
};

void explain(cudaError_t error) {
    auto& last = lasting<Unexplained>();
    std::lock_guard lock(last.mutex);
    if (error && error == last.error) last.error = cudaSuccess, warn(last.explanation);
}

ErrorText text_of(cudaError_t error) {
    explain(error);
    for (const ErrorText& each : error_texts) {
        if (each.code == error) return each;
    }
    return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

cudaError_t refuse(cudaError_t error) { return error ? last_error = error : error; }

cudaError_t refuse_and_explain(cudaError_t error, const Record& explanation) {
    auto& last = lasting<Unexplained>();
    std::lock_guard lock(last.mutex);
    last.explanation = explanation;
    return last.error = refuse(error);
}

Address HandleTable::add(std::shared_ptr<void> object) {
    static std::atomic<Address> last{Address(0xcf) << 48};
    std::lock_guard lock(mutex_);
    return objects_.emplace(last += 16, std::move(object)).first->first;
}

std::shared_ptr<void> HandleTable::find(Address handle, bool remove) {
    std::lock_guard lock(mutex_);
    auto found = objects_.find(handle);
    if (found == objects_.end()) return nullptr;
    std::shared_ptr<void> object = found->second;
    if (remove) objects_.erase(found);
    return object;
}

extern "C" {
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).text; }
cudaError_t cudaPeekAtLastError() { return cancel_deferred_failure(), last_error; }
cudaError_t cudaGetLastError() { return cancel_deferred_failure(), std::exchange(last_error, {}); }
}

}  // namespace cuferry::cpu
