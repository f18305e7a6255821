// The library functions that use or free memory for the program. In each object that cuferry-nvcc
// compiles, a call of `f` goes to `__wrap_f` if that is defined here.
#include <cstdarg>

#include "allocation.h"
#include "host_heap.h"

namespace cuferry::cpu {
namespace {

[[gnu::always_inline]] inline void access(const void* start, Size size, bool write) {
    Address site = address_of(__builtin_return_address(0)) + 4 * write;
    if (size) check_host_access(address_of(start), size, write, site);
}

[[gnu::always_inline]] inline Size length_of(const char* text) {
    access(text, 1, false);
    Size length = std::strlen(text);
    access(text, length + 1, false);
    return length;
}

void check_strings(const char* format, va_list values) {
    while ((format = std::strchr(format, '%'))) {
        std::string_view options(format + 1, std::strspn(format + 1, "0123456789.*#+-' hlLjzt"));
        char conversion = format[1 + options.size()];
        if (!conversion || conversion == '$') break;
        format += options.size() + 2;
        if (conversion == '%' || conversion == 'm') continue;
        for (char option : options) {
            if (option == '*') va_arg(values, int);
        }
        auto has = [&](char option) { return options.find(option) != options.npos; };
        if (std::strchr("aAeEfFgG", conversion)) {
            has('L') ? void(va_arg(values, long double)) : void(va_arg(values, double));
        } else if (auto* text = va_arg(values, const char*); conversion == 's' && text) {
            if (!has('.') && !has('l')) length_of(text);
        }
    }
}

void* traced(void* pointer) { return HostHeap::trace(pointer), pointer; }

}  // namespace

#define DEALLOCATOR(name, parameters, spelling, ...) \
    void __wrap_##name parameters { check_host_free(pointer, spelling), __VA_ARGS__; }

extern "C" {
void* __wrap_memmove(void* target, const void* source, Size size) {
    access(source, size, false), access(target, size, true);
    return std::memmove(target, source, size);
}

[[gnu::alias("__wrap_memmove")]] void* __wrap_memcpy(void*, const void*, Size);

void* __wrap_memset(void* target, int value, Size size) {
    return access(target, size, true), std::memset(target, value, size);
}

int __wrap_memcmp(const void* a, const void* b, Size size) {
    return access(a, size, false), access(b, size, false), std::memcmp(a, b, size);
}

Size __wrap_strlen(const char* text) { return length_of(text); }

char* __wrap_strcpy(char* target, const char* source) {
    return access(target, length_of(source) + 1, true), std::strcpy(target, source);
}

Size __wrap_fread(void* target, Size size, Size count, FILE* file) {
    // A short file need not fill the buffer.
    check_host_use(target, std::min<Size>(size * count, 1), true, "fread");
    Size read = std::fread(target, size, count, file);
    return check_host_use(target, size * read, true, "fread"), read;
}

Size __wrap_fwrite(const void* source, Size size, Size count, FILE* file) {
    check_host_use(source, size * count, false, "fwrite");
    return std::fwrite(source, size, count, file);
}

int __wrap_printf(const char* format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    check_strings(format, again);
    int result = std::vprintf(format, values);
    va_end(again);
    va_end(values);
    return result;
}

using Alignment = std::align_val_t;
void* __wrap_malloc(Size size) { return traced(std::malloc(size)); }
void* __wrap_calloc(Size count, Size size) { return traced(std::calloc(count, size)); }
void* __wrap_realloc(void* pointer, Size size) {
    return check_host_free(pointer, "realloc"), traced(std::realloc(pointer, size));
}
void* __wrap__Znwm(Size size) { return traced(::operator new(size)); }
void* __wrap__Znam(Size size) { return traced(::operator new[](size)); }
DEALLOCATOR(free, (void* pointer), "free", std::free(pointer))
DEALLOCATOR(_ZdlPv, (void* pointer), "delete", ::operator delete(pointer))
DEALLOCATOR(_ZdlPvm, (void* pointer, Size size), "delete", ::operator delete(pointer, size))
DEALLOCATOR(_ZdaPv, (void* pointer), "delete[]", ::operator delete[](pointer))
DEALLOCATOR(_ZdaPvm, (void* pointer, Size size), "delete[]", ::operator delete[](pointer, size))
DEALLOCATOR(_ZdlPvSt11align_val_t, (void* pointer, Alignment to), "delete",
            ::operator delete(pointer, to))
DEALLOCATOR(_ZdlPvmSt11align_val_t, (void* pointer, Size size, Alignment to), "delete",
            ::operator delete(pointer, size, to))
DEALLOCATOR(_ZdaPvSt11align_val_t, (void* pointer, Alignment to), "delete[]",
            ::operator delete[](pointer, to))
DEALLOCATOR(_ZdaPvmSt11align_val_t, (void* pointer, Size size, Alignment to), "delete[]",
            ::operator delete[](pointer, size, to))
}

}  // namespace cuferry::cpu
