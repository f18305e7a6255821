// Compares the host compiler's types with those that NVIDIA's compiler reported, since a source may
// choose its types by a macro that only one of them defines.
#pragma once

namespace cuferry::cpu {

template <class T, class... Choices>
constexpr bool is_one_of = (__is_same(const volatile T, const volatile Choices) || ...);

template <class T>
constexpr char kind_of =
    is_one_of<T, float, double>                                                                ? 'f'
    : is_one_of<T, signed char, short, int, long, long long>                                   ? 'i'
    : is_one_of<T, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long> ? 'u'
                                                                                               : 0;

// 0 for a type that is incomplete.
template <class T, class = void>
constexpr Size size_of = 0;
template <class T>
constexpr Size size_of<T, decltype(void(sizeof(T)))> = sizeof(T);

// What a pointer or one of our containers leads to. These are only declared.
template <class T>
T* inner_of(T* const volatile*);
template <class T, Size count>
T* inner_of(const volatile T (*)[count]);
template <template <class> class Container, class T>
T* inner_of(const volatile Container<T>*);
void* inner_of(...);

// A reference is passed as a pointer.
template <class T>
struct Stored {
    using Type = T;
};
template <class T>
struct Stored<T&> : Stored<T*> {};
template <class T>
struct Stored<T&&> : Stored<T*> {};

// What NVIDIA's compiler said of a type, and of any that it leads to. 0 allows anything.
template <Size size = 0, char kind = 0, class... Inner>
struct Expect {
    template <class T>
    static constexpr bool is_met_by(T* object) {
        return (!size || !size_of<T> ||
                size == size_of<T>)&&(!kind || !kind_of<T> ||
                                      kind == kind_of<T>)&&(!kind_of<T> || !sizeof...(Inner)) &&
               (Inner::is_met_by(decltype(inner_of(object))()) && ...);
    }

    template <class T>
    static constexpr bool fits = is_met_by<typename Stored<T>::Type>(nullptr);
};

// A struct. Each of `Members` is generated, and passes if the host's compiler cannot name it.
template <Size size, class... Members>
struct ExpectStruct {
    template <class T>
    static constexpr bool is_met_by(T* object) {
        return Expect<size>::is_met_by(object) && (Members::is_met_by(object) && ...);
    }

    template <class T>
    static constexpr bool fits = is_met_by<typename Stored<T>::Type>(nullptr);
};

template <class... Expected, class... Parameters>
constexpr bool takes(void (*)(Parameters...)) {
    if constexpr (sizeof...(Expected) == sizeof...(Parameters)) {
        return (Expected::template fits<Parameters> && ...);
    }
    return false;
}

}  // namespace cuferry::cpu
