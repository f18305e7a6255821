// Real cubins are read for their globals and their kernels' parameters. Kernels are only logged.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "state.h"

struct CUfunc_st {
    std::string name;
    std::map<int, size_t> parameter_sizes;  // by position
    int dynamic_shared_bytes = 48 << 10;
    bool loaded = true;
};

struct CUlib_st {
    struct Global {
        CUdeviceptr address;
        size_t size;
        bool managed;
    };
    std::map<std::string, CUfunc_st> kernels;
    std::map<std::string, Global> globals;
};

using namespace fake;

namespace {

constexpr int managed_symbol = 4;        // a bit of st_other
constexpr int cuda_object = STT_LOPROC;  // the type of some variables' symbols

template <class T>
T read(const char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

// A kernel's section .nv.info is a list of records: a format, a tag, and a value or a length.
std::map<int, size_t> parameter_sizes(const char* at, const char* end) {
    constexpr char with_payload = 4, parameter = 0x17, large_parameter = 0x45;
    std::map<int, size_t> sizes;
    for (; at < end; at += 4 + (at[0] == with_payload ? read<uint16_t>(at + 2) : 0)) {
        if (at[1] == parameter) sizes[read<uint16_t>(at + 8)] = read<uint32_t>(at + 12) >> 18;
        if (at[1] == large_parameter) sizes[read<uint16_t>(at + 8)] = read<uint16_t>(at + 12);
    }
    return sizes;
}

void add_globals(CUlib_st& library, const char* cubin, const Elf64_Shdr* sections,
                 const Elf64_Shdr& table) {
    auto symbols = reinterpret_cast<const Elf64_Sym*>(cubin + table.sh_offset);
    for (auto symbol = symbols; symbol < symbols + table.sh_size / sizeof *symbol; symbol++) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        if ((type != STT_OBJECT && type != cuda_object) || !symbol->st_size) continue;
        bool managed = symbol->st_other & managed_symbol;
        CUdeviceptr address = map_memory(symbol->st_size, managed ? Space::managed : Space::device);
        char* bytes = bytes_at(address, symbol->st_size);
        const Elf64_Shdr& home = sections[symbol->st_shndx];
        std::memset(bytes, 0, symbol->st_size);
        if (home.sh_type != SHT_NOBITS && home.sh_type != SHT_NULL) {
            std::memcpy(bytes, cubin + home.sh_offset + symbol->st_value, symbol->st_size);
        }
        const char* name = cubin + sections[table.sh_link].sh_offset + symbol->st_name;
        library.globals[name] = {address, symbol->st_size, managed};
    }
}

// Only a multiprocessor's threads run out.
int resident_blocks(int threads) { return 2048 / threads; }

CUresult launch(const CUDA_KERNEL_NODE_PARAMS& shape, CUstream handle, const char* name,
                bool cooperative) {
    KernelLaunch launch(shape, words(size_t(handle)));
    launch.cooperative = cooperative;
    Lock lock(mutex);
    PASS_ON(admit(name, launch.words, context));
    REQUIRE(find_stream(handle), INVALID_HANDLE);
    PASS_ON(launch.check());
    return enqueue(find_stream(handle), launch.work());
}

CUresult find_global(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name,
                     bool managed) {
    auto found = library->globals.find(name);
    REQUIRE(found != library->globals.end() && found->second.managed == managed, NOT_FOUND);
    if (address) *address = found->second.address;
    if (size) *size = found->second.size;
    return CUDA_SUCCESS;
}

}  // namespace

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
    ENTER(start);
    auto cubin = static_cast<const char*>(code);
    REQUIRE(std::memcmp(cubin, ELFMAG, SELFMAG) == 0, INVALID_IMAGE);
    auto header = read<Elf64_Ehdr>(cubin);
    auto sections = reinterpret_cast<const Elf64_Shdr*>(cubin + header.e_shoff);
    *library = new CUlib_st;
    for (auto section = sections; section < sections + header.e_shnum; section++) {
        std::string name = cubin + sections[header.e_shstrndx].sh_offset + section->sh_name;
        const char* start = cubin + section->sh_offset;
        if (section->sh_type == SHT_SYMTAB) add_globals(**library, cubin, sections, *section);
        if (std::string prefix = ".nv.info."; name.rfind(prefix, 0) == 0) {
            name.erase(0, prefix.size());
            (*library)->kernels[name] = {name, parameter_sizes(start, start + section->sh_size)};
        }
    }
    numbers["libraries"]++;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    ENTER(start);
    for (auto& [name, global] : library->globals) unmap_memory(global.address);
    for (auto& [name, kernel] : library->kernels)
        kernel.loaded = false;  // kept, to catch late uses
    library->globals.clear();
    numbers["libraries"]--;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library,
                            const char* name) {
    ENTER(context, name);
    return find_global(address, size, library, name, false);
}

