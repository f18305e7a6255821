// The words in which a struct is described. `cuferry generate` writes them, and so may you:
//
//     template struct cf::describe<Cell, 24,
//         cf::member<&Cell::count>,
//         cf::member<&Cell::neighbours, cf::length<&Cell::count>>,
//         cf::member<&Cell::total>>;
//
// It is an explicit instantiation because that is where C++ lets private members be named.
#pragma once

#include <cstddef>
#include <type_traits>

#include "containers.h"

namespace cf {

// Rules for a pointer. A member takes one for each level of pointers, outermost first.
struct one {};      // it leads to one object, or is null
struct text {};     // it is a C string
struct shallow {};  // it is copied as it is
// Rules for a class that has no description.
struct plain {};   // it holds no pointers
struct opaque {};  // it goes as it is, and comes back only if it is trivially copyable

// A length is a rule too. This is an integer member, a path to one within members, or a number.
template <auto... Path>
struct length {};
// The position in the array or container around the pointer. The outermost is 0.
template <int Level>
struct index {};
// An element of a member that is an array, a std::vector or a counted pointer.
template <auto Member, class Index>
struct element {};
template <char Operator, class A, class B>
struct arithmetic {};
template <class A, class B>
using plus = arithmetic<'+', A, B>;
template <class A, class B>
using minus = arithmetic<'-', A, B>;
template <class A, class B>
using times = arithmetic<'*', A, B>;
template <class A, class B>
using divided = arithmetic<'/', A, B>;
template <class A, class B>
using modulo = arithmetic<'%', A, B>;
template <class A, class B>
using shifted_left = arithmetic<'<', A, B>;
template <class A, class B>
using shifted_right = arithmetic<'>', A, B>;

// Where a member is, and the offset and size that it had when it was described.
template <std::size_t Actual, std::size_t Offset, std::size_t Size>
struct at {};
// The member of the twin that stands for it.
template <auto Member>
struct as {};
// Each may be left out, but they come in this order: `at`, `as`, rules.
template <auto Member, class... Options>
struct member {};
// A bit-field, by its first bit in the struct. It serves as a member and as a length.
template <class Integer, std::size_t Position, std::size_t Width>
struct bits {};
// The classes that a pointer to this one may lead to, at any distance.
template <class... Classes>
struct derived {};

// What a kernel sees in place of a struct that holds standard containers.
template <class T>
struct twin;

namespace internal {

#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
#ifdef __CUDACC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1301
#endif
template <class T>
struct Key {
    friend auto look_up(Key);
};
#ifdef __CUDACC__
#pragma nv_diagnostic pop
#endif
#pragma GCC diagnostic pop

template <class T, class Value>
struct Define {
    friend auto look_up(Key<T>) { return Value(); }
};

template <class... T>
struct List {};

// `__restrict__` makes a pointer another type, and no standard trait removes it.
template <class T>
struct Unrestricted {
    using type = T;
};
template <class T>
struct Unrestricted<T* __restrict__> : Unrestricted<T*> {};
template <class T>
struct Unrestricted<T* const __restrict__> : Unrestricted<T* const> {};
template <class T, std::size_t Count>
struct Unrestricted<T[Count]> {
    using type = typename Unrestricted<T>::type[Count];
};

template <class Pointer>
struct MemberOf;
template <class M, class C>
struct MemberOf<M C::*> {
    using type = typename Unrestricted<M>::type;
    using owner = C;
};
template <auto Member>
using member_type = typename MemberOf<decltype(Member)>::type;

template <class Entry>
constexpr bool is_in_place = true;
template <auto Member, std::size_t Actual, std::size_t Offset, std::size_t Size, class... Rest>
constexpr bool is_in_place<member<Member, at<Actual, Offset, Size>, Rest...>> =
    Actual == Offset && sizeof(member_type<Member>) == Size &&
    (sizeof...(Rest) > 0 || !std::is_pointer_v<member_type<Member>>);

// An aggregate with no base takes one pair of braces for each member.
template <class T>
struct AnyBase {
    template <class B, std::enable_if_t<std::is_base_of_v<B, T> && !std::is_same_v<B, T>, int> = 0>
    operator B() const;
};
struct Anything {
    template <class U>
    operator U() const;
};
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
// Not variable templates, in which g++ 11 makes a base's protected destructor an error.
template <class T, class = void>
struct HasBase : std::false_type {};
template <class T>
struct HasBase<T, std::void_t<decltype(T{AnyBase<T>()})>> : std::true_type {};
template <class, class T, class... Entries>
struct Takes : std::false_type {};
template <class T, class... Entries>
struct Takes<std::void_t<decltype(T{{(Entries(), Anything())}...})>, T, Entries...>
    : std::true_type {};
#pragma GCC diagnostic pop

template <class T, class... Entries>
constexpr bool has_unlisted_member() {
    if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T>) {
        if constexpr (!HasBase<T>::value) return Takes<void, T, Entries..., one>::value;
    }
    return false;
}

}  // namespace internal

// Lists every member of `T`, inherited ones too.
template <class T, std::size_t Size, class... Entries>
struct describe : internal::Define<T, internal::List<Entries...>> {
    static_assert(sizeof(T) == Size && (internal::is_in_place<Entries> && ...) &&
                      !internal::has_unlisted_member<T, Entries...>(),
                  "This struct's layout is not the one that was described. Run 'cuferry generate' "
                  "again, or bring the description up to date.");
};

// Names a member's type that has no name. Unlike `decltype`, it serves for a private member.
using internal::member_type;

// Gives a private type a name that a twin can use: `cf::named<Tag>::type`. It is no alias
// template, which nvcc 13.0 would put in the private type's place, even where the name is given.
template <class Tag, class T>
struct name : internal::Define<Tag, T*> {};
template <class Tag>
struct named : std::remove_pointer<decltype(look_up(internal::Key<Tag>()))> {};

}  // namespace cf

// Around descriptions that use `offsetof`, which compilers give for any class but warn of.
#ifdef __CUDACC__
#define CUFERRY_FOR_NVCC(pragma) _Pragma(pragma)
#else
#define CUFERRY_FOR_NVCC(pragma)
#endif
#define CUFERRY_BEGIN_DESCRIPTIONS                                                          \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Winvalid-offsetof\"") \
        CUFERRY_FOR_NVCC("nv_diagnostic push") CUFERRY_FOR_NVCC("nv_diag_suppress 1427")
#define CUFERRY_END_DESCRIPTIONS CUFERRY_FOR_NVCC("nv_diagnostic pop") _Pragma("GCC diagnostic pop")
