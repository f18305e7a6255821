// Prints each of cuferry's claims about the driver that cuda.h contradicts.
#include <cuda.h>

#include <cstdio>
#include <string_view>
#include <type_traits>
#include <utility>

#include "native.h"

template <class... Parameters>
std::index_sequence<sizeof(Parameters)...> sizes_of(CUresult (*)(Parameters...));

#define TAKES(name, ...) std::is_same_v<decltype(sizes_of(name)), std::index_sequence<__VA_ARGS__>>

// cuda.h maps each plain name to the symbol of its current version.
#define TEXT(name) #name
#define CURRENT(plain, symbol) (std::string_view(TEXT(plain)) == #symbol)

#define CHECK(...) \
    if (!(__VA_ARGS__)) std::puts(#__VA_ARGS__)

#define CHECK_NATIVE(name, ...)                    \
    CHECK(CURRENT(name, name) &&                   \
          std::is_same_v<decltype(sizes_of(name)), \
                         decltype(sizes_of((CUresult (*)(__VA_ARGS__))0))>);

int main() {
    using cuferry::Address, cuferry::Handle;
    CUFERRY_DRIVER_CALLS(CHECK_NATIVE)
    CHECK(cuferry::not_ready == CUDA_ERROR_NOT_READY);
    CHECK(cuferry::memory_type_attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    CHECK(cuferry::buffer_id_attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID);
    CHECK(cuferry::host_memory_type == CU_MEMORYTYPE_HOST);
    CHECK(cuferry::capture_implicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    CHECK(cuferry::relaxed_capture == CU_STREAM_CAPTURE_MODE_RELAXED);
#include "claims.h"
}
