// Atomics and fences.
#include <cmath>
#include <mutex>

#include "../run/team_memory.h"
#include "formats.h"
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

enum Kind { adds, ands, ors, xors, mins, maxes, exchanges, increments, decrements, compares };

// For both halves of a word. An atomic of 16 bits drops the upper one.
template <Kind kind, bool is_brain>
Word update_halves(Word old, Word b, Word) {
    auto half = [&](unsigned shift) {
        auto widen = is_brain ? from_bf16 : from_f16;
        float x = widen(u16(old >> shift)), y = widen(u16(b >> shift));
        bool is_less = x == y ? std::signbit(x) : x < y;
        float result = kind == adds                                      ? x + y
                       : y != y || (x == x && is_less == (kind == mins)) ? x
                                                                         : y;
        return (is_brain ? to_bf16 : to_f16)(result) << shift;
    };
    return half(0) | half(16);
}

struct Atomic {
    Update in_global, in_shared;
    bool compares;
};

// Where only the total counts, as in a histogram, each address gets one locked instruction.
template <class T, class Target>
void apply_totals(List<u16> lanes, Update update, Source operands, Target target_of) {
    struct Total {
        T *target, value;
    } totals[256] = {};
    auto apply = [=](Total total) {
        T before = total.target ? __atomic_load_n(total.target, __ATOMIC_RELAXED) : 0;
        while (total.target && !__atomic_compare_exchange_n(total.target, &before,
                                                            T(update(before, total.value, 0)), true,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        }
    };
    for (unsigned lane : lanes) {
        Total next{target_of(lane), T(*operands.at<Stored<T>>(lane))};
        Total& total = totals[address_of(next.target) / sizeof(T) % std::size(totals)];
        if (total.target == next.target) {
            total.value = update(total.value, next.value, 0);
        } else {
            apply(std::exchange(total, next));
        }
    }
    for (Total total : totals) apply(total);
}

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
    if (is_unwatched && access.commutes && !out && !team.code.has_fences &&
        team.active.size >= 128 && address_for(*lanes.first) < shared_window) {
        auto target_of = [&](unsigned lane) {
            return reinterpret_cast<T*>(address_for(lane) + to_host);
        };
        return apply_totals<T>(lanes, atomic.in_global, b, target_of), team.note_progress(), op + 1;
    }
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
    if (out) team.note_poll(Team::atomic_read, digest);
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

// The operands are the address, then any value to compare with, and the new value, in halves.
// A launch's teams take turns at such accesses, so the lock is only for other launches.
const Op* run_long_exchange(Team& team, const Op* op) {
    static std::mutex mutex;
    const Access& access = *op->access;
    Word seen[most_threads][2], digest = 0;
    for (unsigned lane : team.active.list()) {
        auto operand = [&](Size number) { return team.value(op->in[number], lane); };
        Address address = TeamMemory::address(access, operand(0));
        auto* target = reinterpret_cast<Word*>(team.memory->locate(op, access, lane, address));
        Size last = op->in.size() - 1;
        std::unique_lock lock(mutex);
        Word low = seen[lane][0] = target[0], high = seen[lane][1] = target[1];
        if (last == 2 || (low == operand(1) && high == operand(2)))
            target[0] = operand(last - 1), target[1] = operand(last);
        if (target[0] != low || target[1] != high) team.note_progress();
        lock.unlock();
        digest = digest * 31 + address + (low * 31 + high) * 0x9e3779b97f4a7c15;
        team.memory->synchronise(access, lane, address);
    }
    for (Size half = 0; half < op->out.size(); half++) {
        Register& out = team.target(team.registers[op->out[half]]);
        for (unsigned lane : team.active.list()) out.put(lane, seen[lane][half]);
    }
    if (!op->out.empty()) team.note_poll(Team::atomic_read, digest);
    if (op->in.size() > 3 && count_bits(team.active.warps) > 1) team.note_contention();
    return op + 1;
}

template <bool is_brain>
Update for_halves(Kind kind) {
    return kind == adds    ? update_halves<adds, is_brain>
           : kind == mins  ? update_halves<mins, is_brain>
           : kind == maxes ? update_halves<maxes, is_brain>
                           : nullptr;
}

Atomic choose_atomic(Lowering& code, Kind kind, Type type) {
    if (kind == adds && type.name == "f32") return {add_singles<true>, add_singles<false>};
    Update swaps = type.width == 16 ? swap_if<u16> : swap_if<u64>;
    Update for_integers[] = {
        add,     both,      either,    differ, by_type<Least>(type), by_type<Greatest>(type),
        replace, increment, decrement, swaps};
    Update update = type.is_integer() ? for_integers[kind] : nullptr;
    if (kind == adds && type.name == "f64") update = add_doubles;
    if (code.take("noftz"))
        update = type.name[0] == 'b' ? for_halves<true>(kind) : for_halves<false>(kind);
    if (!update || type.width < 16) code.lack();
    return {update, update, kind == compares};
}

Kind take_kind(Lowering& code) {
    int kind =
        code.take_one({"add", "and", "or", "xor", "min", "max", "exch", "inc", "dec", "cas"});
    return kind < 0 ? code.lack(), adds : Kind(kind);
}

void lower_long_exchange(Lowering& code) {
    Kind kind = take_kind(code);
    if (!code.take("b128") || (kind != exchanges && kind != compares)) code.lack();
    Access& access = code.access(16, true, true);
    access.strong = access.is_atomic = true, access.needed_elements = kind == compares;
    Slots in{code.address(code.operand(1), access)};
    for (Size number = 2; number < 3u + (kind == compares); number++) {
        for (Slot half : code.halves(code.operand(number))) in.push_back(half);
    }
    Slots out = code.operand(0).name == "_" ? Slots{} : code.halves(code.operand(0));
    code.emit(run_long_exchange, out, in, Role::atomic).access = &access;
}

// Each element of a vector is an atomic of its own.
void lower_atomic(Lowering& code) {
    Kind kind = take_kind(code);
    Type type = code.take_type();
    Size count = 1 << (code.take_one({"v2", "v4", "v8"}) + 1);
    bool returns = code.opcode == "atom";
    auto values = code.elements(returns + 1), results = returns ? code.elements(0) : values;
    if (type.width > 64 || values.size() != count || results.size() != count) code.lack();
    Atomic atomic = choose_atomic(code, kind, type);
    Access& first = code.access(type.bytes(), true, true);
    Slot address = code.address(code.operand(returns), first);
    Slots given, found;
    for (const Operand* value : values) given.push_back(code.read(*value, type));
    bool counts = kind == increments || kind == decrements ||
                  (kind == adds && type.is_integer() && code.value_of(given[0]).value_or(1));
    first.is_ticket = !first.strong && counts;
    first.strong = first.is_atomic = true;
    first.commutes = type.is_integer() && kind <= maxes;
    // An exchange whose result is not used may well be the first write.
    first.needed_elements = kind != exchanges;
    Run run = type.width == 64   ? run_atomic<u64>
              : type.width == 32 ? run_atomic<u32>
                                 : run_atomic<u16>;
    for (Size i = 0; i < count; i++) {
        Access& access = i ? code.access(first.space, first.size, true, true) : first;
        unsigned site = access.site;
        access = first, access.site = site, access.offset += i * first.size;
        access.alignment = first.size * (i ? 1 : count);
        Slots in{address, given[i]}, out;
        if (kind == compares) in.push_back(code.read(returns + 2, type));
        // A later element's operand may be in the register for this one's result.
        if (returns) out = {count > 1 ? code.temporary(false) : code.write(*results[i], type)};
        if (returns && count > 1) found.push_back(out[0]);
        code.emit(run, out, in, Role::atomic, atomic).access = &access;
    }
    for (Size i = 0; i < found.size(); i++) code.copy(code.write(*results[i], type), found[i]);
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
    handlers.add({"atom"}, lower_long_exchange);
    handlers.add({"fence", "membar"}, lower_fence);
}

}  // namespace cuferry::cpu
