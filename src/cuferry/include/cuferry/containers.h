// The containers that cuferry fills: span, vector, ndspan, optional, variant, tuple and map.
//
// This header includes nothing, because each CUDA standard header adds a second or more to a
// compile. The Python side relies on the names and the order of the data members.
#pragma once

#ifdef __CUDACC__
#define CUFERRY_FUNCTION __host__ __device__
#else
#define CUFERRY_FUNCTION
#endif

#if defined(CUFERRY_CHECK) && defined(CUFERRY_CPU) && defined(__CUDA_ARCH__)
// The CPU back end looks for these two registers at a trap.
__device__ __forceinline__ void cuferry_index_fault(unsigned long index, unsigned long size) {
    asm volatile(
        "{ .reg .b64 cuferry_index, cuferry_size; mov.b64 cuferry_index, %0; "
        "mov.b64 cuferry_size, %1; trap; }" ::"l"(index),
        "l"(size));
    __builtin_unreachable();
}
#elif defined(CUFERRY_CHECK) && defined(CUFERRY_CPU)
extern "C" [[noreturn]] void cuferry_index_fault(unsigned long index, unsigned long size);
#elif defined(CUFERRY_CHECK) && defined(__CUDACC__)
// The first bad index of a launch. A trap would cost the process its CUDA context.
struct CuferryFault {
    unsigned raised, block[3], thread[3];
    unsigned long index, size;
};
extern "C" {
#ifdef __CUDACC_RDC__
inline  // one record for all the files that are linked
#endif
    __device__ CuferryFault cuferry_fault;
}

__device__ __noinline__ inline void cuferry_index_fault(unsigned long index, unsigned long size) {
    if (atomicExch(&cuferry_fault.raised, 1) == 0) {
        cuferry_fault = {1,
                         {blockIdx.x, blockIdx.y, blockIdx.z},
                         {threadIdx.x, threadIdx.y, threadIdx.z},
                         index,
                         size};
    }
    asm volatile("exit;");
}
#endif

#if defined(CUFERRY_CHECK) && (defined(__CUDA_ARCH__) || defined(CUFERRY_CPU))
#define CUFERRY_CHECK_INDEX(index, size) \
    if ((index) >= (size)) cuferry_index_fault(index, size)
#else
#define CUFERRY_CHECK_INDEX(index, size) static_cast<void>(0)
#endif

namespace cf::detail {
struct place {
    void* address;
};
}  // namespace cf::detail

// A placement `new` that needs no header.
CUFERRY_FUNCTION inline void* operator new(decltype(sizeof 0), cf::detail::place where) {
    return where.address;
}
CUFERRY_FUNCTION inline void operator delete(void*, cf::detail::place) {}

namespace cf {

using size_type = unsigned long;

namespace detail {
template <class To, class From>
struct adds_const {};
template <class T>
struct adds_const<const T, T> {
    using type = bool;
};
template <class To, class From>
using if_adds_const = typename adds_const<To, From>::type;
}  // namespace detail

// A run of elements that something else owns. Like a pointer, a const span still lets its elements
// change; span<const T> does not.
template <class T>
class span {
public:
    using value_type = T;

    span() = default;
    CUFERRY_FUNCTION constexpr span(T* data, size_type size) : data_(data), size_(size) {}
    template <class U, detail::if_adds_const<U, T> = true>
    CUFERRY_FUNCTION constexpr operator span<U>() const {
        return {data_, size_};
    }

    CUFERRY_FUNCTION constexpr T* data() const { return data_; }
    CUFERRY_FUNCTION constexpr size_type size() const { return size_; }
    CUFERRY_FUNCTION constexpr bool empty() const { return size_ == 0; }
    CUFERRY_FUNCTION constexpr T* begin() const { return data_; }
    CUFERRY_FUNCTION constexpr T* end() const { return data_ + size_; }
    CUFERRY_FUNCTION T& front() const { return (*this)[0]; }
    CUFERRY_FUNCTION T& back() const { return (*this)[size_ - 1]; }

    CUFERRY_FUNCTION T& operator[](size_type index) const {
        CUFERRY_CHECK_INDEX(index, size_);
        return data_[index];
    }

private:
    T* data_;
    size_type size_;
};

// A span with room to grow, which any number of threads may append to at once.
template <class T>
class vector {
public:
    using value_type = T;

    vector() = default;
    CUFERRY_FUNCTION constexpr vector(T* data, size_type size, size_type capacity)
        : data_(data), wanted_(size), capacity_(capacity) {}
    CUFERRY_FUNCTION operator span<T>() const { return {data_, size()}; }
    template <class U, detail::if_adds_const<U, T> = true>
    CUFERRY_FUNCTION operator span<U>() const {
        return {data_, size()};
    }

