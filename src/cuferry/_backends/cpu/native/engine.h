// The engine's interface: it loads PTX and runs its kernels on the host's cores.
#pragma once

#include <functional>
#include <optional>

#include "../../../include/cuferry/internal/thread_pool.h"
#include "base/memory.h"
#include "ptx/syntax.h"

namespace cuferry::cpu {

struct Code;
struct Symbol;

// What a kernel's heading says.
struct Signature {
    std::string symbol;
    std::string name;               // as in the source, with no namespace or template arguments
    std::vector<Range> parameters;  // each one's offset and size
    Size parameter_bytes = 0;
    unsigned max_threads = most_threads;
    std::optional<Index> required_block, required_cluster;
    unsigned target = 0;  // 90 for sm_90
};

constexpr Index largest_block{1024, 1024, 64}, largest_grid{0x7fffffff, 65535, 65535};

inline std::string to_text(Index size) { return format("(%u, %u, %u)", size.x, size.y, size.z); }

// Why a GPU would refuse such a launch, as in "a grid of ..., and a GPU allows ...", or else empty.
CUFERRY_EXPORT std::string objection_to_shape(const Signature& signature, Index grid, Index block);

// What its code says, with that of the functions that it may call.
struct Needs {
    Size shared_bytes = 0;  // static
    Size local_bytes = 0;
    bool synchronises_grid = false;
    bool signals_host = false;  // it writes in a way that the host may poll for
};

class CUFERRY_EXPORT Kernel {
public:
    explicit Kernel(const Symbol& symbol);
    ~Kernel();

    Signature signature;
    // The first call of either lowers its code, and may throw BadPtx.
    const Needs& needs() const;
    const Code& code() const;

private:
    const Symbol& symbol_;
    mutable std::mutex mutex_;
    mutable std::unique_ptr<Code> code_;
};

// Units of PTX that are linked together, with their own copy of each variable.
class CUFERRY_EXPORT Image {
public:
    // Throws BadPtx, or std::bad_alloc if the variables do not fit.
    explicit Image(std::vector<std::string> units);
    ~Image();

    // By the name that it has in one unit. Null, or empty, if there is none.
    const Kernel* kernel(Size unit, std::string_view symbol) const;
    Range variable(Size unit, std::string_view symbol) const;
    // Gives each variable its first value again.
    void reset();

private:
    struct Contents;
    std::unique_ptr<Contents> contents_;
};

// Strong accesses are the atomic and volatile ones, which do not race with each other.
enum class Use { read, write, strong_read, strong_write };

struct Touch {
    Range bytes;  // within one allocation
    Use use;
};

struct Launch {
    const Kernel* kernel = nullptr;
    const void* parameters = nullptr;
    Index grid{}, block{};  // the caller has checked these and `shared_bytes`
    Size shared_bytes = 0;
    Word cluster_blocks = 1;  // if the launch itself asks for clusters
    bool checked = true;
    bool cooperative = true;  // else synchronising the grid traps, as on a GPU
    Size stack_limit = 1024;
    // The memory for which `Outcome::touches` is wanted.
    enum Footprint { none, host_visible, all } footprint = none;
    RunParallel run_parallel = nullptr;
    // Asked every few milliseconds, on the calling thread.
    std::function<bool()> should_stop;
    // What is known of the host memory at an address, if anything.
    std::function<std::optional<Record>(Address)> describe_host_memory;
};

// A mistake after which the kernel goes on. `key` is the same whenever it is made at that place.
struct Finding {
    std::string key;
    Record record;
};

struct Outcome {
    std::optional<Record> fault;  // what ended the launch early: see `Fault` in faults.py
    std::vector<Finding> findings;
    std::string output;
    std::vector<Touch> touches;  // for each use, in the order of their addresses
    bool stopped = false;
};

// Returns when the kernel has ended, with all that it has launched.
CUFERRY_EXPORT Outcome execute(const Launch& launch);

// Frees the shadow memory that is kept for later launches.
CUFERRY_EXPORT void trim_shadow_memory();

// The multiprocessors of the GPU that is modelled. As many blocks as it could hold may wait for
// each other.
constexpr unsigned multiprocessors = 132;

}  // namespace cuferry::cpu
