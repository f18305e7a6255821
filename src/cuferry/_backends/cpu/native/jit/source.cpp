#include "source.h"

#include <set>

#include "../run/lanes.h"

namespace cuferry::cpu {
namespace {

using std::string;

string text(s64 number) { return std::to_string(number); }
string bits_type(Size bytes) { return "u" + text(8 * bytes); }

// Ops that both kinds of region have.
class Writer {
protected:
    explicit Writer(const Region& region)
        : region_(region), function_(*region.function), variables_(function_.variables()) {}

    string bits_of(Slot slot) const { return bits_type(function_.wide[slot] ? 8 : 4); }
    string type_of(Slot slot) const { return "Value<" + bits_of(slot) + ">"; }

    string read(Slot slot) {
        if (slot < variables_) return names_[slot];
        return type_of(slot) + format("(%luul)", function_.constants[slot - variables_].value);
    }

    string computed(const Op& op) {
        if (op.role == Role::copy) return read(op.in[0]) + ".bits";
        string call = string("compute<") + op.function + ">(";
        for (Slot slot : op.in) call += read(slot) + ",";
        return call.back() = ')', call;
    }

    static string element(const Op& op, const string& pointer, Size number) {
        Size size = op.access->size / (op.out.size() + op.in.size() - 1);
        return "element<" + bits_type(size) + ">(" + pointer + "+" + text(number * size) + ")";
    }

    string stores(const Op& op, const string& pointer) {
        string code;
        for (Size i = 1; i < op.in.size(); i++)
            code += element(op, pointer, i - 1) + "=" + read(op.in[i]) + ".bits;\n";
        return code;
    }

    string value(const Op& op) {
        bool is_same = op.role == Role::copy && bits_of(op.in[0]) == bits_of(op.out[0]);
        return is_same ? read(op.in[0]) : computed(op);
    }

    const Region& region_;
    const Function& function_;
    const Size variables_;
    std::map<Slot, string> names_;
};

class FusedWriter : Writer {
public:
    explicit FusedWriter(const Variant& variant) : Writer(variant.region), variant_(variant) {}

    string write() {
        for (Size i = 0; i < region_.inputs.size(); i++) {
            Slot slot = region_.inputs[i];
            s64 form = variant_.key[1 + i];
            define(slot, form != Register::uniform,
                   form == Register::varying  ? lane_of(slot)
                   : form == Register::affine ? next_index(slot)
                                              : next_word());
        }
        for (const Op* op = region_.first; op < region_.first + variant_.key[0]; op++) {
            bool varies = variant_.varies[op - region_.first];
            if (!op->access) {
                define(op->out[0], varies, value(*op));
                continue;
            }
            string pointer = next_pointer();
            for (Size i = 0; i < op->out.size(); i++)
                define(op->out[i], varies, element(*op, pointer, i));
            each_lane_ += stores(*op, pointer);
        }
        for (auto [slot, varies] : variant_.outputs) {
            (varies ? each_lane_ : once_) +=
                (varies ? lane_of(slot) : next_word()) + "=" + read(slot) + ".bits;\n";
        }
        return "(Word* words,const LaneRun* run,Size runs){\n" + once_ + "for(;runs--;run++){\n" +
               each_run_ + "[=](s64 n" + parameters_ +
               ")__attribute__((flatten)){for(s64 i=0;i<n;i++){\n" + each_lane_ + "}}(run->count" +
               arguments_ + ");}}\n";
    }

private:
    string next_word() { return "words[" + text(words_++) + "]"; }

    void define(Slot slot, bool varies, const string& value) {
        string name = names_[slot] = "v" + text(values_++);
        (varies ? each_lane_ : once_) += type_of(slot) + " " + name + "=" + value + ";\n";
    }

    // The engine has made sure that no other pointer reaches what is written through it. g++ heeds
    // `__restrict` only on parameters, and under `ivdep` it reorders one lane's own accesses.
    void add_pointer(const string& type, const string& name, const string& value) {
        parameters_ += "," + type + "* __restrict " + name, arguments_ += "," + value;
    }

