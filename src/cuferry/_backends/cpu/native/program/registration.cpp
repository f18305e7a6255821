#include "registration.h"

#include <link.h>

#include <list>

#include "fat_binary.h"

namespace cuferry::cpu {
namespace {

// One object's device code, or that of all the relocatable objects in one device link.
struct Module {
    const FatBinaryWrapper* wrapper;
    std::vector<std::pair<void**, const char*>> managed;  // the host's pointer to each
    std::unique_ptr<Image> image;
    Size units = 0;
    bool closed = false;

    Image& load() {
        if (image) return *image;
        std::vector<std::string> texts = wrapper->units();
        units = texts.size();
        return *(image = std::make_unique<Image>(std::move(texts)));
    }

    // In relocatable code nvcc makes even the names of static things unique, so any unit will do.
    const Kernel* kernel(const char* name) {
        Image& loaded = load();
        for (Size unit = 0; unit < units; unit++) {
            if (const Kernel* found = loaded.kernel(unit, name)) return found;
        }
        require_ptx();
        return nullptr;
    }

    Range variable(const char* name) {
        Image& loaded = load();
        for (Size unit = 0; unit < units; unit++) {
            if (Range found = loaded.variable(unit, name); found.start) return found;
        }
        require_ptx();
        return {};
    }

    void require_ptx() const {
        if (!units) throw BadPtx("it was not compiled by cuferry-nvcc");
    }
};

struct Registered {
    Module* module;
    const char* name;
    Size size;
};

struct Registry {
    std::mutex mutex;
    std::list<Module> modules;
    // Several modules may have one template's instance. The first of them is used.
    std::multimap<Address, Registered> kernels, variables;
};

template <class Use>
auto with_registry(Use use) {
    std::string problem;
    try {
        std::lock_guard<std::mutex> lock(lasting<Registry>().mutex);
        return use(lasting<Registry>());
    } catch (const BadPtx& error) {
        problem = error.what();
    } catch (const std::bad_alloc&) {
        problem = "there is no memory for its variables";
    }
    fail(mistake("unsupported").text("detail", "device code cannot be loaded: " + problem));
}

const Registered* first_at(const std::multimap<Address, Registered>& all, const void* address) {
    auto [first, end] = all.equal_range(address_of(address));
    return first == end ? nullptr : &first->second;
}

bool is_in_executable(const void* address) {
    return dl_iterate_phdr(
               [](dl_phdr_info* file, size_t, void* wanted) {
                   for (int i = 0; i < file->dlpi_phnum; i++) {
                       const auto& part = file->dlpi_phdr[i];
                       Range range{file->dlpi_addr + part.p_vaddr, part.p_memsz};
                       if (range.holds(address_of(wanted))) return 1;
                   }
                   return -1;  // the executable comes first
               },
               const_cast<void*>(address)) == 1;
}

}  // namespace

const Kernel* find_kernel(const void* host_stub) {
    return with_registry([&](Registry& all) {
        const Registered* found = first_at(all.kernels, host_stub);
        return found ? found->module->kernel(found->name) : nullptr;
    });
}

Range find_symbol(const void* host_variable) {
    Address address = address_of(host_variable);
    if (LockedMemory memory; Allocation* allocation = memory->find(address)) {
        if (allocation->space == Space::managed_symbol && allocation->bytes.start == address) {
            return allocation->bytes;
        }
    }
    return with_registry([&](Registry& all) {
        const Registered* found = first_at(all.variables, host_variable);
        return found ? found->module->variable(found->name) : Range{};
    });
}

Record HostShadow::describe() const {
    Range device = find_symbol(reinterpret_cast<void*>(bytes.start));
    LockedMemory memory;
    Allocation* allocation = memory->find(device.start);
    Record record;
    record.text("space", "symbol").text("name", allocation ? allocation->name : name);
    return record.number("start", bytes.start).number("size", bytes.size);
}

std::optional<HostShadow> symbol_behind(Address address) {
    return with_registry([&](Registry& all) -> std::optional<HostShadow> {
        auto after = all.variables.upper_bound(address);
        if (after == all.variables.begin()) return {};
        auto& [start, variable] = *std::prev(after);
        if (!Range{start, variable.size}.holds(address)) return {};
        return HostShadow{{start, variable.size}, variable.name};
    });
}

Range gap_between_symbols(Address address) {
    return with_registry([&](Registry& all) {
        auto after = all.variables.upper_bound(address), before = after;
        Address start =
            after == all.variables.begin() ? 0 : (--before)->first + before->second.size;
        return Range{start, (after == all.variables.end() ? ~Address(0) : after->first) - start};
    });
}

void reset_variables() {
    with_registry([](Registry& all) {
        for (Module& module : all.modules) {
            if (module.image) module.image->reset();
        }
    });
}

// The code that nvcc generates calls these: see NVIDIA's crt/host_runtime.h.
extern "C" {

Module* __cudaRegisterFatBinary(const FatBinaryWrapper* wrapper) {
    return with_registry([&](Registry& all) {
        // These were kept in case it was the process that ended, with work still to be reported.
        all.modules.remove_if([](const Module& each) { return each.closed; });
        return &all.modules.emplace_back(Module{wrapper});
    });
}

void __cudaRegisterFatBinaryEnd(Module*) {}

void __cudaUnregisterFatBinary(Module* module) {
    // Destructors that run later may still use the executable's.
    if (is_in_executable(module->wrapper)) return;
    with_registry([&](Registry& all) {
        for (auto* table : {&all.kernels, &all.variables}) {
            for (auto each = table->begin(); each != table->end();) {
                each = each->second.module == module ? table->erase(each) : std::next(each);
            }
        }
        module->closed = true;
    });
    Memory::generation++;
}

void __cudaRegisterFunction(Module* module, const void* host_stub, char*, const char* name) {
    with_registry([&](Registry& all) {
        all.kernels.insert({address_of(host_stub), {module, name, 0}});
    });
}

void __cudaRegisterVar(Module* module, void* shadow, char*, const char* name, int external,
                       Size size) {
    if (external) return;  // the object that defines it knows its size
    with_registry([&](Registry& all) {
        all.variables.insert({address_of(shadow), {module, name, size}});
    });
    Memory::generation++;
}

void __cudaRegisterManagedVar(Module* module, void** pointer, char*, const char* name) {
    with_registry([&](Registry&) { module->managed.push_back({pointer, name}); });
}

// Called before an object's first use of a __managed__ variable.
char __cudaInitModule(Module* module) {
    if (!module) return false;
    with_registry([&](Registry&) {
        for (auto [pointer, name] : module->managed) {
            *pointer = reinterpret_cast<void*>(module->variable(name).start);
        }
    });
    return true;
}
}

}  // namespace cuferry::cpu
