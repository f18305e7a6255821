// Copies, packing, address spaces and special registers.
#include <chrono>

#include "../run/execution.h"
#include "lanewise.h"

namespace cuferry::cpu {

using namespace scalar;

namespace {

const Op* run_copy(Team& team, const Op* op) {
    Register& to = team.registers[op->out[0]];
    return team.copy(to, team.registers[op->in[0]], to.kept), op + 1;
}

Type bits(unsigned width) { return {Type::bits, width, ""}; }

void pack(Lowering& code, Slot out, const Slot* parts, Size count, unsigned width) {
    Slots halves(parts, parts + 2);
    for (Size i = 0; count > 2 && i < 2; i++)
        pack(code, halves[i] = code.temporary(false), parts + 2 * i, 2, width / 2);
    code.emit(width == 64   ? lanewise<join_words>
              : width == 32 ? lanewise<join_halves>
                            : lanewise<join_bytes>,
              {out}, halves, Role::retype);
}

void unpack(Lowering& code, const Slot* parts, Size count, Slot whole, unsigned width) {
    Slots halves =
        count > 2 ? Slots{code.temporary(false), code.temporary(false)} : Slots(parts, parts + 2);
    code.convert(halves[0], whole, types::b32);
    code.emit(width == 64   ? lanewise<high_word>
              : width == 32 ? lanewise<high_half>
                            : lanewise<high_byte>,
              {halves[1]}, {whole}, Role::retype);
    for (Size i = 0; count > 2 && i < 2; i++) unpack(code, parts + 2 * i, 2, halves[i], width / 2);
}

void lower_move(Lowering& code) {
    int vector = code.take_one({"v2", "v4"});
    Type type = code.take_type();
    auto to = code.elements(0), from = code.elements(1);
    Size count = std::max(to.size(), from.size());
    if (code.operand_count() != 2 || (count != 1 && count != 2 && count != 4)) code.lack();
    if (type.width == 128) {
        auto sides = [&](Size number, auto scalar) {
            auto parts = code.elements(number);
            if (parts.size() == 4) code.lack();
            return parts.size() == 1 ? code.halves(*parts[0])
                                     : Slots{scalar(*parts[0]), scalar(*parts[1])};
        };
        Slots in = sides(1, [&](const Operand& part) { return code.read(part, types::b64); });
        Slots out = sides(0, [&](const Operand& part) { return code.write(part, types::b64); });
        return code.copy(out[0], in[0]), code.copy(out[1], in[1]);
    }
    if (to.size() == from.size()) {
        for (Size i = 0; i < count; i++)
            code.copy(code.write(*to[i], type), code.read(*from[i], type));
        return;
    }
    Type part = bits(type.width / count);
    if (vector >= 0 || part.width < 8 || std::min(to.size(), from.size()) != 1) code.lack();
    Slots parts;
    for (Size i = 0; i < count; i++)
        parts.push_back(to.size() > 1 ? code.write(*to[i], part) : code.read(*from[i], part));
    to.size() > 1 ? unpack(code, parts.data(), count, code.read(1, type), type.width)
                  : pack(code, code.write(0, type), parts.data(), count, type.width);
}

// Global, constant and parameter addresses are generic ones already.
Address take_window(Lowering& code) {
    int space = code.take_one({"shared", "shared::cta", "shared::cluster", "local", "global",
                               "const", "param", "param::entry"});
    if (space < 0) code.lack();
    return space < 3 ? shared_window : space == 3 ? local_window : 0;
}

void lower_space_conversion(Lowering& code) {
    bool to_space = code.take("to");
    Address window = take_window(code);
    Type type = code.take_type();
    if (type.width != 64 && !to_space) code.lack();
    Slot from = code.read(1, type);
    code.copy(code.write(0, type), window ? code.add(from, to_space ? -window : window) : from);
}

void lower_space_test(Lowering& code) {
    bool never = code.has("const") || code.has("param") || code.has("param::entry");
    Address window = take_window(code);
    Slots in{code.read(1, types::b64), code.constant(window, true),
             code.constant(never    ? 0
                           : window ? window_size
                                    : shared_window,
                           true)};
    code.emit(lanewise<is_within>, {code.write(0, types::pred)}, in);
}

template <class Value>
const Op* each_lane(Team& team, const Op* op, Value value) {
    Register& out = team.target(team.registers[op->out[0]]);
    for (unsigned lane : team.active.list()) out.put(lane, value(lane));
    return op + 1;
}

template <Word (*value)(Team&)>
const Op* run_uniform(Team& team, const Op* op) {
    return team.assign(team.registers[op->out[0]], {value(team)}), op + 1;
}

unsigned part(Index index, Word axis) {
    return axis == 0 ? index.x : axis == 1 ? index.y : index.z;
}

const Op* run_thread_index(Team& team, const Op* op) {
    const Shape& shape = team.shape;
    Word axis = op->immediate;
    Affine value{part(team.first_thread, axis)};
    if (shape.blocks ? axis == 0 && shape.block.x > 1 : part(shape.block, axis) > 1) {
        bool is_across = axis == (shape.blocks || shape.block.x > 1 ? 0 : 1);
        if (!is_across && shape.width * part(shape.block, axis) != shape.lanes) {
            return each_lane(team, op,
                             [&](unsigned lane) { return part(shape.block.at(lane), axis); });
        }
        value = team.narrowed(is_across ? Affine{0, 1, 0} : Affine{0, shape.width == 1, 1});
    }
    return team.assign(team.registers[op->out[0]], value), op + 1;
}

const Op* run_block_index(Team& team, const Op* op) {
    Affine value{part(team.block, op->immediate)};
    if (op->immediate == 0 && (team.shape.blocks > 1 || team.beyond))
        value = team.narrowed({value.base, team.shape.width == 1, 1});
    return team.assign(team.registers[op->out[0]], value), op + 1;
}

template <const Index Shape::*extent>
const Op* run_extent(Team& team, const Op* op) {
    return team.assign(team.registers[op->out[0]], {part(team.shape.*extent, op->immediate)}),
           op + 1;
}

template <u32 (*value)(unsigned lane)>
const Op* run_of_lane(Team& team, const Op* op) {
    return each_lane(team, op, value);
}

// clang-format off
u32 lane_number(unsigned lane) { return lane % warp_size; }
u32 warp_number(unsigned lane) { return lane / warp_size; }
u32 own_lane(unsigned lane) { return 1u << lane % warp_size; }
u32 lower_lanes(unsigned lane) { return own_lane(lane) - 1; }
u32 lanes_up_to(unsigned lane) { return 2 * own_lane(lane) - 1; }
u32 higher_lanes(unsigned lane) { return ~lanes_up_to(lane); }
u32 lanes_from(unsigned lane) { return ~lower_lanes(lane); }
Word nanoseconds(Team&) { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
Word high_nanoseconds(Team& team) { return nanoseconds(team) >> 32; }
Word multiprocessor(Team& team) { return team.number % 2; }
Word dynamic_shared(Team& team) { return team.launch.shared_bytes; }
Word all_shared(Team& team) { return team.launch.shared_bytes + team.code.needs.shared_bytes; }
Word workspace(Team& team) { return team.execution.grid_workspace; }
Word high_workspace(Team& team) { return workspace(team) >> 32; }
// clang-format on

struct Special {
    Text name;
    Run run;
    bool wide = false, needs_block = false;
};

constexpr Special specials[] = {
    {"%tid", run_thread_index},
    {"%ctaid", run_block_index},
    {"%clusterid", run_block_index},
    {"%ntid", run_extent<&Shape::block>},
    {"%nctaid", run_extent<&Shape::grid>},
    {"%nclusterid", run_extent<&Shape::grid>},
    {"%laneid", run_of_lane<lane_number>, false, true},
    {"%warpid", run_of_lane<warp_number>, false, true},
    {"%lanemask_eq", run_of_lane<own_lane>, false, true},
    {"%lanemask_lt", run_of_lane<lower_lanes>, false, true},
    {"%lanemask_le", run_of_lane<lanes_up_to>, false, true},
    {"%lanemask_gt", run_of_lane<higher_lanes>, false, true},
    {"%lanemask_ge", run_of_lane<lanes_from>, false, true},
    {"%smid", run_uniform<multiprocessor>, false, true},
    {"%clock", run_uniform<nanoseconds>},
    {"%clock_hi", run_uniform<high_nanoseconds>},
    {"%clock64", run_uniform<nanoseconds>, true},
    {"%globaltimer", run_uniform<nanoseconds>, true},
    {"%globaltimer_lo", run_uniform<nanoseconds>},
    {"%globaltimer_hi", run_uniform<high_nanoseconds>},
    {"%dynamic_smem_size", run_uniform<dynamic_shared>},
    {"%total_smem_size", run_uniform<all_shared>},
    {"%aggr_smem_size", run_uniform<all_shared>},
    {"%envreg1", run_uniform<high_workspace>},
    {"%envreg2", run_uniform<workspace>},
};

const Op* run_use_of_cluster(Team& team, const Op* op) {
    const auto& required = team.launch.kernel->signature.required_cluster;
    if (team.launch.cluster_blocks == 1 && (!required || required->count() == 1)) return op + 1;
    team.fail("unsupported", op, team.active.low, "clusters of more than one block");
}

// Each block is a cluster of its own.
constexpr std::pair<Text, Word> fixed_specials[] = {
    {"%nwarpid", 64},         {"%nsmid", multiprocessors}, {"%gridid", 1},
    {"%cluster_ctaid", 0},    {"%cluster_nctaid", 1},      {"%cluster_ctarank", 0},
    {"%cluster_nctarank", 1}, {"%is_explicit_cluster", 0}, {"%current_graph_exec", 0},
};

}  // namespace

void Lowering::copy(Slot to, Slot from) { emit(run_copy, {to}, {from}, Role::copy); }

void lower_use_of_cluster(Lowering& code) { code.emit(run_use_of_cluster, {}, {}, Role::other); }

std::optional<Slot> lower_special(Lowering& code, Text name) {
    Text stem = name.substr(0, name.find('.')), axis = name.substr(stem.size());
    if (axis.size() && axis != ".x" && axis != ".y" && axis != ".z") return {};
    if (stem.find("cluster") != stem.npos && stem[0] == '%') lower_use_of_cluster(code);
    for (auto [known, value] : fixed_specials) {
        if (stem == known) return code.constant(value, false);
    }
    // No profiler has given the performance counters anything to count.
    if (stem.substr(0, 3) == "%pm") return code.constant(0, false);
    // Cooperative groups keep their scratch space in what the driver reserves of shared memory.
    if (stem == "%reserved_smem_offset_1" || stem == "%reserved_smem_offset_0") {
        static const ptx::Variable reserved{"",   "shared", types::b32, ptx::Linkage::internal,
                                            1024, 16};
        return code.constant(code.code.shared[code.kernel.shared_variable(reserved)].bytes.start,
                             false);
    }
    for (const Special& special : specials) {
        if (stem != special.name) continue;
        code.code.needs_block |= special.needs_block;
        code.kernel.finds_grid_workspace |= stem == "%envreg1";
        Slot slot = code.temporary(special.wide);
        Op& op = code.emit(special.run, {slot}, {});
        op.immediate = axis.empty() ? 0 : axis[1] - 'x', op.is_invariant = !axis.empty();
        op.is_index =
            stem == "%tid" || (stem == "%ctaid" && axis == ".x" && !code.code.needs_block);
        return slot;
    }
    if (stem.substr(0, 7) == "%envreg") return code.constant(0, false);  // the driver's to use
    return {};
}

void add_moves(Handlers& handlers) {
    handlers.add({"mov"}, lower_move);
    handlers.add({"cvta"}, lower_space_conversion);
    handlers.add({"isspacep"}, lower_space_test);
    // A cluster's only block has rank 0.
    handlers.add({"mapa", "getctarank"}, [](Lowering& code) {
        code.take("shared::cluster"), lower_use_of_cluster(code);
        Type type = code.take_type();
        code.opcode == "mapa" ? code.copy(code.write(0, type), code.read(1, type))
                              : code.copy(code.write(0, types::b32), code.constant(0, false));
    });
}

}  // namespace cuferry::cpu
