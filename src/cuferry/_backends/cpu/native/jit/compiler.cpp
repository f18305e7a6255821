#include "compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "../run/execution.h"
#include "source.h"

namespace cuferry::cpu {
namespace {

namespace fs = std::filesystem;

// What a build takes, in nanoseconds. A region is built once it would have saved that much. A
// kernel's first build need not cover `time_for_build`, as a bet that it will run again.
constexpr Word time_for_build = 100'000'000, time_for_region = 10'000'000, time_for_op = 1'000'000;
constexpr Word longest_build = 1'000'000'000;
constexpr unsigned most_variants = 8;

// Where the package has this file's folder.
fs::path own_folder() {
    Dl_info library;
    dladdr(reinterpret_cast<void*>(&warm), &library);
    return fs::absolute(library.dli_fname).parent_path() / "native" / "jit";
}
// Found now, since the program may change its directory, and kept for threads that outlive `main`.
const fs::path& prelude = *new fs::path(own_folder() / "prelude.h");

std::string process_folder() {
    std::error_code ignored;
    return fs::canonical("/proc/self", ignored);
}

// It has no name on disk, so an interrupted build leaves nothing. The loader knows a library by its
// path, so that must stay taken while the library is loaded.
struct MemoryFile {
    MemoryFile() = default;
    MemoryFile(const MemoryFile&) = delete;
    ~MemoryFile() { close(number); }

    const int number = memfd_create("cuferry", MFD_CLOEXEC);
    // Not through /proc/self, which g++ and debuggers would take for their own.
    const std::string path = process_folder() + "/fd/" + std::to_string(number);
};

// Returns its status. Arithmetic must be the same as in the engine, so most flags are the engine's.
int run_compiler(const char* name, const fs::path& source, const fs::path& library, bool is_quiet) {
    const char* command[] = {name,
                             "-std=c++17",
                             "-O2",
                             "-ftree-vectorize",
                             "-fvect-cost-model=dynamic",
                             "--param=vect-epilogues-nomask=0",
                             "-march=native",
                             "-fwrapv",
                             "-ffp-contract=off",
                             "-fno-math-errno",
                             "-fno-trapping-math",
                             "-fno-strict-aliasing",
                             "-w",
                             "-pipe",
                             "-fPIC",
                             "-shared",
                             "-nostdlib",
                             "-include",
                             prelude.c_str(),
                             "-xc++",
                             source.c_str(),
                             "-lm",
                             "-o",
                             library.c_str(),
                             nullptr};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (is_quiet) posix_spawn_file_actions_addopen(&files, 2, "/dev/null", O_WRONLY, 0);
    pid_t child;
    int status = 0;
    if (posix_spawnp(&child, name, &files, nullptr, const_cast<char**>(command), environ)) {
        status = W_EXITCODE(127, 0);
    } else {
        while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
        }
    }
    return posix_spawn_file_actions_destroy(&files), status;
}

Word time_to_build(const Region& region) {
    return time_for_region + (region.end - region.first) * time_for_op;
}

// Those that are nearly hot come along, since a build of their own would cost more.
std::vector<const Variant*> choose_hot(const Code& code) {
    std::vector<const Variant*> chosen;
    Word saved = 0, time = 0;
    for (const auto& region : code.regions) {
        // A loop waits for the region around it, which nothing warms once the loop is built.
        Word cost = time_to_build(*region),
             least = time_to_build(region->wider ? *region->wider : *region) / 2;
        for (const Variant* each = region->variants; each && time < longest_build;
             each = each->next) {
            Word heat = each->heat;
            if (each->entry || !heat || (heat < least && !code.jit.is_forced)) continue;
            chosen.push_back(each), saved += heat, time += cost;
        }
    }
    if (saved < time + (code.jit.has_built ? time_for_build : 0) && !code.jit.is_forced) return {};
    return chosen;
}

// If it fails, as it does with no g++, the interpreter goes on.
void compile(const Code& code, const std::vector<const Variant*>& hot) {
    if (hot.empty()) return;
    auto name = [](Size number) { return "region" + std::to_string(number); };
    std::string text;
    for (Size i = 0; i < hot.size(); i++) text += write_function(name(i), *hot[i]);
    MemoryFile source;
    auto output = std::make_shared<MemoryFile>();
    std::ofstream(source.path) << "namespace cuferry::cpu::scalar {\n" << text << "}\n";
    // CXX may name a compiler that refuses g++'s flags.
    const char* chosen = std::getenv("CXX");
    int status = chosen && *chosen ? run_compiler(chosen, source.path, output->path, true)
                                   : W_EXITCODE(127, 0);
    if (WIFEXITED(status) && status)
        status = run_compiler("g++", source.path, output->path, !code.jit.is_forced);
    for (const Variant* each : hot) each->heat = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) return;  // until they are hot again
    void* library = status ? nullptr : dlopen(output->path.c_str(), RTLD_NOW);
    if (!library) return void(code.jit.is_off = true);
    code.jit.has_built = true;
    code.jit.owned.emplace_back(library, [output](void* handle) { dlclose(handle); });
    for (Size i = 0; i < hot.size(); i++) hot[i]->entry = dlsym(library, name(i).c_str());
}

}  // namespace

const Variant* find_variant(const Code& code, const Region& region, const std::vector<s64>& key) {
    unsigned count = 0;
    const Variant* first = region.variants;
    for (const Variant* each = first; each; each = each->next, count++) {
        if (each->key == key) return each;
    }
    std::unique_lock lock(code.jit.mutex, std::try_to_lock);
    if (!lock || count == most_variants || first != region.variants) return nullptr;
    auto fresh = std::make_shared<Variant>(region, key);
    fresh->next = first, code.jit.owned.push_back(fresh);
    return region.variants = fresh.get();
}

void* warm(Team& team, const Variant& variant, Word nanoseconds) {
    const Code& code = team.code;
    variant.heat += nanoseconds + 1;
    bool is_due = (code.jit.heat += nanoseconds) >= time_for_op || code.jit.is_forced;
    // The calling thread may hold the loader's lock, in a library's initialiser, as it waits for
    // us.
    if (!is_due || !team.execution.is_calling_thread()) return nullptr;
    std::unique_lock lock(code.jit.mutex, std::try_to_lock);
    if (!lock) return nullptr;
    code.jit.heat = 0;
    if (!code.jit.is_off) compile(code, choose_hot(code));
    if (code.jit.is_off && code.jit.is_forced) {
        team.fail("unsupported", variant.region.first, team.active.low,
                  "it with CUFERRY_JIT=always, since g++ failed");
    }
    return variant.entry;
}

}  // namespace cuferry::cpu
