#include "host_access.h"

#include <link.h>
#include <unistd.h>

#include <utility>

#include "host_heap.h"
#include "queue.h"
#include "registration.h"

namespace cuferry::cpu {
namespace {

// Whether it is a variable or a constant of the program, or of a library.
bool is_in_image(Address address) {
    return dl_iterate_phdr(
        [](dl_phdr_info* image, size_t, void* address) {
            for (int i = 0; i < image->dlpi_phnum; i++) {
                const auto& header = image->dlpi_phdr[i];
                Range range{image->dlpi_addr + header.p_vaddr, header.p_memsz};
                if (header.p_type == PT_TLS) range.start = address_of(image->dlpi_tls_data);
                bool is_memory =
                    header.p_type == PT_LOAD || (header.p_type == PT_TLS && range.start);
                if (is_memory && range.holds(address_of(address))) return 1;
            }
            return 0;
        },
        reinterpret_cast<void*>(address));
}

Range overlap(Range a, Range b) {
    Address start = std::max(a.start, b.start);
    return {start, std::min(a.end(), b.end()) - start};
}

// Where the same kind of access is allowed too, until `Memory::generation` changes.
struct Allowed {
    Range bytes;
    Written* written = nullptr;
    Address origin = 0;  // where `written` starts

    void note_write(Address address, Size size) const {
        if (written) written->mark(address - origin, size);
    }
};

void check_order(const Conflict& conflict, Range bytes, bool pageable, const char* call) {
    Work& other = *conflict.other;
    bool write = conflict.use == Use::write;
    // CUDA does not promise to have copied into pageable memory, but so far it always has.
    bool is_error = !write && !pageable;
    if (!is_error && ((write && pageable) || std::exchange(other.host_was_warned, true))) return;
    const char* kind = write ? "stream-race" : "missing-sync";
    Record record = bad_access(kind, call, action_of(write), bytes.start, bytes.size);
    record.trace("launch", other.origin);
    record.text("detail", write ? describe_other(conflict)
                                : ", which `" + other.name + "` may not have written yet");
    if (is_error) fail(record);
    Trace<40> trace;
    trace.capture();
    report({kind + key_of(other.origin) + key_of(trace), record});
}

[[gnu::noinline]] Allowed check(Address address, Size size, bool write, const char* call) {
    if (checking() == Checking::off) return {{0, ~Size(0)}};
    const char* kind = address < null_page ? "null-pointer" : nullptr;
    Allowed allowed;
    bool pageable = false;
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        Space space = allocation->space;
        allowed = {allocation->bytes, write ? allocation->written.get() : nullptr,
                   allocation->bytes.start};
        if (allocation->freed) {
            kind = "use-after-free";
        } else if (space == Space::device || space == Space::heap || space == Space::symbol) {
            kind = "device-pointer-on-host";
        } else if (!allowed.bytes.holds(address, size) && allocation->owned) {
            kind = "out-of-bounds";
        }
    } else if (!kind) {
        allowed.bytes = overlap(memory->gap_around(address), {null_page, ~null_page});
        pageable = true;
    }
    if (pageable && symbol_behind(address)) kind = "device-symbol-on-host";
    if (kind) fail(bad_access(kind, call, action_of(write), address, size));
    if (pageable) allowed.bytes = overlap(allowed.bytes, gap_between_symbols(address));

    std::vector<Conflict> conflicts;
    {
        LockedOrdering ordering;
        conflicts = ordering->conflicts_with_host({address, size}, write);
        allowed.bytes = overlap(allowed.bytes, ordering->stretch_around(address));
    }
    for (const Conflict& each : conflicts) check_order(each, {address, size}, pageable, call);
    return allowed;
}

}  // namespace

Range main_stack() {
    static const Range stack = [] {
        pthread_attr_t attributes;
        void* start = nullptr;
        Size size = 0;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &start, &size);
            pthread_attr_destroy(&attributes);
        }
        // A stack with no limit is said to reach down to whatever lies below it.
        Size plausible = std::min(size, Size(4) << 30);
        return Range{address_of(start) + size - plausible, plausible};
    }();
    return stack;
}

[[gnu::constructor]] static void find_main_stack() { main_stack(); }

bool is_mapped(Address address) {
    Address page = sysconf(_SC_PAGESIZE);
    unsigned char resident;
    return mincore(reinterpret_cast<void*>(address / page * page), 1, &resident) == 0;
}

std::optional<Record> describe_host_memory(Address address) {
    if (main_stack().holds(address)) return Record().text("space", "host stack");
    if (auto shadow = symbol_behind(address)) return shadow->describe();
    if (is_in_image(address)) return Record().text("space", "host variable");
    return HostHeap::describe(address);
}

Record bad_access(const char* kind, const char* call, const char* action, Address address,
                  Size size) {
    Record record = mistake(kind);
    record.text("call", call)
        .text("action", action)
        .number("address", address)
        .number("size", size);
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        return record.record("memory", allocation->describe(address));
    }
    auto memory = describe_host_memory(address);
    return memory ? record.record("memory", *memory) : record;
}

void check_host_use(const void* start, Size size, bool write, const char* call) {
    if (size) check(address_of(start), size, write, call).note_write(address_of(start), size);
}

void check_host_access(Address address, Size size, bool write, Address site) {
    struct Remembered {
        Allowed allowed;
        Word generation;
    };
    constexpr Size sites = 128;
    // In a library that dlopen loads, `thread_local` takes several times as long as this.
    static const pthread_key_t key = [](pthread_key_t made = 0) {
        return pthread_key_create(&made, std::free), made;
    }();
    auto* remembered = static_cast<Remembered*>(pthread_getspecific(key));
    if (!remembered) {
        remembered = static_cast<Remembered*>(std::calloc(2 * sites, sizeof(Remembered)));
        if (!remembered) return;
        pthread_setspecific(key, remembered);
    }
    auto& [allowed, generation] = remembered[site / 4 % sites * 2 + write];
    Word now = Memory::generation.load(std::memory_order_relaxed);
    if (generation != now || !allowed.bytes.holds(address, size)) {
        allowed = check(address, size, write, "");
        generation = now;
    }
    allowed.note_write(address, size);
}

}  // namespace cuferry::cpu
