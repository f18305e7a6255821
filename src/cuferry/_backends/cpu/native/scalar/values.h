// The files of this folder say what each instruction computes for one thread. Both the interpreter
// and the JIT compile them, so they include nothing that takes long to read, such as <cmath>.
#pragma once

#include <type_traits>

#include "../base/words.h"

namespace cuferry::cpu {

// What a register holds for a value of this type.
template <class T>
using Stored = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
[[gnu::always_inline]] inline T from_bits(Stored<T> bits) {
    if constexpr (std::is_floating_point_v<T>) return bit_cast<T>(bits);
    return T(bits);
}

template <class T>
[[gnu::always_inline]] inline Stored<T> to_bits(T value) {
    if constexpr (std::is_floating_point_v<T>) return bit_cast<Stored<T>>(value);
    return Stored<T>(value);
}

}  // namespace cuferry::cpu
