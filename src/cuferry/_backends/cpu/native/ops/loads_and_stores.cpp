// Loads and stores, of memory and of parameters.
#include "../run/team_memory.h"
#include "lanewise.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

constexpr Size largest_access = 32;

template <class Element, class Held>
void unpack(Active& active, Held* to, const char* packed, Size stride) {
    auto move = [=](Size lane) {
        to[lane] = *reinterpret_cast<const Element*>(packed + lane * stride);
    };
    for (auto [first, count] : active.stretches()) {
        for (Size lane = first; lane < first + count; lane++) move(lane);
    }
}

template <class Element, class Held>
void pack(Active& active, char* packed, Size stride, Source from) {
    for (auto [first, count] : active.stretches()) {
        for (Size lane = first; lane < first + count; lane++) {
            *reinterpret_cast<Element*>(packed + lane * stride) =
                from.mask ? from.at<Held>(0)[lane] : *from.at<Held>(0);
        }
    }
}

Word element_at(const char* bytes, Size size) {
    Word value = 0;
    size == 4   ? std::memcpy(&value, bytes, 4)
    : size == 8 ? std::memcpy(&value, bytes, 8)
                : std::memcpy(&value, bytes, size);
    return value;
}

const Op* run_load(Team& team, const Op* op) {
    Size stride = op->access->size, size = stride / op->out.size();
    Register& only = team.registers[op->out[0]];
    alignas(32) char aside[most_threads * largest_access];
    // The address may be in the register that is loaded.
    bool is_direct = stride == size && size >= 4 && op->out[0] != op->in[0] &&
                     (!only.kept || only.form == Register::varying);
    char* packed = is_direct ? only.lanes : aside;
    bool is_uniform = team.memory->load(op, packed);
    if (is_direct && !is_uniform) return only.form = Register::varying, op + 1;
    for (Slot slot : op->out) {
        Register& out = team.registers[slot];
        if (is_uniform) {
            team.assign(out, {element_at(packed + team.active.low * stride, size)});
        } else if (team.target(out); size == 8) {
            unpack<u64>(team.active, out.as<u64>(), packed, stride);
        } else {
            (size == 4   ? unpack<u32, u32>
             : size == 2 ? unpack<u16, u32>
                         : unpack<u8, u32>)(team.active, out.as<u32>(), packed, stride);
        }
        packed += size;
    }
    return op + 1;
}

const Op* run_store(Team& team, const Op* op) {
    Size stride = op->access->size, size = stride / (op->in.size() - 1);
    Register& only = team.registers[op->in[1]];
    if (stride == size && size >= 4 && only.form != Register::uniform) {
        return team.memory->store(op, team.source(only).data, false), op + 1;
    }
    alignas(32) char packed[most_threads * largest_access];
    bool is_uniform = true;
    for (Size i = 1; i < op->in.size(); i++) {
        Register& in = team.registers[op->in[i]];
        is_uniform &= in.form == Register::uniform;
        auto packer = size == 8   ? pack<u64, u64>
                      : size == 4 ? pack<u32, u32>
                      : size == 2 ? pack<u16, u32>
                                  : pack<u8, u32>;
        packer(team.active, packed + (i - 1) * size, stride, team.source(in));
    }
    return team.memory->store(op, packed, is_uniform), op + 1;
}

// Most accesses of a thread that runs alone take these ways.
template <class T>
const Op* run_load_one(Team& team, const Op* op) {
    const Register& pointer = team.registers[op->in[0]];
    const char* from = pointer.form ? nullptr : team.memory->if_simple(*op->access, pointer.base);
    if (!from) return run_load(team, op);
    return team.assign(team.registers[op->out[0]], {*reinterpret_cast<const T*>(from)}), op + 1;
}

template <class T>
const Op* run_store_one(Team& team, const Op* op) {
    const Register &pointer = team.registers[op->in[0]], &value = team.registers[op->in[1]];
    char* to =
        pointer.form | value.form ? nullptr : team.memory->if_simple(*op->access, pointer.base);
    if (!to) return run_store(team, op);
    return *reinterpret_cast<T*>(to) = value.base, op + 1;
}

Run run_for(const Access& access) {
    constexpr Run runs[2][5] = {
        {run_load_one<u8>, run_load_one<u16>, run_load_one<u32>, run_load_one<u64>, run_load},
        {run_store_one<u8>, run_store_one<u16>, run_store_one<u32>, run_store_one<u64>, run_store},
    };
    return runs[access.writes][access.elements == 1 ? lowest(access.size) : 4];
}

template <Size size>
const Op* run_kernel_parameter(Team& team, const Op* op) {
    Word value = element_at(static_cast<const char*>(team.launch.parameters) + op->immediate, size);
    return team.assign(team.registers[op->out[0]], {value}), op + 1;
}

const Op* run_parameter_address(Team& team, const Op* op) {
    return team.assign(team.registers[op->out[0]],
                       {address_of(team.launch.parameters) + op->immediate}),
           op + 1;
}

