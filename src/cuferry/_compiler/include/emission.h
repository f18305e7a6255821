// Helps the definitions that make the compiler emit virtual tables and functions' addresses.
#pragma once

namespace cuferry_probe {

// An argument for any parameter of a constructor, in a kernel that never runs.
struct anything {
    void* storage;
    template <class T>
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