CUresult cuLibraryGetManaged(CUdeviceptr* address, size_t* size, CUlibrary library,
                             const char* name) {
    ENTER(context, name);
    return find_global(address, size, library, name, true);
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
    ENTER(start, name);
    REQUIRE(library->kernels.count(name), NOT_FOUND);
    *kernel = reinterpret_cast<CUkernel>(&library->kernels[name]);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
    ENTER(context);
    *function = reinterpret_cast<CUfunction>(kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    ENTER(context, attribute);
    const std::map<CUfunction_attribute, long> known = {
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_FUNC_ATTRIBUTE_NUM_REGS, 32},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 16},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, numbers["static_shared"]},
        {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function->dynamic_shared_bytes},
    };
    REQUIRE(known.count(attribute), INVALID_VALUE);
    *value = known.at(attribute);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(context, attribute, value);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
    REQUIRE(value + numbers["static_shared"] <= 227 << 10, INVALID_VALUE);
    function->dynamic_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
    ENTER(context, threads, shared_bytes);
    *blocks = shared_bytes <= size_t(function->dynamic_shared_bytes) ? resident_blocks(threads) : 0;
    return CUDA_SUCCESS;
}

KernelLaunch::KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& s, std::string stream) : shape(s) {
    words = fake::words(s.func->name, s.gridDimX, s.gridDimY, s.gridDimZ, s.blockDimX, s.blockDimY,
                        s.blockDimZ, s.sharedMemBytes) +
            stream;
    for (auto [position, size] : s.func->parameter_sizes) {
        words += " 0x";
        for (size_t i = size; i-- > 0;) {
            char digits[3];
            std::snprintf(digits, 3, "%02x",
                          static_cast<unsigned char*>(s.kernelParams[position])[i]);
            words += digits;
        }
    }
}

CUresult KernelLaunch::check() const {
    long blocks = long(shape.gridDimX) * shape.gridDimY * shape.gridDimZ;
    long threads = long(shape.blockDimX) * shape.blockDimY * shape.blockDimZ;
    REQUIRE(shape.func->loaded, INVALID_HANDLE);
    REQUIRE(blocks && threads && threads <= 1024, INVALID_VALUE);
    REQUIRE(shape.sharedMemBytes <= unsigned(shape.func->dynamic_shared_bytes), INVALID_VALUE);
    REQUIRE(!cooperative || blocks <= resident_blocks(threads) * numbers["multiprocessors"],
            COOPERATIVE_LAUNCH_TOO_LARGE);
    return CUDA_SUCCESS;
}

std::function<void()> KernelLaunch::work() const {
    auto fault = CUresult(std::exchange(numbers["next_kernel_fault"], 0));
    return [function = shape.func, fault] {
        log("ran " + function->name);
        numbers["kernels_run"]++;
        if (!sticky) sticky = function->loaded ? fault : CUDA_ERROR_INVALID_PC;
    };
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared_bytes, CUstream handle,
                        void** parameters, void**) {
    return launch({function, gx, gy, gz, bx, by, bz, shared_bytes, parameters}, handle, __func__,
                  false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                                   unsigned bx, unsigned by, unsigned bz, unsigned shared_bytes,
                                   CUstream handle, void** parameters) {
    return launch({function, gx, gy, gz, bx, by, bz, shared_bytes, parameters}, handle, __func__,
                  true);
}
