// Calls, by name and through pointers.
#include "built_ins.h"

namespace cuferry::cpu {
namespace {

const Op* run_call(Team& team, const Op* op) {
    const Function& callee = *op->get<const Function*>();
    if (callee.parameters.size() > op->in.size())
        team.fail("trap", op, team.active.low, "a function is called with too few arguments");
    return team.call(op, callee, team.active), team.pick();
}

// The pointer is the last operand.
const Op* run_indirect_call(Team& team, const Op* op) {
    const Register& pointer = team.registers[op->in.back()];
    for (Mask left = team.active; left;) {
        unsigned first = left.first();
        Address address = team.value(pointer, first);
        auto found = team.code.by_address.find(address);
        if (address < null_page) {
            team.fail("null-pointer", op, first, "a function is called through a null pointer");
        } else if (found == team.code.by_address.end() ||
                   found->second->parameters.size() >= op->in.size()) {
            team.fail("host-pointer-on-device", op, first,
                      "a call goes through a pointer that is no device function of this module, or "
                      "none of that type",
                      "Take the function's address, or build the object, in device code of the "
                      "same module. The host's own pointers to functions mean nothing to a GPU.");
        }
        Mask same;
        left.each([&](unsigned lane) {
            if (team.value(pointer, lane) == address) same.add(lane);
        });
        team.call(op, *found->second, same);
        left -= same;
    }
    return team.pick();
}

Slots pieces_of(Lowering& code, const Operand& list) {
    Slots all;
    for (const Operand& each : list.parts) {
        const Slots* pieces = code.pieces(code.named(each.name).variable);
        if (!pieces) code.lack();
        all.insert(all.end(), pieces->begin(), pieces->end());
    }
    return all;
}

std::string missing(Text name) {
    bool is_runtime = name.substr(0, 4) == "cuda" || name.substr(0, 6) == "__cuda";
    if (!is_runtime) return "a call of `" + plain_name(name) + "`, which no file defines";
    bool is_renamed = name.substr(0, 10) == "__cudaCDP2";
    return (is_renamed ? "`cuda" : "`") + std::string(name.substr(10 * is_renamed)) +
           "` in device code";
}

void lower_call(Lowering& code) {
    code.take("uni");
    Size next = 0;
    auto list = [&] {
        bool is_there = next < code.operand_count() && code.operand(next).kind == Operand::list;
        return is_there ? pieces_of(code, code.operand(next++)) : Slots{};
    };
    Slots out = list();
    const Operand& target = code.operand(next++);
    Slots in = list();
    if (code.register_of(target)) {
        code.kernel.calls_indirectly();
        code.function.indirect_calls.push_back(in.size());
        in.push_back(code.read(target, types::b64));
        code.emit(run_indirect_call, out, in, Role::call).pauses = true;
        return;
    }
    const Symbol* symbol = code.named(target.name).symbol;
    if (!symbol || !symbol->function || symbol->function->is_kernel) code.lack();
    if (!symbol->is_defined()) {
        return lower_built_in(code, target.name, out, in) ? void()
                                                          : code.lack(missing(target.name));
    }
    const Function* callee = &code.kernel.function(*symbol);
    code.function.callees.push_back(callee);
    code.emit(run_call, out, in, Role::call, callee).pauses = true;
}

}  // namespace

void lower_entry(Lowering& code) {
    if (&code.function == &code.code.functions[0]) return;
    for (const ptx::Variable& parameter : code.heading.parameters) {
        const Slots* pieces = code.pieces(&parameter);
        if (!pieces) code.lack();
        code.function.parameters.insert(code.function.parameters.end(), pieces->begin(),
                                        pieces->end());
    }
}

void add_calls(Handlers& handlers) { handlers.add({"call"}, lower_call); }

}  // namespace cuferry::cpu
