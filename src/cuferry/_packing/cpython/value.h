// What the walk needs to know of a Python object, so that it need not touch the object itself.
#pragma once

#include <Python.h>

#include <cstdint>
#include <cstring>

#include "route.h"

namespace cuferry {

constexpr int64_t kNoSummary = INT64_MIN;

struct Value {
    // An owned reference. Null for None and for a number that the summary holds, whose counts all
    // threads would fight over; and null once it has been handed on.
    PyObject* object;
    PyObject* type;  // null for a member that was left out

    // A bool or int; the bits of a float; the length of a list, a dict, a 1-D array of native
    // numbers, or a text in UTF-8. A length may go stale, so whoever reads the contents checks it.
    int64_t summary;
};

inline bool read_real(PyObject* object, void* out) {
    if (!PyFloat_CheckExact(object)) return false;
    double value = PyFloat_AS_DOUBLE(object);
    std::memcpy(out, &value, sizeof value);
    return true;
}

// False for anything but an int or bool that fits. Most have one digit, and need no call.
inline bool read_integer(PyObject* object, int64_t* out) {
    if (!PyLong_CheckExact(object) && !PyBool_Check(object)) return false;
#if CUFERRY_KNOWS_LAYOUT && PY_VERSION_HEX >= 0x030c0000
    if (auto* integer = reinterpret_cast<PyLongObject*>(object);
        kUsesLayout && PyUnstable_Long_IsCompact(integer)) {
        *out = PyUnstable_Long_CompactValue(integer);
        return true;
    }
#endif
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) *out = value;
    return !overflow;
}

}  // namespace cuferry
