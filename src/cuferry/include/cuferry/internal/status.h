// What the pipeline and its two users, Python's driver calls and C++'s runtime calls, agree on.
#pragma once

#include <cstdint>

namespace cuferry {

using Handle = void*;  // a context, a stream, an event or a function
using Address = std::uint64_t;

// The first failure of a series of calls.
struct Status {
    int code = 0;
    const char* call = nullptr;

    bool note(int result, const char* name) {
        if (result != 0 && code == 0) *this = {result, name};
        return result == 0;
    }
};

}  // namespace cuferry