    CUFERRY_FUNCTION T* data() const { return data_; }
    CUFERRY_FUNCTION size_type size() const {
        size_type wanted = wanted_;
        return wanted < capacity_ ? wanted : capacity_;
    }
    CUFERRY_FUNCTION size_type capacity() const { return capacity_; }
    CUFERRY_FUNCTION bool empty() const { return size() == 0; }
    CUFERRY_FUNCTION T* begin() const { return data_; }
    CUFERRY_FUNCTION T* end() const { return data_ + size(); }
    CUFERRY_FUNCTION T& front() const { return (*this)[0]; }
    CUFERRY_FUNCTION T& back() const { return (*this)[size() - 1]; }
    CUFERRY_FUNCTION void clear() { wanted_ = 0; }

    CUFERRY_FUNCTION T& operator[](size_type index) const {
        CUFERRY_CHECK_INDEX(index, size());
        return data_[index];
    }

    // Past the capacity it writes nothing and returns false, and the host learns what was needed.
    CUFERRY_FUNCTION bool push_back(const T& value) {
#ifdef __CUDA_ARCH__
        size_type index = atomicAdd(&wanted_, 1ull);
#else
        size_type index = __atomic_fetch_add(&wanted_, 1, __ATOMIC_RELAXED);
#endif
        if (index >= capacity_) return false;
        if constexpr (!__is_trivially_copyable(T) && __is_constructible(T, const T&)) {
            ::new (detail::place{data_ + index}) T(value);  // assignment would set no virtual table
        } else {
            data_[index] = value;
        }
        return true;
    }

private:
    T* data_;
    unsigned long long wanted_;  // counts refused appends too
    size_type capacity_;
};

struct nullopt_t {};
constexpr nullopt_t nullopt{};

// A value that may be absent. `optional<T> x{};` and `cf::nullopt` give an empty one.
template <class T>
class optional {
public:
    using value_type = T;

    optional() = default;
    CUFERRY_FUNCTION constexpr optional(nullopt_t) : value_(), present_(false) {}
    CUFERRY_FUNCTION constexpr optional(const T& value) : value_(value), present_(true) {}

    CUFERRY_FUNCTION constexpr bool has_value() const { return present_; }
    CUFERRY_FUNCTION constexpr explicit operator bool() const { return present_; }
    CUFERRY_FUNCTION void reset() { present_ = false; }
    CUFERRY_FUNCTION T* operator->() { return &**this; }
    CUFERRY_FUNCTION const T* operator->() const { return &**this; }

    CUFERRY_FUNCTION T& operator*() {
        CUFERRY_CHECK_INDEX(0, size_type(present_));
        return value_;
    }

    CUFERRY_FUNCTION const T& operator*() const {
        CUFERRY_CHECK_INDEX(0, size_type(present_));
        return value_;
    }

    template <class U = T>
    CUFERRY_FUNCTION U value_or(const typename span<U>::value_type& otherwise) const {
        return present_ ? value_ : otherwise;
    }

private:
    T value_;
    bool present_;
};

#if __cplusplus >= 201703L  // what is above also serves older programs

namespace detail {
template <bool Condition>
struct when {};
template <>
struct when<true> {
    using type = bool;
};

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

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

// Elements with `Rank` axes, which something else owns. Strides count elements.
template <class T, int Rank>
class ndspan {
public:
    using value_type = T;

    ndspan() = default;
    // In C order.
    template <class... Extents, typename detail::when<sizeof...(Extents) == Rank>::type = true>
    CUFERRY_FUNCTION ndspan(T* data, Extents... extents)
        : data_(data), shape_{size_type(extents)...} {
        long step = 1;
        for (int axis = Rank; axis--; step *= shape_[axis]) strides_[axis] = step;
    }
    template <class U, detail::if_adds_const<T, U> = true>
    CUFERRY_FUNCTION ndspan(const ndspan<U, Rank>& other) : data_(other.data()) {
        for (int axis = 0; axis < Rank; axis++) {
            shape_[axis] = other.extent(axis);
            strides_[axis] = other.stride(axis);
        }
    }

    CUFERRY_FUNCTION T* data() const { return data_; }
    CUFERRY_FUNCTION size_type extent(int axis) const { return shape_[axis]; }
    CUFERRY_FUNCTION long stride(int axis) const { return strides_[axis]; }
    CUFERRY_FUNCTION bool empty() const { return size() == 0; }
    CUFERRY_FUNCTION size_type size() const {
        size_type product = 1;
        for (size_type extent : shape_) product *= extent;
        return product;
    }

    template <class... Indices>
    CUFERRY_FUNCTION T& operator()(Indices... indices) const {
        static_assert(sizeof...(Indices) == Rank, "an ndspan takes one index for each axis");
        long offset = 0;
        int axis = 0;
        ((offset += along(axis++, indices)), ...);
        return data_[offset];
    }

private:
    CUFERRY_FUNCTION long along(int axis, size_type index) const {
        CUFERRY_CHECK_INDEX(index, shape_[axis]);
        return long(index) * strides_[axis];
    }

