// The functions that compiled code calls: ours, the instrumentation's, and those of the C library
// that mean something else in a kernel. The linker sends a call of `f` to `__wrap_f`.
//
// These are definitions, so one source file of a library includes this.
#pragma once

#include <assert.h>

#include <chrono>
#include <cstdarg>

#include "access.h"

namespace cuferry::cpu {

// The runtime's user defines these. Each may take over from the C library for host code.
void* host_allocate(Size size, const void* caller);
bool host_free(void* pointer, const char* call);

inline Worker& this_worker() {
    if (running) return *running;
    std::fputs("cuferry: a function that only kernels may call was called on the host\n", stderr);
    std::abort();
}

inline void* heap_allocate(Worker& worker, Size size) {
    worker.need_stack();
    LockedMemory memory;
    if (size > memory->heap_limit - std::min(memory->heap_used, memory->heap_limit)) return nullptr;
    Allocation* allocation = memory->allocate(size, Space::heap);
    if (!allocation) return nullptr;
    memory->heap_used += size;
    return reinterpret_cast<void*>(allocation->bytes.start);
}

inline void heap_free(Worker& worker, void* pointer) {
    if (!pointer) return;
    worker.need_stack();
    Address address = address_of(pointer);
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        if (allocation->space == Space::heap && allocation->bytes.start == address &&
            !allocation->freed) {
            memory->heap_used -= allocation->bytes.size;
            memory->release(*allocation);
            for (CheckedRange& checked : worker.range_cache) {
                if (checked.range.start == address) checked = {};
            }
            return;
        }
    }
    worker.fail_at("bad-free", "frees", address, 0);
}

inline void print(Worker& worker, const char* format, va_list values) {
    worker.need_stack();
    va_list again;
    va_copy(again, values);
    std::string text(std::max(0, std::vsnprintf(nullptr, 0, format, values)), '\0');
    std::vsnprintf(text.data(), text.size() + 1, format, again);
    va_end(again);
    std::lock_guard<std::mutex> lock(worker.launch->mutex);
    worker.launch->output[worker.block_number()] += text;
}

inline Size check_string(const char* text, const void* caller) {
    Size length = 0;
    while (check_access(address_of(text + length), 1, false, caller), text[length]) length++;
    return length;
}

// Checks the strings among the arguments of a printf, and returns how many arguments there are.
inline int check_arguments(const char* format, va_list given, const void* caller) {
    bool checking = !running || running->launch->kernel->checked;
    va_list values;
    va_copy(values, given);
    int count = 0;
    while ((format = std::strchr(format, '%'))) {
        std::string_view options(format + 1, std::strspn(format + 1, "0123456789.*#+-' hlLjzt"));
        char conversion = format[1 + options.size()];
        if (!conversion || conversion == '$') break;
        format += options.size() + 2;
        if (conversion == '%' || conversion == 'm') continue;
        for (char option : options) {
            if (option == '*') va_arg(values, int), count++;
        }
        count++;
        auto has = [&](char option) { return options.find(option) != options.npos; };
        if (std::strchr("aAeEfFgG", conversion)) {
            has('L') ? void(va_arg(values, long double)) : void(va_arg(values, double));
        } else if (auto* text = va_arg(values, const char*);
                   conversion == 's' && text && checking) {
            if (!has('.') && !has('l')) check_string(text, caller);
        }
    }
    va_end(values);
    return count;
}

// What the compiler passes when an access is misaligned or outside an object of known size.
struct TypeMismatch {
    const char* file;
    unsigned line, column;
    const void* type;
    unsigned char log_alignment, use;
};

}  // namespace cuferry::cpu

#define CUFERRY_CALLER __builtin_return_address(0)

namespace cuferry::cpu {
extern "C" {

bool cuferry_in_kernel() { return running; }

Votes cuferry_barrier(bool vote, unsigned line) { return this_worker().barrier(vote, line); }

Word cuferry_exchange(unsigned mask, Word value, Combine combine, unsigned argument) {
    return this_worker().exchange(mask, value, combine, argument);
}

unsigned cuferry_yield(unsigned site) { return running ? running->poll(site) : 1; }

void cuferry_spin() {
    if (running && ++running->spins % 256 == 0) running->poll(preempted);
}

void cuferry_publish() {
    if (running && !running->launch->published) running->launch->published = true;
}

void* cuferry_dynamic_shared() { return Worker::of_this_thread().dynamic_shared.data(); }

void cuferry_static_shared(void* start, Size size, Size margin, const char* name) {
    Range reserved{address_of(start) - margin, size + 2 * margin};
    auto& known = Worker::of_this_thread().static_shared;
    // Any that lay here belonged to a library that has been unloaded.
    known.erase(known.lower_bound(reserved.start), known.lower_bound(reserved.end()));
    known[reserved.start] = {{address_of(start), size}, reserved, name};
    known[reserved.start].seal() = reserved.start;
}

void cuferry_trap() { this_worker().fail("trap", "%s", "__trap() was called"); }

[[noreturn]] void cuferry_index_fault(unsigned long index, unsigned long size) {
    this_worker().fail("out-of-bounds", "index %ld is outside a container of size %lu", index,
                       size);
}

Word cuferry_nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

#define CUFERRY_ACCESSES(size)                                  \
    void __wrap___asan_load##size##_noabort(Address address) {  \
        check_access(address, size, false, CUFERRY_CALLER);     \
    }                                                           \
    void __wrap___asan_store##size##_noabort(Address address) { \
        check_access(address, size, true, CUFERRY_CALLER);      \
    }
