// The start of each source that the JIT compiles.
#pragma once

#include "../scalar/approximations.h"
#include "../scalar/bits.h"
#include "interface.h"

namespace cuferry::cpu::scalar {

// A register, in both types. The compiler keeps only the one that is used, so a sum stays in a
// floating-point register, and its NaN is made canonical only where something could tell.
template <class Bits>
struct Value {
    using Real = std::conditional_t<sizeof(Bits) == 8, double, float>;
    Bits bits;
    Real raw;

    Value(Word value = 0) : bits(value), raw(bit_cast<Real>(bits)) {}
    Value(Raw<Real> result) : bits(to_bits(result)), raw(result.value) {}
};

template <class T>
constexpr bool is_raw = std::is_class_v<T>;

// Comparisons cannot tell NaNs apart either.
template <class Result, class Operand, class Bits>
Operand operand(Value<Bits> value) {
    if constexpr (std::is_floating_point_v<Operand> &&
                  (is_raw<Result> || std::is_same_v<Result, bool>))
        return value.raw;
    return from_bits<Operand>(value.bits);
}

template <auto function, class Result, class... Operands, class... Values>
Value<Stored<Result>> apply(Result (*)(Operands...), Values... values) {
    Result result = function(operand<Result, Operands>(values)...);
    if constexpr (is_raw<Result>) return result;
    return to_bits(result);
}

template <auto function, class... Values>
auto compute(Values... values) {
    return apply<function>(function, values...);
}

template <class T>
T& element(char* address) {
    return *reinterpret_cast<T*>(address);
}

}  // namespace cuferry::cpu::scalar