    T* data_;
    size_type shape_[Rank];
    long strides_[Rank];
};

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

template <class T, class... Alternatives>
CUFERRY_FUNCTION constexpr size_type index_of() {
    static_assert((same<T, Alternatives> + ...) == 1, "the type must be one of the alternatives");
    size_type index = 0;
    static_cast<void>(((same<T, Alternatives> || !++index) || ...));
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
        return v && v->index_ == Index ? &within<Index>(v->storage_) : nullptr;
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
    CUFERRY_FUNCTION U& emplace() {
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
CUFERRY_FUNCTION U* get_if(variant<T...>* v) {
    return detail::alternatives::get_if<detail::index_of<U, T...>()>(v);
}
template <class U, class... T>
CUFERRY_FUNCTION const U* get_if(const variant<T...>* v) {
    return detail::alternatives::get_if<detail::index_of<U, T...>()>(v);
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

// A plain struct with the members _0, _1 and so on, up to 16 of them.
template <class... T>
struct tuple;

// clang-format off
#define CUFERRY_TO_0(F)
#define CUFERRY_TO_1(F) CUFERRY_TO_0(F) F(1)
#define CUFERRY_TO_2(F) CUFERRY_TO_1(F) F(2)
#define CUFERRY_TO_3(F) CUFERRY_TO_2(F) F(3)
#define CUFERRY_TO_4(F) CUFERRY_TO_3(F) F(4)
#define CUFERRY_TO_5(F) CUFERRY_TO_4(F) F(5)
#define CUFERRY_TO_6(F) CUFERRY_TO_5(F) F(6)
#define CUFERRY_TO_7(F) CUFERRY_TO_6(F) F(7)
#define CUFERRY_TO_8(F) CUFERRY_TO_7(F) F(8)
#define CUFERRY_TO_9(F) CUFERRY_TO_8(F) F(9)
#define CUFERRY_TO_10(F) CUFERRY_TO_9(F) F(10)
#define CUFERRY_TO_11(F) CUFERRY_TO_10(F) F(11)
#define CUFERRY_TO_12(F) CUFERRY_TO_11(F) F(12)
#define CUFERRY_TO_13(F) CUFERRY_TO_12(F) F(13)
#define CUFERRY_TO_14(F) CUFERRY_TO_13(F) F(14)
#define CUFERRY_TO_15(F) CUFERRY_TO_14(F) F(15)
#define CUFERRY_PARAMETER(i) , class T##i
#define CUFERRY_ARGUMENT(i) , T##i
#define CUFERRY_MEMBER(i) T##i _##i;
#define CUFERRY_TUPLE(last)                                 \
    template <class T0 CUFERRY_TO_##last(CUFERRY_PARAMETER)> \
    struct tuple<T0 CUFERRY_TO_##last(CUFERRY_ARGUMENT)> { T0 _0; CUFERRY_TO_##last(CUFERRY_MEMBER) };
CUFERRY_TUPLE(0) CUFERRY_TUPLE(1) CUFERRY_TUPLE(2) CUFERRY_TUPLE(3)
CUFERRY_TUPLE(4) CUFERRY_TUPLE(5) CUFERRY_TUPLE(6) CUFERRY_TUPLE(7)
CUFERRY_TUPLE(8) CUFERRY_TUPLE(9) CUFERRY_TUPLE(10) CUFERRY_TUPLE(11)
CUFERRY_TUPLE(12) CUFERRY_TUPLE(13) CUFERRY_TUPLE(14) CUFERRY_TUPLE(15)
    // clang-format on

    template <class K, class V>
    struct map_entry {
    K key;
    V value;
};

// Entries in the order of their keys, which are integers or text. Something else owns them.
template <class K, class V>
class map {
public:
    using value_type = map_entry<K, V>;

    map() = default;
    CUFERRY_FUNCTION constexpr map(value_type* data, size_type size) : data_(data), size_(size) {}

    CUFERRY_FUNCTION constexpr size_type size() const { return size_; }
    CUFERRY_FUNCTION constexpr bool empty() const { return size_ == 0; }
    CUFERRY_FUNCTION constexpr value_type* begin() const { return data_; }
    CUFERRY_FUNCTION constexpr value_type* end() const { return data_ + size_; }

    // The value with that key, or null.
    template <class Key>
    CUFERRY_FUNCTION V* find(const Key& key) const {
        if constexpr (__is_class(K)) {
            span<const char> wanted = as_text(key);
            return search([&](const K& other) { return detail::compare(other, wanted); });
        } else {
            K wanted = K(key);
            if constexpr (!__is_enum(K) && !__is_enum(Key)) {  // it must survive the conversion
                if (Key(wanted) != key || (wanted > 0) != (key > 0)) return nullptr;
            }
            return search([&](K other) { return (other > wanted) - (other < wanted); });
        }
    }

private:
    static CUFERRY_FUNCTION span<const char> as_text(span<const char> key) { return key; }
    static CUFERRY_FUNCTION span<const char> as_text(const char* key) { return detail::text(key); }

    template <class Order>
    CUFERRY_FUNCTION V* search(Order order_of) const {
        for (size_type low = 0, high = size_; low < high;) {
            size_type middle = (low + high) / 2;
            int order = order_of(data_[middle].key);
            if (order == 0) return &data_[middle].value;
            if (order < 0) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return nullptr;
    }

    value_type* data_;
    size_type size_;
};

#endif

}  // namespace cf

#undef CUFERRY_CHECK_INDEX
#undef CUFERRY_FUNCTION
