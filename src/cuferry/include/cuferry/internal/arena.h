// The memory of one upload, whatever its type.
#pragma once

#include <cuda_runtime.h>

#include "type.h"

namespace cf {

enum class memory { device, managed, pinned };

struct options {
    // Updates and downloads follow the work in it.
    cudaStream_t stream = nullptr;
    cf::memory memory = cf::memory::device;
};

namespace internal {

struct Layout;

// The host's data: one object, `count` elements, or a container in `slot`.
struct Root {
    Link link;
    char* slot = nullptr;
    View elements{};
    const General* general = nullptr;  // if the container needs it
};

// Its functions are in transfers.h, which the device's pass of a compile skips.
class Arena {
public:
    Arena(TypeOf type, const options& given);
    Arena(const Arena&) = delete;
    ~Arena();

    TypeOf type;
    char* data = nullptr;
    size_t count = 0, bytes = 0;

    // `call` is the user's, for messages.
    void write(const char* call, const Root& root);
    void read(const Root& root) const;
    void* read_fresh(Held& owner) const;  // returns the elements
    void read_first(void* out) const;
    void assign(const void* symbol, const void* from, size_t size, cudaMemcpyKind kind);

private:
    void run(const char* call, Call<> action) const;
    Features features_of(const Root& root) const;
    char* allocate(size_t size) const;
    void free(char* memory) const;

    options options_;
    Features features_;
    int device_ = -1;
    char* base_ = nullptr;
    size_t capacity_ = 0;
    bool is_assigned_ = false, is_single_ = false;
    Layout* layout_ = nullptr;
};

}  // namespace internal
}  // namespace cf
