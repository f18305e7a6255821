// cf::variant. Include <cuferry/containers.h> for it.
#pragma once

namespace cf {

namespace detail {
template <size_type Index>
struct position {
    static constexpr size_type value = Index;
};

template <class First, class... Rest>
union one_of {
    CUFERRY_FUNCTION one_of() {}
    template <class U>
    CUFERRY_FUNCTION constexpr one_of(position<0>, const U& value) : first(value) {}
    template <size_type Index, class U>
    CUFERRY_FUNCTION constexpr one_of(position<Index>, const U& value)
        : rest(position<Index - 1>(), value) {}

    First first;
    one_of<Rest...> rest;
};
template <class Last>
union one_of<Last> {
    CUFERRY_FUNCTION one_of() {}
    template <class U>
    CUFERRY_FUNCTION constexpr one_of(position<0>, const U& value) : first(value) {}

    Last first;
};

template <class T, class... All>
constexpr bool among = (same<T, All> || ...);

// 1 for bool, 2 for integers, 3 for floats, 4 for arrays and 0 for anything else.
template <class T>
constexpr int family = same<T, bool> + 3 * among<T, float, double> +
                       2 * among<T, char, signed char, unsigned char, short, unsigned short, int,
                                 unsigned, long, unsigned long, long long, unsigned long long>;
template <class T, size_type Count>
constexpr int family<T[Count]> = 4;

// Overloads that choose an alternative: the best, where a number stays in its family and is not
// narrowed. NVRTC does not let braces tell that, as they do for std::variant.
template <size_type Index, class T>
struct candidate {
    template <class U, typename when<!family<T> || (family<T> < 4 && family<T> == family<U> &&
                                                    sizeof(T) >= sizeof(U))>::type = true>
    static CUFERRY_FUNCTION position<Index> choose(T, const U&);
};
template <size_type Index, class... T>
struct candidates {
    static CUFERRY_FUNCTION void choose();
};
template <size_type Index, class First, class... Rest>
struct candidates<Index, First, Rest...> : candidate<Index, First>, candidates<Index + 1, Rest...> {
    using candidate<Index, First>::choose;
    using candidates<Index + 1, Rest...>::choose;
};

// int64_t is long, and Python's int is long long. Either name finds the other.
template <bool Exactly, class A, class B>
constexpr bool names = Exactly ? same<A, B> : among<A, long, long long>&& among<B, long, long long>;

template <class T, class... Alternatives>
CUFERRY_FUNCTION constexpr size_type index_of() {
    constexpr bool is_exact = among<T, Alternatives...>;
    static_assert((names<is_exact, T, Alternatives> + ...) == 1,
                  "the type must be one of the alternatives");
    size_type index = 0;
    static_cast<void>(((names<is_exact, T, Alternatives> || !++index) || ...));
    return index;
}

struct alternatives {
    template <size_type Index, class Union>
    static CUFERRY_FUNCTION auto& within(Union& storage) {
        if constexpr (Index == 0) {
            return storage.first;
        } else {
            return within<Index - 1>(storage.rest);
        }
    }

    template <size_type Index, class Variant>
    static CUFERRY_FUNCTION auto* get_if(Variant* v) {
        return v && v->index_ == Index ? &within<Index>(v->storage_) : none<Index>(v);
    }

    // Hidden only for checks, since it keeps a local variant out of registers.
    template <size_type Index, class Variant>
    static CUFERRY_FUNCTION auto* none(Variant* v) {
        using Pointer = decltype(&within<Index>(v->storage_));
#ifdef CUFERRY_CHECK
        return static_cast<Pointer>(hidden_null<void>());
#else
        return Pointer();
#endif
    }

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#pragma nv_exec_check_disable  // the function is for the side that calls this
#endif
    template <size_type Index, class Function, class Variant>
    static CUFERRY_FUNCTION decltype(auto) visit(Function& function, Variant& v) {
        if constexpr (Index + 1 == Variant::count_) {
            CUFERRY_CHECK_INDEX(v.index(), Variant::count_);
            return function(within<Index>(v.storage_));
        } else {
            if (v.index_ == Index) return function(within<Index>(v.storage_));
            return visit<Index + 1>(function, v);
        }
    }
};
}  // namespace detail

// One of several types of plain data, in the same bytes. `variant<A, B> x{};` holds a zeroed A.
template <class... T>
class variant {
public:
    using is_variant = bool;

    variant() = default;
    template <class U, class Chosen = decltype(detail::candidates<0, T...>::choose(
                           *static_cast<const U*>(nullptr), *static_cast<const U*>(nullptr)))>
    CUFERRY_FUNCTION constexpr variant(const U& value)
        : storage_(Chosen(), value), index_(Chosen::value) {}

    CUFERRY_FUNCTION constexpr size_type index() const { return index_; }

    // Switches to a zeroed alternative, and returns it.
    template <size_type Index>
    CUFERRY_FUNCTION auto& emplace() {
        *this = variant{};
        index_ = Index;
        return detail::alternatives::within<Index>(storage_);
    }
    template <class U>
    CUFERRY_FUNCTION auto& emplace() {
        return emplace<detail::index_of<U, T...>()>();
    }

private:
    friend detail::alternatives;
    static constexpr size_type count_ = sizeof...(T);
    static_assert(count_ < 128, "a variant may have 127 alternatives");

    detail::one_of<T...> storage_;
    unsigned char index_;
};

// The alternative with that index or of that type, or null if another is held.
template <size_type Index, class... T>
CUFERRY_FUNCTION auto* get_if(variant<T...>* v) {
    return detail::alternatives::get_if<Index>(v);
}
template <size_type Index, class... T>
CUFERRY_FUNCTION auto* get_if(const variant<T...>* v) {
    return detail::alternatives::get_if<Index>(v);
}
template <class U, class... T>
CUFERRY_FUNCTION auto* get_if(variant<T...>* v) {
    return detail::alternatives::get_if<detail::index_of<U, T...>()>(v);
}
template <class U, class... T>
CUFERRY_FUNCTION auto* get_if(const variant<T...>* v) {
    return detail::alternatives::get_if<detail::index_of<U, T...>()>(v);
}

// Also null if an optional variant, which `A | B | None` declares, is empty.
template <size_type Index, class... T>
CUFERRY_FUNCTION auto* get_if(optional<variant<T...>>* v) {
    return get_if<Index>(v && *v ? &**v : nullptr);
}
template <size_type Index, class... T>
CUFERRY_FUNCTION auto* get_if(const optional<variant<T...>>* v) {
    return get_if<Index>(v && *v ? &**v : nullptr);
}
template <class U, class... T>
CUFERRY_FUNCTION auto* get_if(optional<variant<T...>>* v) {
    return get_if<detail::index_of<U, T...>()>(v);
}
template <class U, class... T>
CUFERRY_FUNCTION auto* get_if(const optional<variant<T...>>* v) {
    return get_if<detail::index_of<U, T...>()>(v);
}

// Calls `function` with the alternative that is held. It must return one type for all of them.
template <class Function, class... T>
CUFERRY_FUNCTION decltype(auto) visit(Function&& function, variant<T...>& v) {
    return detail::alternatives::visit<0>(function, v);
}
template <class Function, class... T>
CUFERRY_FUNCTION decltype(auto) visit(Function&& function, const variant<T...>& v) {
    return detail::alternatives::visit<0>(function, v);
}

}  // namespace cf
