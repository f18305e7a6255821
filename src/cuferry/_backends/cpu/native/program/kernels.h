// What the program may ask and set about a kernel, and how it would fit the device.
#pragma once

#include "device.h"

namespace cuferry::cpu {

// Ends the program with a report.
[[noreturn]] void fail_to_load(const Kernel& kernel, const BadPtx& error);
const Needs& needs_of(const Kernel& kernel);

Size most_dynamic_shared(const Kernel& kernel);
int resident_blocks(const Kernel& kernel, Size threads, Size dynamic_shared);

}  // namespace cuferry::cpu
