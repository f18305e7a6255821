// What host code needs: the templates that <cuda_runtime.h> gives only to a CUDA compiler, and the
// calls by which `cuferry check` learns which side has a variable or an object.
#pragma once

#ifdef __cpp_impl_three_way_comparison
#include <compare>
#endif

namespace cuferry::cpu {

#pragma GCC visibility push(default)
// Returns where the variable lives from now on, which is elsewhere only if it is `movable`.
void* enter_symbol(const void* start, Size size, const char* name, bool managed, bool movable);
bool admit_unknown_symbols();
bool enter_host_constant(const void* start, Size size);
void note_construction();
void check_named_on_host(const void* variable);
cudaError_t copy_sized(void* target, Size target_size, const void* source, Size source_size,
                       Size count, cudaMemcpyKind kind);
// The next call of a kernel's function only stores its limit.
void ask_max_threads(unsigned* answer);
#pragma GCC visibility pop

template <class T>
const void* address(T& variable) {
    return (const void*)__builtin_addressof(variable);
}

// A device variable's name becomes a reference, since direct use of a global goes unchecked.
template <class T>
T& symbol(T& variable, const char* name, bool managed, bool movable) {
    return *(T*)enter_symbol(address(variable), sizeof(T), name, managed, movable);
}

// A string literal as a variable of the host's. Each place gives a type of its own.
template <class Place, Size length>
const char (&host_copy(Place, const char (&literal)[length]))[length] {
    static char text[length];
    __builtin_memcpy(text, literal, length);
    return text;
}

// A member of each class that has virtual functions.
template <class Tag>
struct ConstructionHook {
    constexpr ConstructionHook() noexcept {
        if (!__builtin_is_constant_evaluated()) note_construction();
    }
    constexpr ConstructionHook(const ConstructionHook&) noexcept : ConstructionHook() {}
    constexpr ConstructionHook& operator=(const ConstructionHook&) = default;
    constexpr bool operator==(const ConstructionHook&) const { return true; }
#ifdef __cpp_impl_three_way_comparison
    constexpr auto operator<=>(const ConstructionHook&) const = default;
#endif
};

template <class T>
struct Referent {
    using Type = T;
};
template <class T>
struct Referent<T&> : Referent<T> {};
template <class T>
using Unreferenced = typename Referent<T>::Type;

template <class T>
[[gnu::noipa]] T& declared_symbol(T& variable) {
    return variable;
}

template <class T>
T&& named_on_host(T&& variable) {
    check_named_on_host(address(variable));
    return static_cast<T&&>(variable);
}

// Only the compiler knows the size of an array on the stack.
[[gnu::always_inline]] inline cudaError_t copy(void* target, const void* source, Size count,
                                               cudaMemcpyKind kind) {
    return copy_sized(target, __builtin_object_size(target, 0), source,
                      __builtin_object_size(source, 0), count, kind);
}

template <Size... index, class... Parameters>
void call_with(void (*kernel)(Parameters...), void** arguments) {
    kernel(Unpacked<Parameters>(static_cast<char*>(arguments[index])).get()...);
}

template <class... Parameters>
cudaError_t launch_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                          Size shared_bytes = 0, cudaStream_t stream = nullptr) {
    configure(grid, block, shared_bytes, stream);
    call_with<__integer_pack(sizeof...(Parameters))...>(kernel, arguments);
    return cudaPeekAtLastError();
}

constexpr bool on_device() { return !__builtin_is_constant_evaluated() && cuferry_in_kernel(); }

}  // namespace cuferry::cpu

template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* source, size_t count, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return cudaMemcpyToSymbol(cuferry::cpu::address(symbol), source, count, offset, kind);
}

template <class T>
cudaError_t cudaMemcpyFromSymbol(void* target, const T& symbol, size_t count, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return cudaMemcpyFromSymbol(target, cuferry::cpu::address(symbol), count, offset, kind);
}

template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* source, size_t count,
                                    size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t stream = nullptr) {
    return cudaMemcpyToSymbolAsync(cuferry::cpu::address(symbol), source, count, offset, kind,
                                   stream);
}

template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void* target, const T& symbol, size_t count,
                                      size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                      cudaStream_t stream = nullptr) {
    return cudaMemcpyFromSymbolAsync(target, cuferry::cpu::address(symbol), count, offset, kind,
                                     stream);
}

template <class T>
cudaError_t cudaGetSymbolAddress(void** target, const T& symbol) {
    return cudaGetSymbolAddress(target, cuferry::cpu::address(symbol));
}

template <class T>
cudaError_t cudaGetSymbolSize(size_t* target, const T& symbol) {
    return cudaGetSymbolSize(target, cuferry::cpu::address(symbol));
}

template <class T>
cudaError_t cudaFuncSetCacheConfig(T* kernel, cudaFuncCache preference) {
    return cudaFuncSetCacheConfig((const void*)kernel, preference);
}

template <class T>
cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute which, int value) {
    return cudaFuncSetAttribute((const void*)kernel, which, value);
}

template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* target, void (*kernel)(Parameters...)) {
    using namespace cuferry::cpu;
    cudaError_t error = cudaFuncGetAttributes(target, (const void*)kernel);
    if constexpr ((__is_trivially_copyable(Parameters) && ...)) {
        static const char zeros[(sizeof(Parameters) + ... + 1)] = {};
        if (error) return error;
        ask_max_threads(reinterpret_cast<unsigned*>(&target->maxThreadsPerBlock));
        kernel(Unpacked<Parameters>(zeros).get()...);
    }
    return error;
}
