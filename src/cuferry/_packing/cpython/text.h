// UTF-8 from a str, with no interpreter, so that any thread can measure and write it.
#pragma once

#include <Python.h>

#include <cstdint>
#include <cstring>

#include "route.h"

namespace cuferry {

constexpr Py_ssize_t kLongestEncoded = 1024;  // characters; a longer text is worth a call to Python

// Calls `read(begin, end)` with the characters in the width that the text has.
template <class Read>
auto with_characters(PyObject* text, Read read) {
    auto from = [&](auto* begin) { return read(begin, begin + PyUnicode_GET_LENGTH(text)); };
    if (PyUnicode_KIND(text) == PyUnicode_1BYTE_KIND) return from(PyUnicode_1BYTE_DATA(text));
    if (PyUnicode_KIND(text) == PyUnicode_2BYTE_KIND) return from(PyUnicode_2BYTE_DATA(text));
    return from(PyUnicode_4BYTE_DATA(text));
}

// Negative for a text that Python has to encode.
inline int64_t utf8_length(PyObject* text) {
#if CUFERRY_KNOWS_LAYOUT
    if (!PyUnicode_IS_COMPACT(text)) return -1;
#endif
    if (PyUnicode_IS_ASCII(text)) return PyUnicode_GET_LENGTH(text);
    if (PyUnicode_GET_LENGTH(text) > kLongestEncoded) return -1;
    return with_characters(text, [](auto* next, auto* end) {
        int length = 0, surrogates = 0;  // no early exit, so that the loop vectorises
        for (; next < end; next++) {
            int code = *next;
            length += 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
            surrogates |= (code & ~0x7ff) == 0xd800;
        }
        return surrogates ? -1 : length;
    });
}

inline char* encode(Py_UCS4 code, char* out) {
    auto followers = [&](int shift) { *out++ = char(0x80 | (code >> shift & 0x3f)); };
    if (code < 0x80) {
        *out++ = char(code);
    } else if (code < 0x800) {
        *out++ = char(0xc0 | code >> 6), followers(0);
    } else if (code < 0x10000) {
        *out++ = char(0xe0 | code >> 12), followers(6), followers(0);
    } else {
        *out++ = char(0xf0 | code >> 18), followers(12), followers(6), followers(0);
    }
    return out;
}

// A range of the bytes of a text that has a `utf8_length`, and of the NUL after them.
inline void copy_utf8(PyObject* text, int64_t start, int64_t stop, char* out) {
    const char* bytes = static_cast<const char*>(PyUnicode_DATA(text));
    char encoded[4 * kLongestEncoded + 1];
    if (!PyUnicode_IS_ASCII(text)) {
        with_characters(text, [at = encoded](auto* next, auto* end) {
            char* out = at;
            while (next <= end) out = encode(*next++, out);  // a str ends in a NUL too
        });
        bytes = encoded;
    }
    std::memcpy(out, bytes + start, stop - start);
}

}  // namespace cuferry
