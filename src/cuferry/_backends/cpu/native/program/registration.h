// The kernels and variables that a program's objects register, by their addresses on the host.
// Their PTX is loaded at first use, so none of these may be called with Memory's mutex held.
#pragma once

#include "report.h"

namespace cuferry::cpu {

// Null if there is none. It lasts until its library is closed.
const Kernel* find_kernel(const void* host_stub);

// The device's bytes of a variable; empty if there is none. A __managed__ variable is known by the
// address of those bytes, since the host uses them directly.
Range find_symbol(const void* host_variable);

// Each __device__ or __constant__ variable has a stand-in on the host, which must not be used.
struct HostShadow {
    Range bytes;
    const char* name;  // mangled

    // As `Allocation::describe` would.
    Record describe() const;
};

// The shadow that holds `address`. Registering or removing any changes `Memory::generation`.
std::optional<HostShadow> symbol_behind(Address address);
// The stretch between shadows in which `address` lies.
Range gap_between_symbols(Address address);

// Gives each variable its first value again.
void reset_variables();

}  // namespace cuferry::cpu