CUFERRY_ACCESSES(1)
CUFERRY_ACCESSES(2)
CUFERRY_ACCESSES(4)
CUFERRY_ACCESSES(8)
CUFERRY_ACCESSES(16)
#undef CUFERRY_ACCESSES

void __wrap___asan_loadN_noabort(Address address, Size size) {
    if (size) check_access(address, size, false, CUFERRY_CALLER);
}

void __wrap___asan_storeN_noabort(Address address, Size size) {
    if (size) check_access(address, size, true, CUFERRY_CALLER);
}

void __wrap___asan_handle_no_return() {}
void __wrap___asan_before_dynamic_init(const char*) {}
void __wrap___asan_after_dynamic_init() {}

void __wrap___ubsan_handle_type_mismatch_v1(const TypeMismatch* what, Address address) {
    constexpr unsigned char store = 1;  // and 0 is a load; other uses touch no memory
    if (what->use > store) return;
    if (!running) return check_host_access(address, 1, what->use, address_of(CUFERRY_CALLER));
    const char* action = what->use == store ? "writes" : "reads";
    Size alignment = Size(1) << what->log_alignment;
    if (address % alignment == 0) {
        if (!running->stack.range().holds(address) &&
            !find_range(*running, address).range.holds(address)) {
            running->fail_at("out-of-bounds", action, address, 0);
        }
        running->fail("out-of-bounds", "it %s outside the array that it indexes", action);
    }
    // A GPU moves at most 16 bytes at once. Where variables lie is its own compiler's choice.
    alignment = std::min<Size>(alignment, 16);
    if (address % alignment && describe_device_memory(*running, address)) {
        running->fail_at("misaligned", action, address, alignment);
    }
}

void* __wrap_memmove(void* target, const void* source, Size size) {
    if (size) {
        check_access(address_of(source), size, false, CUFERRY_CALLER);
        check_access(address_of(target), size, true, static_cast<char*>(CUFERRY_CALLER) + 4);
    }
    return std::memmove(target, source, size);
}

[[gnu::alias("__wrap_memmove")]] void* __wrap_memcpy(void*, const void*, Size);

void* __wrap_memset(void* target, int value, Size size) {
    if (size) check_access(address_of(target), size, true, CUFERRY_CALLER);
    return std::memset(target, value, size);
}

int __wrap_printf(const char* format, ...) {
    va_list values;
    va_start(values, format);
    // A kernel's printf returns the number of its arguments, not of characters.
    int result = check_arguments(format, values, CUFERRY_CALLER);
    running ? print(*running, format, values) : void(result = std::vprintf(format, values));
    va_end(values);
    if (running) running->pause(stepping);  // a warp prints one statement at a time
    return result;
}

[[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

void __wrap___assert_fail(const char* test, const char* file, unsigned line, const char* function) {
    if (running) running->fail("assertion", "assert(%s) failed", test);
    __assert_fail(test, file, line, function);
}

// malloc and free, then operator new and operator delete in their array, sized and aligned forms.
#define CUFERRY_ALLOCATOR(name, parameters, ...)                   \
    void* __wrap_##name parameters {                               \
        if (running) return heap_allocate(*running, size);         \
        return host_allocate(size, CUFERRY_CALLER) ?: __VA_ARGS__; \
    }
#define CUFERRY_DEALLOCATOR(name, parameters, spelling, ...) \
    void __wrap_##name parameters {                          \
        if (running) return heap_free(*running, pointer);    \
        if (!host_free(pointer, spelling)) __VA_ARGS__;      \
    }
using Alignment = std::align_val_t;
CUFERRY_ALLOCATOR(malloc, (Size size), std::malloc(size))
CUFERRY_ALLOCATOR(_Znwm, (Size size), ::operator new(size))
CUFERRY_ALLOCATOR(_Znam, (Size size), ::operator new[](size))
CUFERRY_ALLOCATOR(_ZnwmSt11align_val_t, (Size size, Alignment to), ::operator new(size, to))
CUFERRY_ALLOCATOR(_ZnamSt11align_val_t, (Size size, Alignment to), ::operator new[](size, to))
CUFERRY_DEALLOCATOR(_ZdaPvSt11align_val_t, (void* pointer, Alignment to), "delete[]",
                    ::operator delete[](pointer, to))
CUFERRY_DEALLOCATOR(_ZdaPvmSt11align_val_t, (void* pointer, Size, Alignment to), "delete[]",
                    ::operator delete[](pointer, to))
CUFERRY_DEALLOCATOR(free, (void* pointer), "free", std::free(pointer))
CUFERRY_DEALLOCATOR(_ZdlPv, (void* pointer), "delete", ::operator delete(pointer))
CUFERRY_DEALLOCATOR(_ZdlPvm, (void* pointer, Size size), "delete", ::operator delete(pointer, size))
CUFERRY_DEALLOCATOR(_ZdaPv, (void* pointer), "delete[]", ::operator delete[](pointer))
CUFERRY_DEALLOCATOR(_ZdaPvm, (void* pointer, Size size), "delete[]",
                    ::operator delete[](pointer, size))
CUFERRY_DEALLOCATOR(_ZdlPvSt11align_val_t, (void* pointer, Alignment to), "delete",
                    ::operator delete(pointer, to))
CUFERRY_DEALLOCATOR(_ZdlPvmSt11align_val_t, (void* pointer, Size, Alignment to), "delete",
                    ::operator delete(pointer, to))
}
}  // namespace cuferry::cpu