    string lane_of(Slot slot) {
        string name = "lanes" + text(slot), word = next_word();
        if (pointed_.insert(slot).second)
            add_pointer(bits_of(slot), name, "(" + bits_of(slot) + "*)" + word + "+run->first");
        return name + "[i]";
    }

    string next_index(Slot slot) {
        string base = next_word(), dx = next_word(), dy = next_word(), name = text(slot);
        each_run_ += bits_of(slot) + " start" + name + "=" + base + "+run->column*" + dx +
                     "+run->row*" + dy + ",dx" + name + "=" + dx + ";\n";
        return "start" + name + "+" + bits_of(slot) + "(i)*dx" + name;
    }

    string next_pointer() {
        s64 number = accesses_++;
        auto [step, leader, offset, is_uniform] = variant_.accesses[number];
        string base = next_word(), dx = next_word(), dy = next_word(), name = text(leader);
        if (is_uniform) return "(char*)" + base;
        if (leader == number) {
            steps_[leader] = step == AccessKey::given ? "step" + name : text(step);
            each_run_ += "s64 step" + name + "=" + dx + ";\n";
            add_pointer("char", "row" + name,
                        "(char*)(" + base + "+run->column*" + dx + "+run->row*" + dy + ")");
        }
        return "row" + name + "+i*" + steps_[leader] + "+" + text(offset);
    }

    const Variant& variant_;
    string once_, each_run_, each_lane_, parameters_, arguments_;
    std::map<s64, string> steps_;
    Size words_ = 0, values_ = 0, accesses_ = 0;
    std::set<Slot> pointed_;
};

class LoopWriter : Writer {
public:
    explicit LoopWriter(const Variant& variant) : Writer(variant.region) {}

    string write() {
        // Inputs are fetched a lane ahead, or they would add to the cost of mispredicting its end.
        string lane, ahead, fetch;
        for (Size i = 0; i < region_.inputs.size(); i++) {
            string input = "call.inputs[" + text(i) + "]", name = "input" + text(i);
            Slot slot = region_.inputs[i];
            ahead += bits_of(slot) + " " + name + ";", lane += declare(slot) + "=" + name + ";\n";
            fetch += name + "=((const " + bits_of(slot) + "*)" + input + ".data)[*next&" + input +
                     ".mask];\n";
        }
        lane += "next+=left>1;" + fetch;
        for (const Op* op = region_.first; op < region_.end; op++) {
            for (const Slots* slots : {&op->in, &op->out}) {
                for (Slot slot : *slots)
                    lane += slot >= variables_ || names_.count(slot) ? "" : declare(slot) + ";\n";
            }
        }
        for (const Op* op = region_.first; op < region_.end; op++)
            lane += "op" + number(op) + ":{" + statement(*op) + "}\n";
        for (Size i = 0; i < region_.exits.size(); i++) {
            const auto& [to, outputs] = region_.exits[i];
            lane += "exit" + number(to) + ":";
            for (Size k = 0; k < outputs.size(); k++)
                lane += "outputs[" + text(k) + "][lane]=" + read(outputs[k]) + ".bits;";
            lane += "call.exits[" + text(i) + "][lane/32]|=1u<<lane%32;continue;\n";
        }
        string groups = text(windows_ + 1);
        return "(LoopCall& call){s64 budget=call.budget;auto outputs=call.outputs;\n"
               "alignas(32) char aside[32];Window windows[" +
               groups + "]={};bool holds[" + groups + "];char* hosts[" + groups +
               "];\n"
               "const u16* next=call.lane;" +
               ahead + fetch + "for(Size left=call.end-next;left;left--){Size lane=*next;\n" +
               lane + "}call.budget=budget;return -1;}\n";
    }

private:
    string number(const Op* op) const { return text(op - region_.first); }
    string declare(Slot slot) { return type_of(slot) + " " + (names_[slot] = "v" + text(slot)); }
    string stop(const Op& op) const { return "{call.budget=budget;return " + number(&op) + ";}"; }

