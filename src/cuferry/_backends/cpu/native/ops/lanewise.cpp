#include "lanewise.h"

namespace cuferry::cpu {
namespace {

constexpr Size most_values = 16;

const Op* run_per_lane(Team& team, const Op* op) {
    const PerLane& function = op->get<PerLane>();
    Register* registers = team.registers;
    Word in[most_values], out[most_values] = {};
    Size count = op->in.size();
    if (std::all_of(op->in.begin(), op->in.end(),
                    [&](Slot slot) { return registers[slot].form == Register::uniform; })) {
        for (Size i = 0; i < count; i++) in[i] = registers[op->in[i]].base;
        function(in, out);
        for (Size i = 0; i < op->out.size(); i++) team.assign(registers[op->out[i]], {out[i]});
        return op + 1;
    }
    Source sources[most_values];
    bool wide[most_values];
    for (Size i = 0; i < count; i++)
        sources[i] = team.source(registers[op->in[i]]), wide[i] = registers[op->in[i]].wide;
    for (Slot slot : op->out) team.target(registers[slot]);
    for (unsigned lane : team.active.list()) {
        for (Size i = 0; i < count; i++)
            in[i] = wide[i] ? *sources[i].at<u64>(lane) : *sources[i].at<u32>(lane);
        function(in, out);
        for (Size i = 0; i < op->out.size(); i++) registers[op->out[i]].put(lane, out[i]);
    }
    return op + 1;
}

std::unordered_map<Run, std::string>& spellings() {
    static auto* table = new std::unordered_map<Run, std::string>;  // threads may outlive `main`
    return *table;
}

}  // namespace

bool add_spelling(Run run, Text signature) {
    Size start = signature.find("= ") + 2;
    return spellings().emplace(run, signature.substr(start, signature.size() - 1 - start)).second;
}

const char* spelling_of(Run run) {
    auto found = spellings().find(run);
    return found == spellings().end() ? nullptr : found->second.c_str();
}

bool prepare(Team& team, const Op& op, Source* sources) {
    Register *registers = team.registers, &out = registers[op.out[0]];
    if (op.rule && !out.kept) {
        int forms = 0;
        for (Slot slot : op.in) forms |= registers[slot].form;
        Affine result;
        auto follows_rule = [&] { return op.rule(team, op, result); };
        if (forms < Register::varying &&
            (follows_rule() || (op.may_cut && team.cut(op) && follows_rule())))
            return out.set(result), true;
    }
    for (Slot slot : op.in) *sources++ = team.source(registers[slot]);
    return team.target(out), false;
}

void per_lane(Lowering& code, Slots out, Slots in, PerLane function) {
    if (out.size() > most_values || in.size() > most_values) code.lack();
    code.emit(run_per_lane, std::move(out), std::move(in), Role::number, std::move(function));
}

}  // namespace cuferry::cpu
