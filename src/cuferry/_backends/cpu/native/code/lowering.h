// Turns a function's instructions into ops. The handlers in ops/ say what each opcode means.
#pragma once

#include <tuple>
#include <utility>

#include "draft.h"

namespace cuferry::cpu {

using ptx::Operand;
using ptx::Text;
using ptx::Type;

class Lowering;
using Handler = void (*)(Lowering&);

// An opcode's handlers are tried in turn, until one takes all its modifiers and does not `lack`.
class Handlers {
public:
    void add(std::initializer_list<Text> opcodes, Handler handler) {
        for (Text opcode : opcodes) table[opcode].push_back(handler);
    }

    std::unordered_map<Text, std::vector<Handler>> table;
};

// ops/ defines these six.
const Handlers& all_handlers();
const char* spelling_of(Run run);  // for `Op::function`
// Empty if there is no such special register.
std::optional<Slot> lower_special(Lowering& code, Text name);
// For an instruction whose meaning is known only if each cluster has one block.
void lower_use_of_cluster(Lowering& code);
void lower_entry(Lowering& code);
void lower_lacking(Lowering& code, std::string what);

class KernelLowering;

class Lowering {
public:
    // A name that is no register.
    struct Named {
        const ptx::Variable* variable = nullptr;
        const Symbol* symbol = nullptr;
    };

    Lowering(KernelLowering& kernel, Function& function);
    void run();

    KernelLowering& kernel;
    Code& code;
    Function& function;
    const ptx::Function& heading;

    // The instruction.

    Text opcode;
    const ptx::Statement* statement = nullptr;

    // Gives up on it. `what` describes it in the error, in place of its spelling.
    [[noreturn]] void lack(std::string what = "");
    bool in_library() const { return place_ && place_->in_library; }
    bool has_modifiers() const { return !modifiers_.empty(); }
    bool has(Text modifier) const;
    // Each of these removes what it finds from the modifiers.
    bool take(Text modifier);
    int take_one(std::initializer_list<Text> choices);  // its number, or -1
    Text take_starting(Text prefix);
    void take_all() { modifiers_.clear(); }
    Type take_type();  // the first that is left
    Size operand_count() const { return statement->operands.size(); }
    const Operand& operand(Size number) const;
    // The elements of a vector or of a `a|b` pair, or else the operand alone.
    std::vector<const Operand*> elements(Size number) const;

    // Registers. One of up to 32 bits is narrow, and the bits above its type's may hold anything.
    // A predicate is 0 or 1.

    // A register, a number, a special register or a variable's address.
    Slot read(const Operand& operand, Type type);
    Slot read(Size number, Type type) { return read(operand(number), type); }
    // If the register is wider than the type, the result is extended as the type says.
    Slot write(const Operand& operand, Type type);
    Slot write(Size number, Type type) { return write(operand(number), type); }
    // The halves of a register of 128 bits.
    Slots halves(const Operand& operand);
    Slot constant(Word value, bool wide, Provenance provenance = {});
    Slot temporary(bool wide);
    Slot carry() { return carry_ ? *carry_ : *(carry_ = temporary(false)); }  // of `add.cc`
    bool is_wide(Slot slot) const { return draft_.registers[slot].wide; }
    std::optional<Word> value_of(Slot slot) const;
    // The op of this block that gave a register its value, if that op's operands have kept theirs.
    const Op* source_of(Slot slot) const;
    // Null if the operand is no register.
    const ptx::Variable* register_of(const Operand& operand) const;
    Named named(Text name) const;

    // Ops. A reference to one lasts until the next is emitted.

    Op& emit(Run run, Slots out, Slots in, Role role = Role::number);
    template <class Detail>
    Op& emit(Run run, Slots out, Slots in, Role role, Detail detail) {
        Op& op = emit(run, std::move(out), std::move(in), role);
        op.detail = std::make_shared<const Detail>(std::move(detail));
        return op;
    }
    // ops/ defines these. `convert` extends the bits of `from_type`, or negates a predicate.
    void copy(Slot to, Slot from);
    void convert(Slot to, Slot from, Type from_type);
    Slot add(Slot a, Word amount);

    // Takes the modifiers for a space, an order, a scope and the caches.
    Access& access(unsigned size, bool reads, bool writes);
    // The same with no modifiers, for an instruction that has several or is a function.
    Access& access(Access::Space space, unsigned size, bool reads, bool writes);
    // The register for `[address]`, whose offset goes to the access. It must be the op's first.
    Slot address(const Operand& operand, Access& access);

    // Parameters of functions and of calls lie in wide registers, 8 bytes in each. Null for any
    // other variable.
    const Slots* pieces(const ptx::Variable* variable);
    // Empty unless it is a parameter of the kernel.
    std::optional<Size> parameter_offset(const ptx::Variable* variable) const;
    // Its offset in the frame.
    Size reserve_local(const ptx::Variable& variable);
    // Of a local variable or a parameter. ops/ defines it.
    Slot address_in_frame(const ptx::Variable& variable);
    const ptx::Body& body() const { return body_; }

    // Control flow.

    u32 block_at(Text label);
    std::vector<u32> branch_table(Text label);
    u32 new_block();
    // The last op that was emitted ends its block. The next instruction starts `next`.
    void end_block(std::vector<u32> successors, std::optional<u32> next = {});
    // The instruction's predicate, for a handler that tests it itself. It is 1 to go ahead, unless
    // `statement->guard_negated`.
    Slot guard();
    // ops/ defines these.
    static const Run jump;
    void branch(Slot condition, u32 if_true, u32 if_false, u32 next);
    void leave();

private:
    struct Lacking {
        std::string what;
    };

    void lower(const ptx::Statement& statement);
    void try_handlers();
    std::pair<const ptx::Variable*, unsigned> find_register(Text name) const;
    const ptx::Variable* find_variable(Text name) const;
    Slot register_slot(Text name, unsigned half = 0);
    Slot address_of_name(Text name);
    Slot literal(const Operand& operand, Type type);
    const ptx::Statement& labelled(Text label) const;
    u32 block_of(const ptx::Statement& label);
    const Place* place_of(int location);

    Draft draft_;
    ptx::Body body_;
    u32 block_ = 0;
    std::optional<Slot> carry_;
    unsigned scope_ = 0;
    const Place* place_ = nullptr;
    std::vector<Text> modifiers_;
    std::vector<std::tuple<Slot, Slot, Type>> conversions_;  // that follow the instruction
    std::map<std::tuple<const ptx::Variable*, Word>, Slot> registers_;
    std::map<std::tuple<Word, bool, int, Word>, Slot> constants_;
    std::map<const ptx::Variable*, Slots> pieces_;
    std::map<const ptx::Variable*, Size> locals_;
    std::map<const ptx::Statement*, u32> labels_;
    std::vector<const Place*> places_;
};

// Gathers the functions and shared variables that a kernel reaches.
class KernelLowering {
public:
    KernelLowering(const Symbol& symbol, const Signature& signature);

    std::unique_ptr<Code> code = std::make_unique<Code>();
    const Signature& signature;

    // It is lowered later, if it has not been.
    const Function& function(const Symbol& symbol);
    // Adds every function that a pointer may lead to.
    void calls_indirectly();
    Size shared_variable(const ptx::Variable& variable);  // its number

    bool finds_grid_workspace = false;

private:
    void find_recursion();

    const Symbol& symbol_;
    std::map<const Symbol*, const Function*> functions_;
    std::map<std::pair<const void*, Text>, Size> shared_;
    bool calls_indirectly_ = false;
};

}  // namespace cuferry::cpu