const Op* run_local_address(Team& team, const Op* op) {
    return team.assign(team.registers[op->out[0]], {team.frame->local_start + op->immediate}),
           op + 1;
}

// The registers of a load or a store, with one of 128 bits as two.
Slots data(Lowering& code, Type& type, Size number, bool loads) {
    int vector = code.take_one({"v2", "v4", "v8"});
    auto elements = code.elements(number);
    if (type.kind == Type::predicate || elements.size() != 1u << (vector + 1) ||
        elements.size() * type.bytes() > largest_access)
        code.lack();
    if (type.width == 128)
        return elements.size() == 1                             ? type = types::b64,
                                      code.halves(*elements[0]) : (code.lack(), Slots{});
    Slots slots;
    for (const Operand* element : elements)
        slots.push_back(loads ? code.write(*element, type) : code.read(*element, type));
    return slots;
}

// True if the address names a parameter that is in registers, or in the launch's own bytes.
bool lower_parameter(Lowering& code, const Operand& address, const Slots& slots, Type type,
                     bool loads) {
    if (address.kind != Operand::address || address.parts.size() != 1) code.lack();
    const ptx::Variable* variable = code.named(address.parts[0].name).variable;
    if (!variable || variable->space != "param") return false;
    if (code.take_one({"param", "param::entry", "param::func"}) < 0) code.lack();
    Size at = address.parts[0].value, size = type.bytes();
    const Slots* pieces = code.pieces(variable);
    if (at % size || !Range{0, variable->size}.holds(at, size * slots.size()) ||
        (!pieces && !loads))
        code.lack();
    for (Slot slot : slots) {
        Slot piece = pieces ? (*pieces)[at / 8] : 0, shift = code.constant(at % 8 * 8, false);
        if (!pieces) {
            Run run = size == 8   ? run_kernel_parameter<8>
                      : size == 4 ? run_kernel_parameter<4>
                      : size == 2 ? run_kernel_parameter<2>
                                  : run_kernel_parameter<1>;
            Op& op = code.emit(run, {slot}, {});
            op.immediate = *code.parameter_offset(variable) + at, op.is_invariant = true;
            if (size == 8) op.provenance = {Provenance::parameter, op.immediate};
        } else if (loads) {
            at % 8 ? void(code.emit(lanewise<part_of>, {slot}, {piece, shift}, Role::retype))
                   : code.convert(slot, piece, size == 8 ? type : types::b32);
        } else if (size == 8 || size == variable->size) {
            code.convert(piece, slot, size == 8 ? type : types::b32);
        } else {
            Slot mask = code.constant(low_bits(8 * size) << at % 8 * 8, true);
            code.emit(lanewise<with_part>, {piece}, {piece, slot, shift, mask}, Role::retype);
        }
        at += size;
    }
    return true;
}

void lower_access(Lowering& code) {
    bool loads = code.opcode != "st";
    Type type = code.take_type();
    Slots slots = data(code, type, !loads, loads);
    if (lower_parameter(code, code.operand(loads), slots, type, loads)) return;
    // A function's parameters whose address it takes are copied to its frame.
    bool in_frame = !code.heading.is_kernel && code.take_one({"param", "param::func"}) >= 0;
    Access& access = code.access(type.bytes() * slots.size(), loads, !loads);
    if (in_frame) access.space = Access::local;
    access.elements = slots.size(), access.used_bytes = loads ? code.statement->used_bytes : 0;
    Slots in{code.address(code.operand(loads), access)};
    if (!loads) in.insert(in.end(), slots.begin(), slots.end());
    code.emit(run_for(access), loads ? slots : Slots{}, in, loads ? Role::load : Role::store)
        .access = &access;
}

}  // namespace

Slot Lowering::address_in_frame(const ptx::Variable& variable) {
    Slot address = temporary(true);
    if (auto offset = parameter_offset(&variable)) {
        Op& op = emit(run_parameter_address, {address}, {});
        return op.immediate = *offset, op.is_invariant = true, address;
    }
    emit(run_local_address, {address}, {}).immediate = reserve_local(variable);
    const Slots* parts = pieces(&variable);
    for (Size i = 0; parts && i < parts->size(); i++) {
        Access& spill = access(Access::local, 8, false, true);
        spill.offset = 8 * i;
        emit(run_store, {}, {address, (*parts)[i]}, Role::store).access = &spill;
    }
    return address;
}

void add_loads_and_stores(Handlers& handlers) {
    handlers.add({"ld", "ldu", "st"}, lower_access);
    // These only advise the caches.
    handlers.add({"prefetch", "prefetchu", "applypriority", "discard", "pmevent", "griddepcontrol",
                  "setmaxnreg"},
                 [](Lowering& code) { code.take_all(); });
    handlers.add({"createpolicy"}, [](Lowering& code) {
        code.take_all();
        code.copy(code.write(0, types::b64), code.constant(0, true));
    });
}

}  // namespace cuferry::cpu
