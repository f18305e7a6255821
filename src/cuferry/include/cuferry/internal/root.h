// What an argument of upload, update or download stands for.
#pragma once

#include "arena.h"
#include "standard.h"

namespace cf::internal {

template <class T>
using bare = std::remove_cv_t<std::remove_reference_t<T>>;

template <class T>
using data_in = decltype(std::size(std::declval<T&>()), *std::data(std::declval<T&>()));

template <class T>
constexpr bool is_container = form_of<T>() >= Form::vector&& form_of<T>() <= Form::map;
// A struct with a description is one object, even if it looks like a range.
template <class T>
constexpr bool is_range = is_container<T> || (!is_described<T> && has<data_in, T>);

template <class T>
auto* element_pointer() {
    if constexpr (is_container<T>) {
        return static_cast<typename T::value_type*>(nullptr);
    } else if constexpr (is_range<T>) {
        return static_cast<bare<data_in<T>>*>(nullptr);
    } else {
        return static_cast<T*>(nullptr);
    }
}
template <class T>
using element_of = std::remove_pointer_t<decltype(element_pointer<bare<T>>())>;

inline Root root_at(TypeOf type, const void* elements, size_t count) {
    static const Container view = [] {
        Container made;
        made.view = load<View>;
        return made;
    }();
    return {{Link::sequence, type, &view}, nullptr, {bytes_of(elements), count}};
}

template <class Host>
Root root_of(TypeOf type, const Host& host) {
    if constexpr (is_container<Host>) {
        Root root{link_to_elements<Host>(type), bytes_of(std::addressof(host))};
        if constexpr (form_of<Host>() != Form::vector || is_bits<Host>)
            root.general = general_steps();
        return root;
    } else if constexpr (is_range<Host>) {
        return root_at(type, std::data(host), std::size(host));
    } else {
        Root root = root_at(type, std::addressof(host), 1);
        root.link.is_single = true;
        return root;
    }
}

}  // namespace cf::internal
