// The exception of the C++ library.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <stdexcept>

namespace cf {

// Every failure of an upload, update or download. It names the CUDA call or the member's path.
class error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

namespace internal {

[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] inline void fail(const char* format, ...) {
    char message[2048];
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    throw error(message);
}

}  // namespace internal
}  // namespace cf
