// The one switch between CPython's private layout and its public API. Both give the same bytes.
#pragma once

#include <Python.h>

#include <cstdlib>
#include <cstring>

// Add a version once the tests and `make sanitize` pass on it with the layout in use.
#if PY_VERSION_HEX >= 0x030b0000 && PY_VERSION_HEX < 0x030f0000 && !defined(Py_GIL_DISABLED) && \
    !defined(Py_REF_DEBUG) && !defined(Py_TRACE_REFS) && !defined(PYPY_VERSION)
#define CUFERRY_KNOWS_LAYOUT 1
#else
#define CUFERRY_KNOWS_LAYOUT 0
#endif

namespace cuferry {

// If not, objects are read only through the public API, and only by the thread that has the GIL.
static const bool kUsesLayout = [] {
    const char* portable = std::getenv("CUFERRY_PORTABLE");
    return CUFERRY_KNOWS_LAYOUT && !(portable && *portable && std::strcmp(portable, "0") != 0);
}();

}  // namespace cuferry
