#include "compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "source.h"

namespace cuferry::cpu {
namespace {

namespace fs = std::filesystem;

// What a build takes, in nanoseconds. A region is built once it would have saved that much, so
// building at most doubles its time. Only a kernel's first build is a bet that it will run again.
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

// Arithmetic must be the same as in the engine, so most of the flags are its own.
void run_compiler(const fs::path& source, const fs::path& library, bool is_quiet) {
    const char* command[] = {"g++",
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
                             source.c_str(),
                             "-lm",
                             "-o",
                             library.c_str(),
                             nullptr};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    if (is_quiet) posix_spawn_file_actions_addopen(&files, 2, "/dev/null", O_WRONLY, 0);
    pid_t child;
    if (!posix_spawnp(&child, "g++", &files, nullptr, const_cast<char**>(command), environ)) {
        while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
    posix_spawn_file_actions_destroy(&files);
}

// Null if that fails, as it does with no g++. The interpreter then goes on.
void* build(const std::string& text, bool is_quiet) {
    std::error_code ignored;
    std::string folder = fs::temp_directory_path(ignored) / "cuferry-XXXXXX";
    if (!mkdtemp(folder.data())) return nullptr;
    fs::path source = folder + "/regions.cpp", library = folder + "/regions.so";
    std::ofstream(source) << "namespace cuferry::cpu::scalar {\n" << text << "}\n";
    run_compiler(source, library, is_quiet);
    void* handle = dlopen(library.c_str(), RTLD_NOW);
    fs::remove_all(folder, ignored);
    return handle;
}

// Those that are nearly hot come along, since a build of their own would cost more.
std::vector<const Variant*> choose_hot(const Code& code) {
    std::vector<const Variant*> chosen;
    Word saved = 0, time = 0;
    for (const auto& region : code.regions) {
        Word cost = time_for_region + (region->end - region->first) * time_for_op;
        for (const Variant* each = region->variants; each && time < longest_build;
             each = each->next) {
            Word heat = each->heat;
            if (each->entry || !heat || (heat < cost / 2 && !is_forced(code))) continue;
            chosen.push_back(each), saved += heat, time += cost;
        }
    }
    if (saved < time + (code.jit.has_built ? time_for_build : 0) && !is_forced(code)) return {};
    return chosen;
}

void compile(const Code& code, const std::vector<const Variant*>& hot) {
    if (hot.empty()) return;
    code.jit.has_built = true;
    std::string text;
    auto name = [](Size number) { return "region" + std::to_string(number); };
    for (Size i = 0; i < hot.size(); i++) text += write_function(name(i), *hot[i]);
    void* library = build(text, !is_forced(code));
    if (!library && is_forced(code)) throw BadPtx("CUFERRY_JIT=always is set, but g++ failed");
    if (!library) return void(code.jit.has_failed = true);
    code.jit.owned.emplace_back(library, dlclose);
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

void* warm(const Code& code, const Variant& variant, Word nanoseconds) {
    constexpr Word between_looks = time_for_op;
    variant.heat += nanoseconds + 1;
    Word before = code.jit.heat.fetch_add(nanoseconds);
    if (before / between_looks == (before + nanoseconds) / between_looks && !is_forced(code))
        return nullptr;
    std::unique_lock lock(code.jit.mutex, std::try_to_lock);
    if (lock && !code.jit.has_failed) compile(code, choose_hot(code));
    return variant.entry;
}

}  // namespace cuferry::cpu
