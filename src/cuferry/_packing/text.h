// UTF-8 from a str, with no interpreter, so that any thread can measure and write it.
#pragma once

#include <Python.h>

#include <cstdint>
#include <cstring>

namespace cuferry {

constexpr Py_ssize_t kLongestEncoded = 1024;  // characters; a longer text is worth a call to Python

inline int trailing_bytes(Py_UCS4 code) {
    return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

// Negative for a text that Python has to encode.
inline int64_t utf8_length(PyObject* text) {
    if (!PyUnicode_IS_COMPACT(text)) return -1;
    int64_t count = PyUnicode_GET_LENGTH(text), length = count;
    if (PyUnicode_IS_ASCII(text)) return length;
    if (count > kLongestEncoded) return -1;
    for (int64_t i = 0; i < count; i++) {
        Py_UCS4 code = PyUnicode_READ_CHAR(text, i);
        if (Py_UNICODE_IS_SURROGATE(code)) return -1;
        length += trailing_bytes(code);
    }
    return length;
}

// A range of the bytes of a text that has a `utf8_length`, and of the NUL after them.
inline void copy_utf8(PyObject* text, int64_t start, int64_t stop, char* out) {
    const char* bytes = static_cast<const char*>(PyUnicode_DATA(text));
    char encoded[4 * kLongestEncoded + 1];
    if (!PyUnicode_IS_ASCII(text)) {
        char* next = encoded;
        for (int64_t i = 0; i < PyUnicode_GET_LENGTH(text); i++) {
            Py_UCS4 code = PyUnicode_READ_CHAR(text, i);
            int trailing = trailing_bytes(code);
            *next++ = char((trailing ? 0xff80 >> trailing : 0) | code >> 6 * trailing);
            while (trailing--) *next++ = char(0x80 | (code >> 6 * trailing & 0x3f));
        }
        *next = 0;
        bytes = encoded;
    }
    std::memcpy(out, bytes + start, stop - start);
}

}  // namespace cuferry
