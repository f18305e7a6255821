// Helps the definitions that make the compiler emit virtual tables and functions' addresses.
#pragma once

namespace cuferry_probe {

template <class A, class B>
struct differ {
    using type = bool;
};
template <class A>
struct differ<A, A> {};

// An argument for any constructor of `Class` but those that copy, in a kernel that never runs.
template <class Class>
struct anything_but {
    void* storage;
    template <class T, typename differ<const T, const Class>::type = true>
    __device__ operator T&() const {
        return *static_cast<T*>(storage);
    }
};

// Chooses among overloads by their parameters, since a symbol does not tell the result's type.
template <class Signature>
struct overload;
template <class... Parameters>
struct overload<void(Parameters...)> {
    template <class Result>
    __host__ __device__ static constexpr decltype(static_cast<Result (*)(Parameters...)>(nullptr))
    of(Result (*function)(Parameters...)) {
        return function;
    }
};

}  // namespace cuferry_probe