    string jump(const Op& from, const Op* to) const {
        if (to >= region_.end) return "goto exit" + number(to) + ";";
        if (to > &from) return "goto op" + number(to) + ";";
        return "{if(__builtin_expect((budget-=" + text(&from - to + 1) + ")<0,0))goto exit" +
               number(to) + ";goto op" + number(to) + ";}";
    }

    string statement(const Op& op) {
        if (op.role == Role::marker) return "";
        if (op.role == Role::divisor) return "if(!" + read(op.in[0]) + ".bits)" + stop(op);
        if (op.access) return access(op);
        if (op.role != Role::jump) return read(op.out[0]) + "=" + value(op) + ";";
        if (op.in.empty()) return jump(op, op.targets[0]);
        return "if(" + read(op.in[0]) + ".bits)" + jump(op, op.targets[0]) + "else " +
               jump(op, op.targets[1]);
    }

    // Accesses at fixed distances from one pointer, as in a loop that is unrolled, share one test.
    void group_with(const Op& leader) {
        const Access& first = *leader.access;
        Group group{text(windows_++), &leader, s64(first.offset), s64(first.offset)};
        std::vector<const Op*> members;
        // Only the first op of a block has `live`, and no jump leads to any other.
        for (const Op* op = &leader; op < region_.end && (op == &leader || !op->live); op++) {
            const Access* other = op->access;
            s64 offset = other ? other->offset : 0;
            if (other && op->in[0] == leader.in[0] && other->space == first.space &&
                other->writes == first.writes && other->size == first.size &&
                other->alignment == first.alignment &&
                (offset - first.offset) % first.alignment == 0 &&
                std::abs(offset - s64(first.offset)) < 4096 &&
                other->provenance == first.provenance && !groups_.count(op)) {
                members.push_back(op);
                group.low = std::min(group.low, offset), group.high = std::max(group.high, offset);
            }
            if (std::count(op->out.begin(), op->out.end(), leader.in[0])) break;
        }
        for (const Op* op : members) groups_[op] = group;
    }

    string access(const Op& op) {
        if (!groups_.count(&op)) group_with(op);
        const auto& [name, leader, low, high] = groups_[&op];
        const Access& access = *op.access;
        auto address = [&](Word offset) {
            string at = read(op.in[0]) + format(".bits+%luul", offset);
            if (access.space < Access::shared) return at;
            return text(access.space == Access::shared ? shared_window : local_window) + "+u32(" +
                   at + ")";
        };
        string window = "windows[" + name + "]", code;
        if (&op == leader) {
            code = "Address at=" + address(low) + ";holds[" + name + "]=" + window + ".holds(at," +
                   text(access.alignment) + ");hosts[" + name + "]=(char*)(at" +
                   (access.space == Access::global ? "" : "+" + window + ".to_host") + ");\n";
        }
        string slowly = "!call.access(call," + number(&op) + "," + address(access.offset) + "," +
                        text(high - low) + "," + window + ",aside)";
        code += "char* p=hosts[" + name + "]+" + text(access.offset - low) +
                ";if(__builtin_expect(!holds[" + name + "],0)){";
        if (access.writes)
            return code + stores(op, "aside") + "if(" + slowly + ")" + stop(op) + "}else{" +
                   stores(op, "p") + "}";
        code += "if(" + slowly + ")" + stop(op) + "p=aside;}\n";
        for (Size i = 0; i < op.out.size(); i++)
            code += read(op.out[i]) + "=" + element(op, "p", i) + ";";
        return code;
    }

    struct Group {
        string name;
        const Op* leader;
        s64 low, high;  // of its offsets
    };
    std::map<const Op*, Group> groups_;
    Size windows_ = 0;
};

}  // namespace

string write_function(const string& name, const Variant& variant) {
    string start = "extern \"C\" [[gnu::flatten]] ";
    return variant.region.kind == Region::fused
               ? start + "void " + name + FusedWriter(variant).write()
               : start + "int " + name + LoopWriter(variant).write();
}

}  // namespace cuferry::cpu
