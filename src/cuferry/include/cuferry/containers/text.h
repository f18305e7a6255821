// The comparison of spans of char. Include <cuferry/containers.h> for it.
#pragma once

namespace cf {

namespace detail {
template <class... T>
using if_text = typename when<(same<const T, const char> && ...)>::type;

// By unsigned bytes, which for UTF-8 is the order of Python's strings.
CUFERRY_FUNCTION inline int compare(span<const char> a, span<const char> b) {
    for (size_type i = 0; i < a.size() && i < b.size(); i++) {
        unsigned char left = a.data()[i], right = b.data()[i];
        if (left != right) return left < right ? -1 : 1;
    }
    return (a.size() > b.size()) - (a.size() < b.size());
}

CUFERRY_FUNCTION inline span<const char> text(const char* c_string) {
    size_type size = 0;
    while (c_string[size]) size++;
    return {c_string, size};
}
}  // namespace detail

template <class A, class B, detail::if_text<A, B> = true>
CUFERRY_FUNCTION bool operator==(span<A> a, span<B> b) {
    return a.size() == b.size() && detail::compare(a, b) == 0;
}
template <class A, detail::if_text<A> = true>
CUFERRY_FUNCTION bool operator==(span<A> a, const char* b) {
    return a == detail::text(b);
}
template <class B, detail::if_text<B> = true>
CUFERRY_FUNCTION bool operator==(const char* a, span<B> b) {
    return b == a;
}
template <class A, class B, detail::if_text<A, B> = true>
CUFERRY_FUNCTION bool operator!=(span<A> a, span<B> b) {
    return !(a == b);
}
template <class A, detail::if_text<A> = true>
CUFERRY_FUNCTION bool operator!=(span<A> a, const char* b) {
    return !(a == b);
}
template <class B, detail::if_text<B> = true>
CUFERRY_FUNCTION bool operator!=(const char* a, span<B> b) {
    return !(b == a);
}

}  // namespace cf
