// Sorts host types into a few forms, and gives each its type on the device.
//
// Most containers and smart pointers are known by their members, since their headers would add to
// every compile.
#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <vector_types.h>

#include "../describe.h"

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace cf::internal {

template <class T, class = void>
constexpr bool is_described = false;
template <class T>
constexpr bool is_described<T, std::void_t<decltype(look_up(Key<T>()))>> = true;
template <class T>
using entries_of = decltype(look_up(Key<T>()));

template <class T, class... Choices>
constexpr bool is_among = (std::is_same_v<T, Choices> || ...);

#define CUFERRY_TO_THREE(name) name##1, name##2, name##3, u##name##1, u##name##2, u##name##3
// CUDA 13 deprecates the names of its 32-byte vectors, so they are known by their members.
template <class T, class = void>
constexpr bool is_wide_vector = false;
template <class T>
constexpr bool is_wide_vector<T, std::void_t<decltype(T::x + T::y + T::z + T::w)>> =
    std::is_arithmetic_v<decltype(T::x + T::y + T::z + T::w)> && sizeof(T) == 32 &&
    sizeof(T::x) + sizeof(T::y) + sizeof(T::z) + sizeof(T::w) == 32 && alignof(T) >= 16;
template <class T, class = void>
constexpr bool is_complex = false;
template <class T>
constexpr bool
    is_complex<T, std::void_t<typename T::value_type, decltype(std::declval<T>().imag())>> =
        is_among<typename T::value_type, float, double> &&
        sizeof(T) == 2 * sizeof(typename T::value_type);
template <class T>
constexpr bool is_number =
    (std::is_arithmetic_v<T> && !std::is_same_v<T, long double>) || std::is_enum_v<T> ||
    is_complex<T> || is_wide_vector<T> ||
    is_among<T, CUFERRY_TO_THREE(char), CUFERRY_TO_THREE(short), CUFERRY_TO_THREE(int),
             CUFERRY_TO_THREE(long), CUFERRY_TO_THREE(longlong), char4, uchar4, short4, ushort4,
             int4, uint4, float1, float2, float3, float4, double1, double2, double3, dim3, __half,
             __half2, __nv_bfloat16, __nv_bfloat162, __int128_t, __uint128_t>;
#undef CUFERRY_TO_THREE

// How a pointer holds its target.
enum class Hold { raw, unique, shared, weak };

template <class T, Hold How, bool IsArray = false>
struct PointerTo {
    using target = T;
    static constexpr Hold hold = How;
    static constexpr bool is_array = IsArray;
};
template <class T, class = void>
struct Pointer {};
template <class T>
struct Pointer<T*> : PointerTo<T, Hold::raw> {};
template <template <class...> class P, class T, class Deleter>
struct Pointer<P<T, Deleter>, std::void_t<typename P<T, Deleter>::deleter_type>>
    : PointerTo<std::remove_extent_t<T>, Hold::unique, std::is_array_v<T>> {};
template <template <class> class P, class T>
struct Pointer<P<T>, std::void_t<typename P<T>::weak_type>>
    : PointerTo<std::remove_extent_t<T>, Hold::shared, std::is_array_v<T>> {
    using to_void = P<const void>;
};
template <template <class> class P, class T>
struct Pointer<P<T>, std::void_t<typename decltype(std::declval<P<T>>().lock())::weak_type>>
    : PointerTo<T, Hold::weak> {};

template <class T, class = void>
struct Fixed {};
template <class T, std::size_t Count>
struct Fixed<T[Count]> {
    using element = T;
    static constexpr std::size_t count = Count;
};
template <template <class, std::size_t> class Array, class T, std::size_t Count>
struct Fixed<Array<T, Count>, std::void_t<decltype(std::tuple_size<Array<T, Count>>::value),
                                          typename Array<T, Count>::iterator>> : Fixed<T[Count]> {};

template <template <class...> class Template, class T>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template, Template<Arguments...>> = true;

template <class, template <class> class Expression, class T>
constexpr bool is_valid = false;
template <template <class> class Expression, class T>
constexpr bool is_valid<std::void_t<Expression<T>>, Expression, T> = true;
template <template <class> class Expression, class T>
constexpr bool has = is_valid<void, Expression, T>;

template <class T>
using target_in = typename Pointer<T>::target;
template <class T>
using element_in = typename Fixed<T>::element;
template <class T>
using maybe_in = decltype(std::declval<T&>().has_value(), std::declval<T&>().reset(),
                          std::declval<T&>().swap(std::declval<T&>()), *std::declval<T&>());
template <class T>
using node_in = typename T::node_type;
template <class T>
using mapped_in = typename T::mapped_type;
template <class T>
using ends_in = decltype(std::declval<T&>().get_allocator(), std::declval<T&>().pop_front(),
                         std::declval<T&>().pop_back());

enum class Form {
    value,     // bytes
    opaque,    // bytes that never come back
    pointer,   // raw or smart
    fixed,     // T[N] and std::array
    pair,      // std::pair
    optional,  // std::optional
    vector,    // std::vector and std::basic_string
    list,      // std::deque and std::list
    set,
    map,
    span,  // cf::span and cf::vector, over host memory
    described,
    unknown,
};

template <class T>
constexpr Form form_of() {
    if constexpr (is_described<T>) {
        return Form::described;
    } else if constexpr (has<target_in, T>) {
        return Form::pointer;
    } else if constexpr (has<element_in, T>) {
        return Form::fixed;
    } else if constexpr (is_a<std::vector, T> || is_a<std::basic_string, T>) {
        return Form::vector;
    } else if constexpr (is_a<std::pair, T>) {
        return Form::pair;
    } else if constexpr (has<maybe_in, T>) {
        return Form::optional;
    } else if constexpr (is_a<cf::span, T> || is_a<cf::vector, T>) {
        return Form::span;
    } else if constexpr (has<node_in, T>) {
        return has<mapped_in, T> ? Form::map : Form::set;
    } else if constexpr (has<ends_in, T>) {
        return Form::list;
    } else {
        return is_number<T> ? Form::value : Form::unknown;
    }
}

// The same under a member's rules.
template <class T, class... Rules>
constexpr Form form = form_of<T>();
template <class T>
constexpr Form form<T, opaque> =
    std::is_trivially_copyable_v<T>&& std::is_copy_constructible_v<std::remove_all_extents_t<T>>
        ? Form::value
        : Form::opaque;
template <class T>
constexpr Form form<T, plain> = form_of<T>() == Form::unknown ? Form::value : form_of<T>();

template <class Entry>
constexpr bool names_twin = false;
template <auto Member>
constexpr bool names_twin<as<Member>> = true;
template <auto Member, class... Options>
constexpr bool names_twin<member<Member, Options...>> = (names_twin<Options> || ...);
template <class... Entries>
constexpr bool names_twin<List<Entries...>> = (names_twin<Entries> || ...);

template <Form F, class T, class... Rules>
struct OnDevice {
    using type = T;
};
template <class T, class... Rules>
using device_type =
    typename OnDevice<form<std::remove_cv_t<T>, Rules...>, std::remove_cv_t<T>, Rules...>::type;
// What a pointer leads to keeps its qualifiers.
template <class T, class... Rules>
using device_target =
    std::conditional_t<std::is_same_v<device_type<T, Rules...>, std::remove_cv_t<T>>, T,
                       std::conditional_t<std::is_const_v<T>, const device_type<T, Rules...>,
                                          device_type<T, Rules...>>>;

template <class T>
struct OnDevice<Form::pointer, T> {
    using type = device_target<target_in<T>>*;
};
template <class T, class First, class... Rest>
struct OnDevice<Form::pointer, T, First, Rest...> {
    using type = device_target<target_in<T>, Rest...>*;
};
template <class T>
struct OnDevice<Form::pointer, T, shallow> {
    using type = target_in<T>*;
};
template <class T, class... Rules>
struct OnDevice<Form::fixed, T, Rules...> {
    using inner = device_type<element_in<T>, Rules...>;
    using type = std::conditional_t<std::is_same_v<inner, std::remove_cv_t<element_in<T>>>, T,
                                    inner[Fixed<T>::count]>;
};
template <class T, class... Rules>
struct OnDevice<Form::pair, T, Rules...> {
    using type = std::pair<device_target<typename T::first_type, Rules...>,
                           device_target<typename T::second_type, Rules...>>;
};
template <class T, class... Rules>
struct OnDevice<Form::optional, T, Rules...> {
    using type = cf::optional<device_type<typename T::value_type, Rules...>>;
};
template <class T, class... Rules>
struct OnDevice<Form::vector, T, Rules...> {
    using type = cf::span<device_type<typename T::value_type, Rules...>>;
};
template <class T, class... Rules>
struct OnDevice<Form::list, T, Rules...> : OnDevice<Form::vector, T, Rules...> {};
template <class T, class... Rules>
struct OnDevice<Form::set, T, Rules...> : OnDevice<Form::vector, T, Rules...> {};
template <class T, class... Rules>
struct OnDevice<Form::map, T, Rules...> {
    using type = cf::map<device_type<typename T::key_type>, device_type<mapped_in<T>, Rules...>>;
};
template <template <class> class Span, class T, class... Rules>
struct OnDevice<Form::span, Span<T>, Rules...> {
    using type = Span<device_target<T, Rules...>>;
};
template <class T, class... Rules>
struct OnDevice<Form::described, T, Rules...> {
    using type = std::conditional_t<names_twin<entries_of<T>>, twin<T>, T>;
};

}  // namespace cf::internal
