#include "exchange.h"

namespace cuferry::cpu {
namespace {

Combine combine_of(const Op* op) { return op->get<Combine>(); }

template <class T>
void widen(Word* to, const T* from) {
    for (unsigned lane = 0; lane < warp_size; lane++) to[lane] = from[lane];
}

template <class T>
void narrow(T* to, const Word* from, u32 lanes) {
    T values[warp_size];
    for (unsigned lane = 0; lane < warp_size; lane++) values[lane] = from[lane];
    blend(to, values, lanes);
}

void read_operands(Team& team, Exchange& exchange, const Op* op, Register* registers, u32 lanes) {
    for (Size k = 0; k < op->in.size(); k++) {
        const Register& r = registers[op->in[k]];
        if (lanes != exchange.lanes || r.form == Register::affine) {
            for (unsigned lane : Bits(lanes))
                exchange.in[k][lane] = team.value(r, exchange.first + lane);
        } else if (r.form == Register::uniform) {
            std::fill_n(exchange.in[k], warp_size, r.base);
        } else {
            r.wide ? widen(exchange.in[k], r.as<u64>() + exchange.first)
                   : widen(exchange.in[k], r.as<u32>() + exchange.first);
        }
    }
}

void write_results(Team& team, Exchange& exchange, const Op* op, Register* registers, u32 lanes) {
    for (Size k = 0; k < op->out.size(); k++) {
        Register& r = registers[op->out[k]];
        team.expand(r);
        r.wide ? narrow(r.as<u64>() + exchange.first, exchange.out[k], lanes)
               : narrow(r.as<u32>() + exchange.first, exchange.out[k], lanes);
    }
}

// Those of `lanes` that give the same living members as `wanted`.
u32 agreeing(Team& team, const Register& members, unsigned w, u32 lanes, u32 wanted) {
    if (members.form == Register::uniform)
        return (members.base & team.alive.words[w]) == wanted ? lanes : 0;
    for (unsigned lane : Bits(lanes)) {
        if ((team.value(members, w * warp_size + lane) & team.alive.words[w]) != wanted)
            lanes &= ~(1u << lane);
    }
    return lanes;
}

const Op* run_exchange(Team& team, const Op* op) {
    const Register& members = team.registers[op->in.back()];
    Exchange exchange(team, op);
    Mask staying;
    for (unsigned w : Bits(team.active.warps)) {
        exchange.first = w * warp_size;
        for (u32 left = team.active.words[w], here; left; left &= ~here) {
            unsigned lane = lowest(left);
            u32 given = team.value(members, exchange.first + lane);
            exchange.lanes = given & team.alive.words[w];
            here = agreeing(team, members, w, left, exchange.lanes);
            if (u32 omitted = here & ~given) {
                team.fail(
                    "barrier", op, exchange.first + lowest(omitted),
                    format("lane %u calls a warp function with the mask 0x%08x, which omits it",
                           lowest(omitted), given));
            }
            if (here != exchange.lanes) {
                staying.add(w, here);
                continue;
            }
            read_operands(team, exchange, op, team.registers, here);
            combine_of(op)(exchange);
            write_results(team, exchange, op, team.registers, here);
        }
    }
    if (!staying) return op + 1;
    team.block_lanes(op, staying);
    return team.go_on_without(op, staying);
}

// Lets the lanes meet that wait for the same members as one of `group` does. Returns them.
u32 settle(Team& team, const Group& group, unsigned w, u32 wanted) {
    std::vector<std::pair<const Group*, u32>> parts;
    u32 found = 0;
    for (const Group& other : team.blocked) {
        const Op *a = group.op, *b = other.op;
        if (b->run != run_exchange || combine_of(a) != combine_of(b) ||
            a->immediate != b->immediate)
            continue;
        if (a->in.size() != b->in.size() || a->out.size() != b->out.size()) continue;
        u32 lanes =
            agreeing(team, other.frame->registers[b->in.back()], w, other.lanes.words[w], wanted);
        if (lanes) parts.push_back({&other, lanes}), found |= lanes;
    }
    if (found != wanted) return 0;
    Exchange exchange(team, group.op);
    exchange.first = w * warp_size, exchange.lanes = wanted;
    team.frame = group.frame;
    for (auto [part, lanes] : parts)
        read_operands(team, exchange, part->op, part->frame->registers.data(), lanes);
    combine_of(group.op)(exchange);
    for (auto [part, lanes] : parts)
        write_results(team, exchange, part->op, part->frame->registers.data(), lanes);
    return wanted;
}

}  // namespace

void settle_exchanges(Team& team) {
    Mask met;
    for (const Group& group : team.blocked) {
        if (group.op->run != run_exchange) continue;
        const Register& members = group.frame->registers[group.op->in.back()];
        for (unsigned w : Bits(group.lanes.warps)) {
            for (u32 left = group.lanes.words[w] & ~met.words[w], wanted; left; left &= ~wanted) {
                wanted = team.value(members, w * warp_size + lowest(left)) & team.alive.words[w];
                met.add(w, settle(team, group, w, wanted));
            }
        }
    }
    team.wake(met);
}

Op& exchange(Lowering& code, Slots out, Slots in, Slot members, Combine combine) {
    in.push_back(members);
    if (std::max(in.size(), out.size()) > Exchange::most_values) code.lack();
    code.code.needs_block = true;
    Op& op = code.emit(run_exchange, std::move(out), std::move(in), Role::other, combine);
    return op.pauses = true, op;
}

}  // namespace cuferry::cpu
