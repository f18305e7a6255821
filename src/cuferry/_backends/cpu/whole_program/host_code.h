// Comes before each CUDA source. Only the compiler knows the size of an array on the stack, so
// each cudaMemcpy tells the runtime what it can.
#pragma once
#pragma GCC system_header

#ifndef __CUDA_ARCH__
#define CUFERRY_QUOTED(name) #name
#define CUFERRY_SYMBOL(name) __asm__(CUFERRY_QUOTED(name))

extern "C" {
void cuferry_note_arrays(const void*, size_t, const void*, size_t);
cudaError_t cuferry_copy(void*, const void*, size_t, cudaMemcpyKind) CUFERRY_SYMBOL(cudaMemcpy);

extern __inline__ __attribute__((__always_inline__, __gnu_inline__)) cudaError_t cudaMemcpy(
    void* __target, const void* __source, size_t __count, cudaMemcpyKind __kind) {
    cuferry_note_arrays(__target, __builtin_object_size(__target, 0), __source,
                        __builtin_object_size(__source, 0));
    cudaError_t __result = cuferry_copy(__target, __source, __count, __kind);
    cuferry_note_arrays(0, 0, 0, 0);
    return __result;
}
}

#undef CUFERRY_QUOTED
#undef CUFERRY_SYMBOL
#endif
