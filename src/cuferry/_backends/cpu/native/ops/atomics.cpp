// Atomics and fences.
#include <cmath>

#include "../run/team_memory.h"
#include "lanewise.h"

namespace cuferry::cpu {
namespace {

// The new value, from the old one and the operands.
using Update = Word (*)(Word old, Word b, Word c);

// clang-format off
Word add(Word old, Word b, Word) { return old + b; }
Word both(Word old, Word b, Word) { return old & b; }
Word either(Word old, Word b, Word) { return old | b; }
Word differ(Word old, Word b, Word) { return old ^ b; }
Word replace(Word, Word b, Word) { return b; }
Word increment(Word old, Word b, Word) { return old >= b ? 0 : old + 1; }
Word decrement(Word old, Word b, Word) { return old == 0 || old > b ? b : old - 1; }
template <class T> Word swap_if(Word old, Word b, Word c) { return T(old) == T(b) ? c : old; }
template <class T> Word least(Word old, Word b, Word) { return std::min<T>(old, b); }
template <class T> Word greatest(Word old, Word b, Word) { return std::max<T>(old, b); }
Word add_doubles(Word old, Word b, Word) { return to_bits(from_bits<double>(old) + from_bits<double>(b)); }
// clang-format on

// In global memory, and only there, it flushes subnormal numbers to zero.
template <bool flushes>
Word add_singles(Word old, Word b, Word) {
    auto flush = [](u32 bits) { return flushes && !(bits & 0x7f800000) ? bits & 1u << 31 : bits; };
    float sum = from_bits<float>(flush(old)) + from_bits<float>(flush(b));
    return std::isnan(sum) ? 0x7fffffff : flush(to_bits(sum));
}

struct Atomic {
    Update in_global, in_shared;
    bool compares;
};

template <class T>
const Op* run_atomic(Team& team, const Op* op) {
    const Access& access = *op->access;
    const Atomic& atomic = op->get<Atomic>();
    TeamMemory& memory = *team.memory;
    Register* registers = team.registers;
    Address to_host = 0;
    bool is_unwatched = memory.is_unwatched(op, &to_host);
    Register& pointer = registers[op->in[0]];
    Source pointers = team.source(pointer), b = team.source(registers[op->in[1]]),
           c = team.source(registers[op->in.back()]);
    Register* out = op->out.empty() ? nullptr : &team.target(registers[op->out[0]]);
    auto address_for = [&](unsigned lane) {
        return memory.address(access,
                              pointer.wide ? *pointers.at<u64>(lane) : *pointers.at<u32>(lane));
    };
    List<u16> lanes = team.active.list();
    Word digest = 0;
    bool changed = false, failed = false;
    // Lanes that follow each other to one address share a locked instruction.
    for (u16 *first = lanes.first, *last; first != lanes.last; first = last) {
        Address address = address_for(*first);
        for (last = first + 1; last != lanes.last && address_for(*last) == address;) last++;
        bool each_matters = memory.order && team.code.has_fences;
        if (each_matters) last = first + 1;
        T* target = reinterpret_cast<T*>(is_unwatched ? reinterpret_cast<char*>(address + to_host)
                                                      : memory.locate(op, access, *first, address));
        if (!is_unwatched && last - first > 1) memory.locate(op, access, last[-1], address);
        bool is_shared = address >= shared_window;
        Update update = is_shared ? atomic.in_shared : atomic.in_global;
        T seen[most_threads], before = __atomic_load_n(target, __ATOMIC_ACQUIRE), value;
        do {
            value = before;
            for (u16* lane = first; lane != last; lane++) {
                seen[lane - first] = value;
                value = update(value, *b.at<Stored<T>>(*lane), *c.at<Stored<T>>(*lane));
            }
        } while (is_shared ? (*target = value, false)
                           : value != before &&
                                 !__atomic_compare_exchange_n(target, &before, value, true,
                                                              __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE));
        changed |= value != before, failed |= last - first > 1 || value == before;
        digest = digest * 31 + address + before * 0x9e3779b97f4a7c15;
        for (u16* lane = first; out && lane != last; lane++) out->put(*lane, seen[lane - first]);
        if (each_matters) memory.synchronise(access, *first, address);
    }
    if (changed) team.note_progress();
    if (out) team.note_poll(digest);
    if (out && atomic.compares && failed && count_bits(team.active.warps) > 1)
        team.note_contention();
    return op + 1;
}

template <template <class> class Pick>
Update by_type(Type type) {
    if (type.is_signed()) return type.is_wide() ? Pick<s64>::update : Pick<s32>::update;
    return type.is_wide() ? Pick<u64>::update : Pick<u32>::update;
}

template <class T>
struct Least {
    static constexpr Update update = least<T>;
};

template <class T>
struct Greatest {
    static constexpr Update update = greatest<T>;
};

void lower_atomic(Lowering& code) {
    enum { adds, ands, ors, xors, mins, maxes, exchanges, increments, decrements, compares };
    int kind =
        code.take_one({"add", "and", "or", "xor", "min", "max", "exch", "inc", "dec", "cas"});
    Type type = code.take_type();
    bool returns = code.opcode == "atom";
    if (kind < 0 || type.width < 16 || type.width > 64) code.lack();
    Update swaps = type.width == 16 ? swap_if<u16> : swap_if<u64>;
    Update updates[] = {
        add,     both,      either,    differ, by_type<Least>(type), by_type<Greatest>(type),
        replace, increment, decrement, swaps};
    Atomic atomic{updates[kind], updates[kind], kind == compares};
    if (kind == adds && type.name == "f32") {
        atomic = {add_singles<true>, add_singles<false>};
    } else if (kind == adds && type.name == "f64") {
        atomic = {add_doubles, add_doubles};
    } else if (!type.is_integer()) {
        code.lack();
    }
    Access& access = code.access(type.bytes(), true, true);
    Slots in{code.address(code.operand(returns), access), code.read(returns + 1, type)};
    if (kind == compares) in.push_back(code.read(returns + 2, type));
    bool counts = kind == increments || kind == decrements ||
                  (kind == adds && code.value_of(in[1]).value_or(0));
    access.is_ticket = !access.strong && counts;
    access.strong = access.is_atomic = true;
    access.commutes = type.is_integer() && kind <= maxes;
    // An exchange whose result is not used may well be the first write.
    access.needed_elements = kind != exchanges;
    Run run = type.width == 64   ? run_atomic<u64>
              : type.width == 32 ? run_atomic<u32>
                                 : run_atomic<u16>;
    code.emit(run, returns ? Slots{code.write(0, type)} : Slots{}, in, Role::atomic, atomic)
        .access = &access;
}

const Op* run_fence(Team& team, const Op* op) {
    if (Scope(op->immediate) == Scope::system) std::atomic_thread_fence(std::memory_order_seq_cst);
    if (Order* order = team.memory->order.get()) order->fence(team.active, Scope(op->immediate));
    return op + 1;
}

void lower_fence(Lowering& code) {
    bool orders = !code.has("proxy") && !code.has("mbarrier_init");
    int reach = code.take_one({"cta", "sys"});
    code.take_all();
    if (!orders) return;
    Scope scope = reach == 0 ? Scope::block : reach == 1 ? Scope::system : Scope::device;
    code.emit(run_fence, {}, {}, Role::other).immediate = Word(scope);
    code.code.has_fences = true;
    code.code.needs.signals_host |= scope == Scope::system;
}

}  // namespace

void add_atomics(Handlers& handlers) {
    handlers.add({"atom", "red"}, lower_atomic);
    handlers.add({"fence", "membar"}, lower_fence);
}

}  // namespace cuferry::cpu
