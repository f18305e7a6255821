// The types that every part of the CPU back end uses.
#pragma once

#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include "words.h"

// What the Python extension and the runtime API take from the engine's library.
#define CUFERRY_EXPORT __attribute__((visibility("default")))

namespace cuferry::cpu {

constexpr unsigned warp_size = 32, most_threads = 1024;
constexpr Size most_shared_bytes = 227 << 10, most_local_bytes = 512 << 10;
constexpr Address null_page = 64 << 10;

struct Index {
    unsigned x, y, z;

    Word count() const { return Word(x) * y * z; }
    // The position of a number, with x counting fastest.
    Index at(Word number) const {
        return {unsigned(number % x), unsigned(number / x % y), unsigned(number / x / y)};
    }
};

struct Range {
    Address start = 0;
    Size size = 0;

    Address end() const { return start + size; }
    bool holds(Address address, Size count = 1) const {
        return address - start < size && count <= size - (address - start);
    }
    Size distance(Address address) const {
        return address < start ? start - address : address < end() ? 0 : address - end() + 1;
    }
};

inline Address address_of(const volatile void* pointer) {
    return reinterpret_cast<Address>(pointer);
}

inline Size round_up(Size size, Size step) { return (size + step - 1) / step * step; }
template <class... Values>
std::string format(const char* pattern, Values... values) {
    char text[512];
    std::snprintf(text, sizeof text, pattern, values...);
    return text;
}

}  // namespace cuferry::cpu
