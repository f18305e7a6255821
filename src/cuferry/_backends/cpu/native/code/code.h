// A kernel in the form that runs: a list of ops for each function, on numbered registers.
#pragma once

#include "../engine.h"
#include "symbols.h"

namespace cuferry::cpu {

class Team;
struct Op;
struct Affine;
struct Region;

// A register's number. Lowering gives out any number of them, which `assign_slots` then packs.
using Slot = u32;
using Slots = std::vector<Slot>;
using SlotSet = std::vector<Word>;

// Generic addresses of shared and local memory lie where the host has none.
constexpr Address shared_window = Address(1) << 60, local_window = Address(2) << 60;
constexpr Size window_size = Size(1) << 32;

// A line of source, and the line that it was inlined into.
struct Place {
    const std::string* file;
    unsigned line, column;
    const Place* caller;
    bool in_library;    // CUB, Thrust and the like, whose habits are not the user's to mend
    bool is_intrinsic;  // in one of CUDA's wrappers for a single instruction
};

// What an address is computed from, as far as the code shows it.
struct Provenance {
    enum Kind : u8 { none, parameter, variable, shared, local, unknown } kind = none;
    // A parameter's offset, a variable's address, a shared variable's number, or a local array's
    // offset in its frame.
    Word id = 0;

    bool operator==(const Provenance& other) const { return kind == other.kind && id == other.id; }
};

enum class Scope : u8 { block, device, system };

// One instruction's use of memory.
struct Access {
    enum Space : u8 { generic, global, shared, local } space = generic;
    unsigned size = 0, alignment = 1;
    Word offset = 0;  // added to the address register
    bool reads = false, writes = false;
    bool strong = false, acquires = false, releases = false;
    bool is_volatile = false, is_atomic = false;
    bool commutes = false;   // with its like, provided that its result is not used
    bool is_ticket = false;  // an atomic from CUDA C that counts, as the last block's does
    bool is_matrix = false;  // part of one, for `wmma`
    Scope scope = Scope::device;
    unsigned elements = 1;
    Word used_bytes = 0;  // a bit for each, if the compiler has widened a load

    // The rest is filled in by `analyse`.
    Provenance provenance;
    Size local_size = 0;  // of the array that it indexes
    // The elements that are computed with, and so must each have been written.
    unsigned needed_elements = 0;
    // For a plain copy: some byte of this stretch around the address must have been written.
    s64 copied_from = 0;
    Size copied_size = 0;
    bool observes = false;  // it is strong, and what it reads may steer the thread
    bool finds_callee = false;
    bool updates = false;  // it is the load or the store of `x += 1` or the like

    unsigned site = 0;  // its number in the kernel
    const Place* place = nullptr;

    Use use() const { return Use(2 * strong + writes); }
};

// Does an op for a team's active lanes. Returns the next op, or null to leave the team.
using Run = const Op* (*)(Team&, const Op*);
// Works out the result from operands that are uniform or affine. False if it is neither.
using Rule = bool (*)(Team&, const Op&, Affine& result);

// What the analyses need to know of an op.
enum class Role : u8 {
    other,      // a 64-bit result may be any address
    marker,     // of a region
    divisor,    // checks that its operand is not zero
    number,     // the result is no address
    copy,       // of its first operand
    retype,     // the same, in another width or address space
    add,        // the result is an address if any operand is
    subtract,   // or if the first is
    scale_add,  // or if the third is
    bitwise,
    select,
    load,
    store,
    atomic,
    call,
    jump,
};

struct Op {
    Run run = nullptr;
    Slots out, in;
    Rule rule = nullptr;
    const char* function = nullptr;  // of scalar/, as C++ spells it, if the op only computes that
    Word immediate = 0;
    std::vector<const Op*> targets;  // of a jump
    // What lanes that are parked here will still read.
    const SlotSet* live = nullptr;
    Access* access = nullptr;
    std::shared_ptr<const void> detail;
    const Place* place = nullptr;
    Role role = Role::other;
    bool pauses = false;        // lanes may be parked at it and after it
    bool is_invariant = false;  // it has no operands, and gives a lane the same result each time
    bool is_index = false;      // that is a thread's index, or a jump's operand picks its target
    bool may_cut = false;       // its team, if its rule fails: nothing before it has had an effect
    u8 escapes = 0;             // a bit for each result that is used outside its fused region
    Provenance provenance;      // of its result, if that is an address that it makes

    template <class T>
    const T& get() const {
        return *static_cast<const T*>(detail.get());
    }
};

struct Function {
    struct Constant {
        Word value;
        alignas(32) char lanes[warp_size * sizeof(Word)];
    };

    const Symbol* symbol = nullptr;
    std::vector<Op> ops;
    std::vector<bool> wide;           // for each slot: whether it has 64 bits, and not 32
    std::vector<Constant> constants;  // the last slots
    Slots parameters;                 // 8 bytes of its arguments in each
    Slots unset;                      // those that may be read before they are written
    std::deque<SlotSet> live_sets;
    Size local_bytes = 0, local_alignment = 16;
    Size stack_bytes = 0;  // the least that a GPU's frame takes
    bool allocates_stack = false;
    std::vector<const Function*> callees;
    std::vector<Size> indirect_calls;  // the number of parameter slots of each
    const Place* place = nullptr;

    // The slots below this are not constants.
    Size variables() const { return wide.size() - constants.size(); }
};

struct SharedVariable {
    std::string name;
    Range bytes;
};

struct Code {
    std::deque<Function> functions;  // the kernel comes first
    std::unordered_map<Address, const Function*> by_address;
    std::deque<Place> places;
    std::deque<Access> accesses;

    // Gaps between them show overruns. The first is the dynamic shared memory, which lies first
    // and has room for the most that a launch can give.
    std::vector<SharedVariable> shared;
    bool uses_shared = false;
    Needs needs;

    // Its threads know which others are in their block or warp, so a team must be a whole block.
    bool needs_block = false;
    // The order of its blocks' strong accesses to global memory can change its results.
    bool order_matters = false;
    bool has_fences = false;
    // What a volatile read finds in global memory may steer a thread.
    bool polls_volatile = false;
    // No compiler can bound its stack, so a GPU gives it only what the limit says.
    bool stack_is_unbounded = false;
    // By `Use`, all that its accesses to global memory are based on. An atomic with the scope of a
    // block counts as plain.
    std::vector<Provenance> bases[4];

    std::vector<std::shared_ptr<Region>> regions;
    mutable struct {
        bool is_forced = false, is_off = false;  // from CUFERRY_JIT; off too once a build fails
        bool has_built = false;
        std::mutex mutex;           // no thread waits for it, since it is held during a build
        std::atomic<Word> heat{0};  // since the last look for hot variants
        std::vector<std::shared_ptr<void>> owned;  // variants and libraries
    } jit;

    // Once blocks have raced, they run one by one, so that the result does not depend on timing.
    mutable std::atomic<bool> blocks_race{false};
};

}  // namespace cuferry::cpu
