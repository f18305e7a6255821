// Defines CUDA's functions as jumps into our runtime library, which it loads at the start.
//
// Each object that cuferry-nvcc compiles has a copy, so the program runs on the CPU whoever links
// it, even against NVIDIA's libraries. The linker keeps the first copy of everything.
//
// `installation.h` defines RUNTIME, REPORT_COMMAND and FUNCTIONS, which has a line for each
// function: `supplied NAME` or `missing NAME`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "installation.h"

#if defined(__x86_64__)
#define JUMP_THROUGH(slot) "jmp *" slot "(%rip)\n"
#define PASS_ADDRESS(label) "lea " label "(%rip), %rdi\n"
#elif defined(__aarch64__)
#define JUMP_THROUGH(slot) "adrp x16, " slot "\n ldr x16, [x16, :lo12:" slot "]\n br x16\n"
#define PASS_ADDRESS(label) "adr x0, " label "\n"
#endif
#define CODE ".section .text.cuferry, \"axG\", %progbits, cuferry_slots, comdat\n"
#define DATA ".section .data.cuferry, \"awG\", %progbits, cuferry_slots, comdat\n"

// A library's own calls must not go to the executable's jumps, which are set up later.
// clang-format off
__asm__(
    ".macro begin name\n"
    CODE ".balign 4\n .weak \\name\n .protected \\name\n .type \\name, %function\n \\name:\n"
    ".endm\n"
    ".macro supplied name\n"
    "begin \\name\n" JUMP_THROUGH(".Lslot_\\name") "1: .asciz \"\\name\"\n"
    DATA ".Lslot_\\name: .quad 0, 1b\n"
    ".endm\n"
    ".macro missing name\n"
    "begin \\name\n" PASS_ADDRESS("1f") JUMP_THROUGH(".Lslot_cuferry_missing")
    "1: .asciz \"\\name\"\n"
    ".endm\n"
    DATA ".balign 8\n .weak cuferry_slots\n .hidden cuferry_slots\n cuferry_slots:\n"
    FUNCTIONS
    DATA ".quad 0, 0\n"
    ".text\n");
// clang-format on

extern struct Slot {
    void* function;
    const char* name;
} cuferry_slots[] __attribute__((visibility("hidden")));

int cuferry_is_loaded __attribute__((weak, visibility("hidden")));
void cuferry_start(const char* const* report_command);
void cuferry_allocated(void* pointer, size_t size);
void cuferry_freeing(void* pointer);

// It comes before all that the program and the instrumentation run at the start.
__attribute__((constructor(1))) static void load(void) {
    if (cuferry_is_loaded) return;
    void* runtime = dlopen(RUNTIME, RTLD_NOW | RTLD_NODELETE);
    for (struct Slot* slot = cuferry_slots; slot->name; slot++) {
        if (runtime && (slot->function = dlsym(runtime, slot->name))) continue;
        fprintf(stderr,
                "cuferry: this program needs the installation of cuferry that built it (%s). "
                "Build it again.\n",
                dlerror());
        _exit(127);
    }
    static const char* const command[] = {REPORT_COMMAND, 0};
    cuferry_start(command);
    cuferry_is_loaded = 1;
}

// These serve the whole process, so that the runtime knows the size of each block.

#define NEXT(name)                                \
    ({                                            \
        static __typeof__(name)* next;            \
        next ?: (next = dlsym(RTLD_NEXT, #name)); \
    })

static void* allocated(void* pointer, size_t size) {
    if (cuferry_is_loaded) cuferry_allocated(pointer, size);
    return pointer;
}

__attribute__((weak)) void* malloc(size_t size) { return allocated(NEXT(malloc)(size), size); }

__attribute__((weak)) void* calloc(size_t count, size_t size) {
    // An older dlsym calls this, and copes with a refusal.
    static void* (*volatile next)(size_t, size_t);
    static volatile int looking;
    if (!next && !looking++) next = dlsym(RTLD_NEXT, "calloc");
    return next ? allocated(next(count, size), count * size) : 0;
}

__attribute__((weak)) void* realloc(void* pointer, size_t size) {
    if (cuferry_is_loaded) cuferry_freeing(pointer);
    return allocated(NEXT(realloc)(pointer, size), size);
}

__attribute__((weak)) void free(void* pointer) {
    if (cuferry_is_loaded) cuferry_freeing(pointer);
    NEXT(free)(pointer);
}
