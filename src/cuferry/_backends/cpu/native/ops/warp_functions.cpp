// Shuffles, votes, matches and reductions.
#include "../run/team_memory.h"
#include "exchange.h"

namespace cuferry::cpu {
namespace {

enum { up, down, butterfly, indexed };

template <int mode>
void shuffle(Exchange& e) {
    // The first loop compiles to vector code, and the second cannot.
    int sources[warp_size];
    for (int lane = 0; lane < int(warp_size); lane++) {
        int by = e.in[1][lane] & 31, limits = e.in[2][lane], segment = limits >> 8 & 31;
        int first = lane & segment, bound = first | (limits & 31 & ~segment);
        int from = mode == up          ? lane - by
                   : mode == down      ? lane + by
                   : mode == butterfly ? lane ^ by
                                       : first | (by & ~segment);
        int is_valid = mode == up ? from >= bound : from <= bound;
        sources[lane] = lane + ((from - lane) & -is_valid);
        e.out[1][lane] = is_valid;
    }
    // What a lane that takes no part gives is undefined, and here the same every time.
    for (unsigned lane : Bits(~e.lanes)) e.in[0][lane] = 0;
    for (unsigned lane = 0; lane < warp_size; lane++) e.out[0][lane] = e.in[0][sources[lane]];
}

void give_all(Exchange& e, Word value, Size number = 0) {
    std::fill_n(e.out[number], warp_size, value);
}

template <class Test>
u32 lanes_where(Exchange& e, Test test) {
    u32 found = 0;
    for (unsigned lane = 0; lane < warp_size; lane++) found |= u32(test(e.in[0][lane])) << lane;
    return found & e.lanes;
}

void vote(Exchange& e) {
    u32 yes = lanes_where(e, [](Word value) { return value != 0; });
    Word results[] = {yes == e.lanes, yes != 0, !yes || yes == e.lanes, yes};
    give_all(e, results[e.op->immediate]);
}

void match_any(Exchange& e) {
    for (u32 left = e.lanes, same; left; left &= ~same) {
        same = lanes_where(
            e, [wanted = e.in[0][lowest(left)]](Word value) { return value == wanted; });
        for (unsigned lane : Bits(same)) e.out[0][lane] = same;
    }
}

void match_all(Exchange& e) {
    bool same = lanes_where(e, [wanted = e.in[0][lowest(e.lanes)]](Word value) {
                    return value == wanted;
                }) == e.lanes;
    give_all(e, same ? e.lanes : 0), give_all(e, same, 1);
}

enum { adds, ands, ors, xors, mins, maxes, is_signed = 8 };

void reduce(Exchange& e) {
    int kind = e.op->immediate % is_signed;
    u32 flip = e.op->immediate & is_signed ? 1u << 31 : 0, total = e.in[0][lowest(e.lanes)];
    for (unsigned lane : Bits(e.lanes & (e.lanes - 1))) {
        u32 value = e.in[0][lane];
        bool replaces =
            kind == mins ? (value ^ flip) < (total ^ flip) : (value ^ flip) > (total ^ flip);
        total = kind == adds   ? total + value
                : kind == ands ? total & value
                : kind == ors  ? total | value
                : kind == xors ? total ^ value
                : replaces     ? value
                               : total;
    }
    give_all(e, total);
}

void elect(Exchange& e) {
    give_all(e, lowest(e.lanes)), give_all(e, 0, 1);
    e.out[1][lowest(e.lanes)] = 1;
}

// Of the warp functions, only this one orders memory.
void meet(Exchange& e) {
    if (Order* order = e.team.memory->order.get())
        order->meet(e.first / warp_size,
                    e.lanes == e.team.alive.words[e.first / warp_size] ? ~0u : e.lanes);
}

const Op* run_active_mask(Team& team, const Op* op) {
    Register& out = team.target(team.registers[op->out[0]]);
    for (unsigned lane : team.active.list()) out.put(lane, team.active.words[lane / warp_size]);
    return op + 1;
}

Slot active_mask(Lowering& code) {
    Slot lanes = code.temporary(false);
    code.code.needs_block = true;
    return code.emit(run_active_mask, {lanes}, {}), lanes;
}

// The first operand has a value and maybe a predicate, and the last has the members.
Op& emit(Lowering& code, Combine combine, Type result, std::initializer_list<Type> operands) {
    bool has_members = code.take("sync");
    if (code.operand_count() != 1 + operands.size() + has_members) code.lack();
    Slots in, out;
    for (Type type : operands) in.push_back(code.read(in.size() + 1, type));
    Slot members = has_members ? code.read(in.size() + 1, types::b32) : active_mask(code);
    for (const Operand* part : code.elements(0))
        out.push_back(code.write(*part, out.empty() ? result : types::pred));
    if (out.size() > 2) code.lack();
    return exchange(code, out, in, members, combine);
}

int take_choice(Lowering& code, std::initializer_list<Text> choices) {
    int choice = code.take_one(choices);
    return choice < 0 ? code.lack(), 0 : choice;
}

}  // namespace

void add_warp_functions(Handlers& handlers) {
    using namespace types;
    handlers.add({"shfl"}, [](Lowering& code) {
        constexpr Combine modes[] = {shuffle<up>, shuffle<down>, shuffle<butterfly>,
                                     shuffle<indexed>};
        code.take("b32");
        emit(code, modes[take_choice(code, {"up", "down", "bfly", "idx"})], b32, {b32, b32, b32});
    });
    handlers.add({"vote"}, [](Lowering& code) {
        int kind = take_choice(code, {"all", "any", "uni", "ballot"});
        emit(code, vote, code.take_type(), {pred}).immediate = kind;
    });
    handlers.add({"match"}, [](Lowering& code) {
        emit(code, take_choice(code, {"any", "all"}) ? match_all : match_any, b32,
             {code.take_type()});
    });
    handlers.add({"redux"}, [](Lowering& code) {
        int kind = take_choice(code, {"add", "and", "or", "xor", "min", "max"});
        Type type = code.take_type();
        if (!type.is_integer()) code.lack();
        emit(code, reduce, b32, {b32}).immediate = kind + is_signed * type.is_signed();
    });
    handlers.add({"elect"}, [](Lowering& code) { emit(code, elect, b32, {}); });
    handlers.add({"bar"}, [](Lowering& code) {
        if (!code.take("warp") || !code.take("sync")) code.lack();
        exchange(code, {}, {}, code.read(0, b32), meet);
    });
    handlers.add({"activemask"}, [](Lowering& code) {
        code.take("b32"), code.copy(code.write(0, b32), active_mask(code));
    });
}

}  // namespace cuferry::cpu
