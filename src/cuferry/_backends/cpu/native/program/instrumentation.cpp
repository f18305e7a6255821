// What the host compiler calls before each access, under either of the two options that
// `compiling.py` chooses from. No sanitizer's library is involved.
#include "host_access.h"

namespace cuferry::cpu {
namespace {

[[gnu::always_inline]] inline void access(const volatile void* pointer, Size size, bool write) {
    if (size) {
        check_host_access(address_of(pointer), size, write,
                          address_of(__builtin_return_address(0)));
    }
}

// The strongest order serves for each.
constexpr int order = __ATOMIC_SEQ_CST;

template <class T, class Change>
T update(T* target, Change change) {
    T old = __atomic_load_n(target, order);
    while (!__atomic_compare_exchange_n(target, &old, T(change(old)), true, order, order)) {
    }
    return old;
}

}  // namespace

#define ACCESSES(size)                                                      \
    void __asan_load##size##_noabort(void* at) { access(at, size, false); } \
    void __asan_store##size##_noabort(void* at) { access(at, size, true); } \
    void __tsan_read##size(void* at) { access(at, size, false); }           \
    void __tsan_write##size(void* at) { access(at, size, true); }

#define UPDATE(bits, name, result)                                               \
    u##bits __tsan_atomic##bits##_##name(u##bits* at, u##bits value) {           \
        access(at, bits / 8, true);                                              \
        return update(at, [&]([[maybe_unused]] u##bits old) { return result; }); \
    }

#define COMPARE(bits, name)                                                            \
    bool __tsan_atomic##bits##_##name(u##bits* at, u##bits* expected, u##bits value) { \
        access(at, bits / 8, true);                                                    \
        return __atomic_compare_exchange_n(at, expected, value, false, order, order);  \
    }

#define ATOMICS(bits)                                                   \
    u##bits __tsan_atomic##bits##_load(u##bits* at) {                   \
        return access(at, bits / 8, false), __atomic_load_n(at, order); \
    }                                                                   \
    UPDATE(bits, store, value)                                          \
    UPDATE(bits, exchange, value)                                       \
    UPDATE(bits, fetch_add, old + value)                                \
    UPDATE(bits, fetch_sub, old - value)                                \
    UPDATE(bits, fetch_and, old& value)                                 \
    UPDATE(bits, fetch_or, old | value)                                 \
    UPDATE(bits, fetch_xor, old ^ value)                                \
    UPDATE(bits, fetch_nand, ~(old & value))                            \
    COMPARE(bits, compare_exchange_strong)                              \
    COMPARE(bits, compare_exchange_weak)

extern "C" {
// clang-format off
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)
void __asan_loadN_noabort(void* at, Size size) { access(at, size, false); }
// clang-format on
void __asan_storeN_noabort(void* at, Size size) { access(at, size, true); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init() {}
void __asan_after_dynamic_init() {}
void __tsan_read_range(void* at, Size size) { access(at, size, false); }
void __tsan_write_range(void* at, Size size) { access(at, size, true); }
void __tsan_vptr_update(void* at) { access(at, sizeof at, true); }
void __tsan_atomic_thread_fence() { __atomic_thread_fence(order); }
void __tsan_atomic_signal_fence() {}
void __tsan_init() {}
}

}  // namespace cuferry::cpu
