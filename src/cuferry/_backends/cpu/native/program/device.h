// The GPU that programs are told of. It is the same on every machine, since they size their work
// by it.
#pragma once

#include "api.h"

namespace cuferry::cpu {

constexpr Size device_bytes = Size(8) << 30;
// Few, so that kernels which fill the device stay quick.
constexpr int processor_count = 16;
static_assert(processor_count <= multiprocessors);

constexpr Size plain_shared_bytes = 48 << 10, reserved_shared_bytes = 1024;
constexpr Size shared_bytes_per_processor = most_shared_bytes + reserved_shared_bytes;
constexpr int threads_per_processor = 2048, blocks_per_processor = 32;

const cudaDeviceProp& device_properties();

Size stack_limit();

}  // namespace cuferry::cpu
