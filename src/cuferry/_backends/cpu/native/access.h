// Decides whether a kernel may use an address, and says what is wrong if it may not.
#pragma once

#include <link.h>
#include <unistd.h>

#include <optional>

#include "worker.h"

namespace cuferry::cpu {

// The two users of the runtime, Python and `cuferry check`, each define these.

// Called for each access by instrumented code outside a kernel.
void check_host_access(Address address, Size size, bool write, Address site);
// Asked of what lies in a program or library, and was not entered in Memory.
bool belongs_to_host(Worker& worker, Address address, bool writable);
// What is known of the host memory at `address`, if anything.
std::optional<Record> describe_host_memory(Address address);

constexpr Address null_page = 64 << 10;

struct Segment {
    enum { none, constant, variable, thread_storage } kind = none;
    Range range;
};

// The part of a loaded program or library that holds `address`.
inline Segment find_segment(Address address) {
    struct Search {
        Address address;
        Segment found;
    } search{address, {}};
    dl_iterate_phdr(
        [](dl_phdr_info* image, size_t, void* data) {
            auto& [address, found] = *static_cast<Search*>(data);
            for (int i = 0; i < image->dlpi_phnum; i++) {
                const auto& header = image->dlpi_phdr[i];
                Range range{image->dlpi_addr + header.p_vaddr, header.p_memsz};
                if (header.p_type == PT_TLS && image->dlpi_tls_data) {
                    range.start = address_of(image->dlpi_tls_data);
                    if (range.holds(address)) found = {Segment::thread_storage, range};
                } else if (header.p_type == PT_GNU_RELRO && range.holds(address)) {
                    found = {Segment::constant, range};
                } else if (header.p_type == PT_LOAD && range.holds(address) && !found.kind) {
                    found = {header.p_flags & PF_W ? Segment::variable : Segment::constant, range};
                }
            }
            return int(found.kind != Segment::none);
        },
        &search);
    return search.found;
}

inline bool is_mapped(Address address) {
    Address page = sysconf(_SC_PAGESIZE);
    unsigned char resident;
    return mincore(reinterpret_cast<void*>(address / page * page), 1, &resident) == 0;
}

inline const SharedVariable* find_shared(const Worker& worker, Address address) {
    if (!worker.thread_storage.holds(address)) return nullptr;
    auto after = worker.static_shared.upper_bound(address);
    if (after == worker.static_shared.begin()) return nullptr;
    const SharedVariable& before = std::prev(after)->second;
    bool near =
        before.reserved.holds(address) && worker.thread_storage.holds(before.reserved.start);
    return near && before.seal() == before.reserved.start ? &before : nullptr;
}

inline Range dynamic_shared_range(const Worker& worker) {
    return {worker.dynamic_shared.range.start, worker.launch->shared_bytes};
}

// The usable range nearest to `address`. It need not hold the address.
inline CheckedRange find_range(Worker& worker, Address address) {
    if (worker.dynamic_shared.range.holds(address)) return {dynamic_shared_range(worker), nullptr};
    Range arguments{address_of(worker.launch->arguments), worker.launch->kernel->arguments_size};
    if (arguments.holds(address)) return {arguments, nullptr};
    if (worker.thread_storage.holds(address)) {
        const SharedVariable* shared = find_shared(worker, address);
        return {shared ? shared->bytes : worker.thread_storage, nullptr};
    }
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        if (allocation->freed) return {};
        return {allocation->usable_near(address), allocation->stamps.get()};
    }
    Segment segment = find_segment(address);
    if (segment.kind == Segment::thread_storage) {
        worker.thread_storage = segment.range;
        return find_range(worker, address);
    }
    if (belongs_to_host(worker, address, segment.kind == Segment::variable)) return {};
    return {segment.range, nullptr};
}

