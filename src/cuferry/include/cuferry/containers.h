// The containers that cuferry fills: span, vector and optional, and those in containers/.
//
// They include no CUDA standard header, because each adds a second or more to a compile.
// The Python side relies on the names and the order of the data members.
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

namespace cf {
namespace detail {
struct place {
    void* address;
};
}  // namespace detail
}  // namespace cf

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
#if __cplusplus >= 201703L
        if constexpr (!__is_trivially_copyable(T) && __is_constructible(T, const T&)) {
            ::new (detail::place{data_ + index}) T(value);  // assignment would set no virtual table
        } else
#endif
            data_[index] = value;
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
    // An optional variant takes an alternative, which would otherwise be two conversions.
    template <class U, class V = T, typename V::is_variant = true,
              class = decltype(V(*static_cast<const U*>(nullptr)))>
    CUFERRY_FUNCTION constexpr optional(const U& value) : value_(value), present_(true) {}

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

}  // namespace cf

#if __cplusplus >= 201703L  // what is above also serves older programs

namespace cf::detail {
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

// A null pointer that the optimiser cannot see. Where a kernel follows a plain one unchecked, the
// test that gave it is removed: a search then never ends, and no mistake is reported.
template <class T>
CUFERRY_FUNCTION T* hidden_null() {
    T* null = nullptr;
#ifdef __CUDA_ARCH__
    asm("mov.b64 %0, 0;" : "=l"(null));
#endif
    return null;
}
}  // namespace cf::detail

#include "containers/map.h"
#include "containers/text.h"
#include "containers/ndspan.h"
#include "containers/tuple.h"
#include "containers/variant.h"

#endif

#undef CUFERRY_CHECK_INDEX
#undef CUFERRY_FUNCTION
