// Branches, returns and the ways for a thread to end.
#include "../run/team_memory.h"
#include "lanewise.h"

namespace cuferry::cpu {
namespace {

const Op* run_jump(Team& team, const Op* op) { return team.go(op, op->targets[0]); }

const Op* run_branch(Team& team, const Op* op) {
    Register& condition = team.registers[op->in[0]];
    if (condition.form == Register::uniform) return team.go(op, op->targets[!condition.base]);
    return team.split(op, team.where(condition), op->targets[0], op->targets[1]);
}

const Op* run_indexed_branch(Team& team, const Op* op) {
    std::map<const Op*, Mask> groups;
    for (unsigned lane : team.active.list()) {
        Word index = team.value(op->in[0], lane);
        if (index >= op->targets.size()) team.fail("trap", op, lane, "");
        groups[op->targets[index]].add(lane);
    }
    for (auto& [target, lanes] : groups) team.park(target, lanes);
    return team.fuel -= 8, team.pick();
}

const Op* run_return(Team& team, const Op* op) { return team.return_from(op); }
const Op* run_trap(Team& team, const Op* op) {
    team.fail("trap", op, team.active.low, "__trap() was called");
}
const Op* run_lacking(Team& team, const Op* op) {
    team.fail("unsupported", op, team.active.low, op->get<std::string>());
}

const Op* run_index_fault(Team& team, const Op* op) {
    unsigned lane = team.active.low;
    team.fail("out-of-bounds", op, lane,
              format("index %ld is outside a container of size %lu", team.value(op->in[0], lane),
                     team.value(op->in[1], lane)));
}

// Only a thread that is waiting for something sleeps.
const Op* run_sleep(Team& team, const Op* op) { return team.note_poll(Team::pause, 1), op + 1; }

const Op* run_save_stack(Team& team, const Op* op) {
    return team.assign(team.registers[op->out[0]], {team.frame->local_end}), op + 1;
}

const Op* run_restore_stack(Team& team, const Op* op) {
    Size end = team.value(op->in[0], team.active.low),
         least = team.frame->local_start + team.frame->function->local_bytes;
    // Lanes that are parked may still need theirs.
    if (team.active.size == team.frame->lanes_inside)
        team.grow_frame(op, std::clamp(end, least, team.frame->local_end));
    return op + 1;
}

const Op* run_allocate_stack(Team& team, const Op* op) {
    Size size = 0, start = round_up(team.frame->local_end, op->immediate);
    for (unsigned lane : team.active.list()) size = std::max(size, team.value(op->in[0], lane));
    team.grow_frame(op, start + std::min(size, 2 * most_local_bytes));
    return team.assign(team.registers[op->out[0]], {start}), op + 1;
}

void lower_branch(Lowering& code) {
    code.take("uni");
    if (code.has_modifiers()) code.lack();
    u32 target = code.block_at(code.operand(0).name);
    if (code.statement->guard.empty())
        return code.emit(run_jump, {}, {}, Role::jump), code.end_block({target});
    Slot condition = code.guard();
    u32 next = code.new_block();
    code.statement->guard_negated ? code.branch(condition, next, target, next)
                                  : code.branch(condition, target, next, next);
}

void lower_indexed_branch(Lowering& code) {
    code.take_all();
    std::vector<u32> targets = code.branch_table(code.operand(1).name);
    code.emit(run_indexed_branch, {}, {code.read(0, types::b32)}, Role::jump).is_index = true;
    code.end_block(targets);
}

void lower_end(Lowering& code) {
    code.take_all();
    // cuferry/containers.h declares these.
    Operand index{Operand::named, false, "cuferry_index"},
        size{Operand::named, false, "cuferry_size"};
    if (code.register_of(index) && code.register_of(size)) {
        code.emit(run_index_fault, {}, {code.read(index, types::b64), code.read(size, types::b64)},
                  Role::other);
    } else {
        code.emit(code.opcode == "exit" ? run_exit : run_trap, {}, {}, Role::other);
    }
    code.end_block({});
}

void lower_stack(Lowering& code) {
    Type type = code.take_type();
    code.take("local");
    if (code.opcode == "stackrestore")
        return void(code.emit(run_restore_stack, {}, {code.read(0, type)}, Role::other));
    if (code.opcode == "stacksave")
        return void(code.emit(run_save_stack, {code.write(0, type)}, {}, Role::other));
    Word alignment = code.operand_count() > 2 ? code.operand(2).value : 8;
    code.emit(run_allocate_stack, {code.write(0, type)}, {code.read(1, type)}, Role::other)
        .immediate = std::clamp<Word>(alignment, 8, 1 << 16);
    code.function.allocates_stack = true;
}

}  // namespace

const Op* run_exit(Team& team, const Op* op) { return team.exit(op); }

const Run Lowering::jump = run_jump;

void Lowering::branch(Slot condition, u32 if_true, u32 if_false, u32 next) {
    emit(run_branch, {}, {condition}, Role::jump);
    end_block({if_true, if_false}, next);
}

void Lowering::leave() {
    Slots results;
    for (const ptx::Variable& result : heading.results) {
        const Slots* parts = pieces(&result);
        if (!parts) lack();
        results.insert(results.end(), parts->begin(), parts->end());
    }
    emit(&function == &code.functions[0] ? run_exit : run_return, {}, results, Role::other);
    end_block({});
}

void lower_lacking(Lowering& code, std::string what) {
    code.emit(run_lacking, {}, {}, Role::other, std::move(what));
    code.end_block({});
}

void add_control(Handlers& handlers) {
    handlers.add({"bra"}, lower_branch);
    handlers.add({"brx"}, lower_indexed_branch);
    handlers.add({"ret"}, [](Lowering& code) { code.take_all(), code.leave(); });
    handlers.add({"exit", "trap", "brkpt"}, lower_end);
    handlers.add({"nanosleep"}, [](Lowering& code) {
        code.take_all(), code.emit(run_sleep, {}, {}, Role::other);
    });
    handlers.add({"alloca", "stacksave", "stackrestore"}, lower_stack);
}

}  // namespace cuferry::cpu