// NVIDIA's compiler drops a __shared__ variable that is never read, so only a read shows that one
// takes room.
inline void count_shared(Worker& worker, Address address) {
    const SharedVariable* shared = find_shared(worker, address);
    if (!shared || std::exchange(shared->was_read, true)) return;
    worker.static_shared_read += shared->bytes.size;
    if (worker.static_shared_read <= worker.launch->static_shared_room) return;
    worker.launch->static_shared_needed = worker.static_shared_read;
    worker.fail("bad-launch", "%s", "there is too much shared memory");
}

[[gnu::noinline]] inline void renew_range(Worker& worker, CheckedRange& checked, Address address,
                                          Size size, bool write) {
    worker.need_stack();
    CheckedRange found = find_range(worker, address);
    if (!found.range.holds(address, size)) {
        worker.fail_at(nullptr, write ? "writes" : "reads", address, size, checked.range.start);
    }
    if (!write) count_shared(worker, address);
    checked = found;
}

[[gnu::always_inline]] inline void check_access(Address address, Size size, bool write,
                                                const void* caller) {
    Worker* worker = running;
    Address site = address_of(caller);
    if (!worker) return check_host_access(address, size, write, site);
    if (--worker->slice_left == 0) {
        worker->slice_left = Worker::time_slice;
        worker->pause(preempted);
    }
    if (worker->stack.range().holds(address)) return;
    CheckedRange& checked = worker->range_cache[site / 4 % Worker::range_cache_size];
    if (!checked.range.holds(address, size)) renew_range(*worker, checked, address, size, write);
    if (write && checked.stamps) {
        std::fill_n(checked.stamps + (address - checked.range.start), size, worker->launch->stamp);
    }
}

struct Diagnosis {
    const char* kind;
    std::optional<Record> memory;
};

inline Record describe_range(const char* space, std::string_view name, Range range) {
    Record record;
    record.text("space", space).text("name", name);
    return record.number("start", range.start).number("size", range.size);
}

inline std::optional<Record> describe_device_memory(Worker& worker, Address address) {
    if (worker.dynamic_shared.range.distance(address) <= GuardedPages::guard) {
        return describe_range("dynamic shared", "", dynamic_shared_range(worker));
    }
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        return allocation->describe(address);
    }
    if (const SharedVariable* shared = find_shared(worker, address)) {
        return describe_range("shared", shared->name, shared->bytes);
    }
    return {};
}

// What is wrong with a kernel's use of `address`.
inline Diagnosis diagnose(Worker& worker, Address address, Address previous) {
    if (address < null_page) return {"null-pointer", {}};
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        return {allocation->freed ? "use-after-free" : "out-of-bounds",
                allocation->describe(address)};
    }
    if (auto memory = describe_device_memory(worker, address)) return {"out-of-bounds", memory};
    if (auto memory = describe_host_memory(address)) return {"host-pointer-on-device", memory};
    if (auto memory = describe_device_memory(worker, previous)) return {"out-of-bounds", memory};
    return {is_mapped(address) ? "host-pointer-on-device" : "out-of-bounds", {}};
}

inline Record describe_fault(Worker& worker) {
    const Fault& fault = worker.fault;
    const Kernel& kernel = *worker.launch->kernel;
    Diagnosis diagnosis{fault.kind, {}};
    if (!*fault.kind) {
        diagnosis = diagnose(worker, fault.address, fault.previous);
    } else if (fault.address) {
        diagnosis.memory = describe_device_memory(worker, fault.address);
        if (!diagnosis.memory) diagnosis.memory = describe_host_memory(fault.address);
    }
    Record record;
    record.text("kind", diagnosis.kind).text("action", fault.action).text("detail", fault.detail);
    record.number("address", fault.address).number("size", fault.size).trace("trace", fault.trace);
    record.text("kernel", kernel.name).text("file", kernel.file).number("line", kernel.line);
    record.text("remedy", fault.remedy).index("block", worker.block_index());
    if (fault.thread_known) record.index("thread", fault.thread);
    if (diagnosis.memory) record.record("memory", *diagnosis.memory);
    return record;
}

}  // namespace cuferry::cpu
