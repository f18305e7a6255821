// Makes the compiler tell what its debug information leaves out: a type's qualified name and
// alignment, and the members of one that is only pointed to. The answers are template arguments,
// so they come back in symbol names.
#pragma once

// nvcc 13.0 leaves an unused parameter with this mark out of the debug information.
#undef __grid_constant__
#define __grid_constant__

namespace cuferry_probe {

// The struct, enum or number under any pointers, references, arrays and qualifiers.
template <class T>
struct core {
    using type = T;
};
template <class T>
struct core<const T> : core<T> {};
template <class T>
struct core<volatile T> : core<T> {};
template <class T>
struct core<const volatile T> : core<T> {};
template <class T>
struct core<T*> : core<T> {};
template <class T>
struct core<T&> : core<T> {};
template <class T>
struct core<T&&> : core<T> {};
template <class T>
struct core<T[]> : core<T> {};
template <class T>
struct core<const T[]> : core<T> {};
template <class T, unsigned long Count>
struct core<T[Count]> : core<T> {};
template <class T, unsigned long Count>
struct core<const T[Count]> : core<T> {};
template <class T, unsigned long Count>
struct core<volatile T[Count]> : core<T> {};
template <class T, unsigned long Count>
struct core<const volatile T[Count]> : core<T> {};

template <class T>
using core_of = typename core<T>::type;

template <int Index, class Function>
struct parameter;
template <class First, class... Rest>
struct parameter<0, void(First, Rest...)> {
    using type = First;
};
template <int Index, class First, class... Rest>
struct parameter<Index, void(First, Rest...)> : parameter<Index - 1, void(Rest...)> {};
#ifdef __cpp_noexcept_function_type
template <int Index, class... All>
struct parameter<Index, void(All...) noexcept> : parameter<Index, void(All...)> {};
#endif

template <int Index, class Function>
using parameter_of = typename parameter<Index, Function>::type;

template <class T, bool = __is_enum(T)>
struct is_signed {
    static constexpr bool value = false;
};
template <class T>
struct is_signed<T, true> {
    static constexpr bool value = static_cast<__underlying_type(T)>(-1) < 1;
};

// Stepping over a T is what makes the compiler describe its members.
template <int Id, unsigned long Alignment, bool Trivial, bool Signed, bool Abstract, class T>
__device__ __noinline__ T* answer(T* pointer) {
    return pointer + 1;
}

// An incomplete type has nothing to step over, and is given the alignment 0.
template <int Id, unsigned long Alignment, bool Trivial, bool Signed, bool Abstract, class T>
__device__ __noinline__ T* answer(T* pointer, int) {
    return pointer;
}

template <int Id, class T, unsigned long = sizeof(T)>
__device__ void ask(int) {
    answer<Id, alignof(T), __is_trivially_copyable(T), is_signed<T>::value, __is_abstract(T), T>(
        nullptr);
}

template <int Id, class T>
__device__ void ask(long) {
    answer<Id, 0, false, false, false, T>(nullptr, 0);
}

}  // namespace cuferry_probe
