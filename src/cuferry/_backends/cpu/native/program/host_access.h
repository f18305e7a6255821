// Decides whether the host may use an address.
#pragma once

#include "host_heap.h"
#include "host_objects.h"
#include "ordering.h"
#include "thrust.h"

namespace cuferry::cpu {

inline Range stack_of_this_thread() {
    pthread_attr_t attributes;
    void* start = nullptr;
    Size size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    // A stack with no limit is said to reach down to whatever lies below it.
    Size plausible = std::min(size, Size(4) << 30);
    return {address_of(start) + size - plausible, plausible};
}

inline Range main_stack;

std::optional<Record> describe_host_memory(Address address) {
    if (main_stack.holds(address)) return Record().text("space", "host stack");
    if (find_segment(address).kind) return Record().text("space", "host variable");
    return HostHeap::describe(address);
}

inline std::optional<Record> describe_memory(Address address) {
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        return allocation->describe(address);
    }
    return describe_host_memory(address);
}

// `call` is the function that acts for the program, if any.
inline Record bad_access(const char* kind, const char* call, const char* action, Address address,
                         Size size) {
    Record record = mistake(kind);
    record.text("call", call)
        .text("action", action)
        .number("address", address)
        .number("size", size);
    auto memory = describe_memory(address);
    return memory ? record.record("memory", *memory) : record;
}

inline const char* action_of(bool write) { return write ? "writes" : "reads"; }

inline CheckedRange host_range(Address address, Size size, bool write, const char* call) {
    const char* kind = address < null_page ? "null-pointer" : nullptr;
    CheckedRange checked{};
    bool on_device = false;
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        Space space = allocation->space;
        on_device = space == Space::device || space == Space::heap || space == Space::symbol;
        checked = {allocation->bytes, allocation->stamps.get()};
        if (allocation->freed) {
            kind = "use-after-free";
        } else if (on_device && !thrust_is_running()) {
            kind = space == Space::symbol ? "device-symbol-on-host" : "device-pointer-on-host";
        } else if (!checked.range.holds(address, size) && allocation->owned) {
            kind = "out-of-bounds";
        }
    } else if (!kind) {
        Range gap = memory->gap_around(address);
        Address start = std::max(gap.start, null_page);
        return {{start, gap.end() - start}, nullptr};
    }
    if (kind) fail(bad_access(kind, call, action_of(write), address, size));
    // Thrust's algorithms wait for the device.
    if (Ordering::oldest_pending != ~Stamp(0) && (on_device || thrust_is_running())) {
        LockedOrdering()->finish_all();
    }
    return checked;
}

[[gnu::noinline]] inline void check_finished(Stamp stamp, Address address, Size size,
                                             const char* call) {
    std::optional<Work> writer;
    if (LockedOrdering ordering; ordering->pending.count(stamp)) writer = ordering->pending[stamp];
    if (!writer || writer->published) return;
    if (thrust_is_running()) return LockedOrdering()->finish_all();
    fail(bad_access("missing-sync", call, "reads", address, size)
             .text("detail", format(", which `%s` may not have written yet", writer->name))
             .trace("launch", writer->origin));
}

inline void check_written(const CheckedRange& checked, Address address, Size size,
                          const char* call) {
    Stamp oldest = Ordering::oldest_pending.load(std::memory_order_relaxed), cleared = 0;
    if (!checked.stamps || oldest == ~Stamp(0)) return;
    const Stamp* stamps = checked.stamps + (address - checked.range.start);
    for (Size i = 0; i < std::min(size, checked.range.end() - address); i++) {
        if (stamps[i] >= oldest && stamps[i] != cleared) {
            check_finished(cleared = stamps[i], address, size, call);
        }
    }
}

// For a function that uses memory for the program.
inline void check_host_use(const void* start, Size size, bool write, const char* call) {
    if (size == 0) return;
    CheckedRange checked = host_range(address_of(start), size, write, call);
    if (!write) check_written(checked, address_of(start), size, call);
}

void check_host_access(Address address, Size size, bool write, Address site) {
    struct Remembered {
        CheckedRange checked;
        Word generation;
    };
    [[gnu::tls_model("initial-exec")]] static thread_local Remembered remembered[256];
    auto& [checked, generation] = remembered[site / 4 % std::size(remembered)];
    Word now = Memory::generation.load(std::memory_order_relaxed);
    if (generation != now || !checked.range.holds(address, size)) {
        checked = host_range(address, size, write, "");
        generation = now;
    }
    if (!write && checked.stamps) check_written(checked, address, size, "");
}

// A crash in host code that no check foresaw.
inline void on_host_fault(int number, siginfo_t* info, void*) {
    Address address = address_of(info->si_addr);
    if (info->si_code <= 0) return signal(number, SIG_DFL), void(raise(number));
    HostHeap::watching = false;
    if (number != SIGSEGV && number != SIGBUS) {
        fail(mistake("crash").text("detail", format("the host crashes: %s", strsignal(number))));
    }
    if (address < null_page && info->si_code != SI_KERNEL) {
        fail(mistake("null-pointer").text("action", "uses").number("address", address));
    }
    if (main_stack.distance(address) < 1 << 20) {
        fail(mistake("stack-overflow")
                 .text("detail", format("the host needs more than its %zu KiB of stack",
                                        (main_stack.size + (64 << 10)) >> 17 << 7))
                 .text("remedy", "Keep large arrays on the heap, and check that recursion ends."));
    }
    fail(mistake("crash").text("detail", "the host crashes on a pointer that leads nowhere"));
}

extern "C" {
size_t __wrap_fread(void* target, size_t size, size_t count, FILE* file) {
    // A short file need not fill the buffer.
    check_host_use(target, std::min<Size>(size * count, 1), true, "fread");
    return std::fread(target, size, count, file);
}

size_t __wrap_fwrite(const void* source, size_t size, size_t count, FILE* file) {
    check_host_use(source, size * count, false, "fwrite");
    return std::fwrite(source, size, count, file);
}

int __wrap_memcmp(const void* a, const void* b, size_t size) {
    for (const void* side : {a, b}) {
        if (size) check_access(address_of(side), size, false, CUFERRY_CALLER);
    }
    return std::memcmp(a, b, size);
}

size_t __wrap_strlen(const char* text) { return check_string(text, CUFERRY_CALLER); }

char* __wrap_strcpy(char* target, const char* source) {
    return static_cast<char*>(__wrap_memmove(target, source, __wrap_strlen(source) + 1));
}
}

}  // namespace cuferry::cpu
