// Decides whether the host may use an address. With checking off it may use any.
#pragma once

#include "report.h"

namespace cuferry::cpu {

// The main thread's. It is known before the program's own code runs.
Range main_stack();

bool is_mapped(Address address);

std::optional<Record> describe_host_memory(Address address);

// `call` is the function that acts for the program, if any.
Record bad_access(const char* kind, const char* call, const char* action, Address address,
                  Size size);

inline const char* action_of(bool write) { return write ? "writes" : "reads"; }

// Each of these also notes that the bytes of a write have been written.

// For a function that uses memory for the program.
void check_host_use(const void* start, Size size, bool write, const char* call);
// For the program's own code. It is quick when `site` has used the same memory before.
void check_host_access(Address address, Size size, bool write, Address site);

}  // namespace cuferry::cpu
