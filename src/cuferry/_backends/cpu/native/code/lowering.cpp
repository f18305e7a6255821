#include "lowering.h"

#include <charconv>

#include "contraction.h"

namespace cuferry::cpu {
namespace {

constexpr Size most_piece_bytes = 1 << 20;

bool is_library(const std::string& file) {
    for (const char* part :
         {"/include/cccl/", "/include/cub/", "/include/thrust/", "/include/cuda/", "/cub/cub/",
          "/thrust/thrust/", "/cooperative_groups", "/include/curand", "/include/crt/"}) {
        if (file.find(part) != file.npos) return true;
    }
    return false;
}

bool is_intrinsic(const std::string& file) {
    for (const char* part : {"/include/sm_", "/include/device_", "/include/cuda_"}) {
        if (file.find(part) != file.npos) return true;
    }
    return false;
}

}  // namespace

Lowering::Lowering(KernelLowering& kernel, Function& function)
    : kernel(kernel),
      code(*kernel.code),
      function(function),
      heading(*function.symbol->function),
      draft_{function, {}, {}, jump},
      body_(ptx::parse_body(*function.symbol->unit->syntax, heading)) {}

void Lowering::run() {
    contract(*function.symbol->unit->syntax, body_);
    for (auto* list : {&heading.results, &heading.parameters}) {
        for (const ptx::Variable& each : *list) body_.scopes[0].variables.emplace(each.name, &each);
    }
    for (int location = 0; location < int(body_.locations.size()); location++) place_of(location);
    place_ = function.place = places_.empty() ? nullptr : places_[0];
    block_ = new_block();
    // The compiler's own arrays come first, since its code gives their offsets in the frame.
    for (const ptx::Variable& each : body_.variables) {
        if (each.space == "local") reserve_local(each);
    }
    try {
        lower_entry(*this);
    } catch (const Lacking&) {
        lower_lacking(*this, "the parameters of `" + plain_name(heading.name) + "`");
    }
    for (const ptx::Statement& each : body_.statements) lower(each);
    try {
        leave();
    } catch (const Lacking&) {
        throw BadPtx("`" + plain_name(heading.name) + "` returns a value that no call can take");
    }
    order_blocks(draft_);
    simplify(draft_);
    analyse(draft_, code);
    find_regions(draft_, code);
    assign_slots(draft_);
    finish_regions(function);
    function.stack_bytes += function.local_bytes;
}

const Place* Lowering::place_of(int location) {
    if (location < 0) return function.place;
    if (Size(location) < places_.size()) return places_[location];
    static const std::string nowhere;
    auto [number, line, column, inlined_at] = body_.locations[location];
    const auto& files = function.symbol->unit->syntax->files;
    const std::string& file = files.count(number) ? files.at(number) : nowhere;
    const Place* caller = inlined_at < 0 ? nullptr : places_[inlined_at];
    bool in_library = is_library(file) || (caller && caller->in_library && is_intrinsic(file));
    code.places.push_back({&file, line, column, caller, in_library, is_intrinsic(file)});
    return places_.emplace_back(&code.places.back());
}

void Lowering::lower(const ptx::Statement& next) {
    statement = &next, scope_ = next.scope, place_ = place_of(next.location);
    auto go_on_to = [&](u32 block) { emit(jump, {}, {}, Role::jump), end_block({block}, block); };
    if (!next.label.empty()) return go_on_to(block_of(next));
    opcode = next.spelling.substr(0, next.spelling.find('.'));
    std::optional<u32> after;
    try {
        if (!next.guard.empty() && opcode != "bra") {
            Slot condition = guard();
            u32 guarded = new_block();
            after = new_block();
            next.guard_negated ? branch(condition, *after, guarded, guarded)
                               : branch(condition, guarded, *after, guarded);
        }
        try_handlers();
    } catch (const Lacking& lacking) {
        std::string spelling = "the PTX instruction `" + std::string(next.spelling) + "`";
        lower_lacking(*this, lacking.what.empty() ? spelling : lacking.what);
    }
    if (after) go_on_to(*after);
}

void Lowering::try_handlers() {
    Lacking reason;
    auto found = all_handlers().table.find(opcode);
    if (found == all_handlers().table.end()) throw reason;
    for (Handler handler : found->second) {
        modifiers_.clear(), conversions_.clear();
        for (Text rest = statement->spelling.substr(opcode.size()); !rest.empty();) {
            modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
            rest.remove_prefix(modifiers_.back().size() + 1);
        }
        u32 block = block_;
        Size before = draft_.blocks[block].ops.size();
        try {
            handler(*this);
            if (!modifiers_.empty()) lack();
            for (auto [to, from, type] : conversions_) convert(to, from, type);
            return;
        } catch (const Lacking& lacking) {
            if (reason.what.empty()) reason = lacking;
            draft_.blocks[block_ = block].ops.resize(before);
            draft_.blocks[block].successors.clear();
        }
    }
    throw reason;
}

void Lowering::lack(std::string what) { throw Lacking{std::move(what)}; }

bool Lowering::has(Text modifier) const {
    return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Lowering::take(Text modifier) {
    auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
    return found != modifiers_.end() && (modifiers_.erase(found), true);
}

int Lowering::take_one(std::initializer_list<Text> choices) {
    for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
        auto found = std::find(choices.begin(), choices.end(), *modifier);
        if (found != choices.end()) return modifiers_.erase(modifier), found - choices.begin();
    }
    return -1;
}

Text Lowering::take_starting(Text prefix) {
    for (Text modifier : modifiers_) {
        if (modifier.substr(0, prefix.size()) == prefix) return take(modifier), modifier;
    }
    return {};
}

Type Lowering::take_type() {
    for (Text modifier : modifiers_) {
        if (Type type = ptx::type_named(modifier)) return take(modifier), type;
    }
    lack();
}

const Operand& Lowering::operand(Size number) const {
    if (number >= operand_count()) throw Lacking{};
    return statement->operands[number];
}

std::vector<const Operand*> Lowering::elements(Size number) const {
    const Operand& whole = operand(number);
    if (whole.kind != Operand::vector && whole.kind != Operand::pair) return {&whole};
    if (whole.parts.empty()) throw Lacking{};
    std::vector<const Operand*> parts;
    for (const Operand& part : whole.parts) parts.push_back(&part);
    return parts;
}

const ptx::Variable* Lowering::find_variable(Text name) const {
    for (unsigned scope = scope_;; scope = body_.scopes[scope].parent) {
        const auto& variables = body_.scopes[scope].variables;
        auto found = variables.find(name);
        if (found != variables.end() && !found->second->numbered) return found->second;
        if (scope == 0) return nullptr;
    }
}

std::pair<const ptx::Variable*, unsigned> Lowering::find_register(Text name) const {
    Size digits = name.find_last_not_of("0123456789") + 1;
    unsigned number = ~0u;
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    for (unsigned scope = scope_;; scope = body_.scopes[scope].parent) {
        const auto& variables = body_.scopes[scope].variables;
        auto found = variables.find(name.substr(0, digits));
        if (found != variables.end() && number < found->second->numbered)
            return {found->second, number};
        found = variables.find(name);
        if (found != variables.end() && !found->second->numbered) {
            return {found->second->space == "reg" ? found->second : nullptr, 0};
        }
        if (scope == 0) return {};
    }
}

const ptx::Variable* Lowering::register_of(const Operand& operand) const {
    return operand.kind == Operand::named ? find_register(operand.name).first : nullptr;
}

Lowering::Named Lowering::named(Text name) const {
    if (const ptx::Variable* variable = find_variable(name)) return {variable};
    const Symbol* symbol = function.symbol->unit->find(name);
    return {symbol ? symbol->variable : nullptr, symbol};
}

Slot Lowering::register_slot(Text name, unsigned half) {
    auto [variable, number] = find_register(name);
    if (!variable || variable->vector > 1) lack();
    auto [entry, is_new] = registers_.try_emplace({variable, Word(number) * 2 + half});
    return is_new ? entry->second = temporary(variable->type.is_wide()) : entry->second;
}

Slots Lowering::halves(const Operand& operand) {
    const ptx::Variable* variable = register_of(operand);
    if (!variable || variable->type.width != 128) lack();
    return {register_slot(operand.name, 0), register_slot(operand.name, 1)};
}

Slot Lowering::temporary(bool wide) {
    draft_.registers.push_back({wide});
    return draft_.registers.size() - 1;
}

Slot Lowering::constant(Word value, bool wide, Provenance provenance) {
    if (!wide) value = u32(value);
    auto [entry, is_new] = constants_.try_emplace({value, wide, provenance.kind, provenance.id});
    if (is_new) draft_.registers[entry->second = temporary(wide)] = {wide, true, value, provenance};
    return entry->second;
}

std::optional<Word> Lowering::value_of(Slot slot) const {
    const VirtualRegister& found = draft_.registers[slot];
    return found.is_constant ? std::optional(found.value) : std::nullopt;
}

Slot Lowering::literal(const Operand& operand, Type type) {
    Word bits = operand.value;
    if (type.kind == Type::predicate) return constant(bits != 0, false);
    bool is_single = type.name == "f32", is_double = type.name == "f64";
    if (operand.kind == Operand::integer && (is_single || is_double)) {
        bits = is_single ? bit_cast<u32>(float(s64(bits))) : bit_cast<u64>(double(s64(bits)));
    } else if (operand.kind == Operand::real64 && !type.is_wide()) {
        bits = bit_cast<u32>(float(bit_cast<double>(bits)));
    } else if (operand.kind == Operand::real32 && is_double) {
        bits = bit_cast<u64>(double(bit_cast<float>(u32(bits))));
    }
    return constant(bits, type.is_wide());
}

Slot Lowering::read(const Operand& operand, Type type) {
    if (operand.kind == Operand::vector && operand.parts.size() == 1)
        return read(operand.parts[0], type);
    if (operand.kind > Operand::real64 || type.width > 64) lack();
    if (operand.kind != Operand::named) return literal(operand, type);
    if (operand.negated && type.kind != Type::predicate) lack();
    Slot slot;
    if (register_of(operand)) {
        slot = register_slot(operand.name);
    } else if (auto special = lower_special(*this, operand.name)) {
        slot = *special;
    } else {
        slot = address_of_name(operand.name);
    }
    if (operand.value) slot = add(slot, operand.value);
    if (is_wide(slot) == type.is_wide() && !operand.negated) return slot;
    if (VirtualRegister known = draft_.registers[slot]; known.is_constant && !operand.negated) {
        return constant(known.value, type.is_wide(), known.provenance);
    }
    Slot result = temporary(type.is_wide());
    convert(result, slot, operand.negated ? type : ptx::type_named("u32"));
    return result;
}

Slot Lowering::write(const Operand& operand, Type type) {
    if (operand.kind == Operand::vector && operand.parts.size() == 1)
        return write(operand.parts[0], type);
    if (operand.kind != Operand::named || operand.negated || type.width > 64) lack();
    if (operand.name == "_") return temporary(type.is_wide());
    Slot slot = register_slot(operand.name);
    unsigned width = register_of(operand)->type.width;
    if (width > 64 || (type.is_wide() && !is_wide(slot))) lack();
    if (width <= type.width) return slot;
    if (type.kind == Type::predicate) lack();
    conversions_.emplace_back(slot, temporary(false), type);
    return std::get<1>(conversions_.back());
}

Slot Lowering::address_of_name(Text name) {
    auto [variable, symbol] = named(name);
    if (symbol && symbol->function) return constant(symbol->address, true);
    if (!variable)
        lack("`" + std::string(name) + "` in the PTX instruction `" +
             std::string(statement->spelling) + "`");
    if (variable->space == "shared") {
        Size number = kernel.shared_variable(*variable);
        return constant(code.shared[number].bytes.start, true, {Provenance::shared, number});
    }
    if (variable->space == "local" || variable->space == "param")
        return address_in_frame(*variable);
    if (!symbol || !symbol->address)
        lack("code that uses `" + plain_name(name) + "`, which no file defines");
    return constant(symbol->address, true, {Provenance::variable, symbol->address});
}

Size Lowering::reserve_local(const ptx::Variable& variable) {
    auto [entry, is_new] = locals_.try_emplace(&variable);
    if (is_new) {
        function.local_alignment = std::max(function.local_alignment, variable.alignment);
        entry->second = round_up(function.local_bytes, std::max<Size>(variable.alignment, 8));
        function.local_bytes =
            entry->second + round_up(variable.size, variable.space == "param" ? 8 : 1);
    }
    return entry->second;
}

Op& Lowering::emit(Run run, Slots out, Slots in, Role role) {
    Op& op = draft_.blocks[block_].ops.emplace_back();
    op.run = run, op.out = std::move(out), op.in = std::move(in);
    op.role = role, op.place = place_, op.function = spelling_of(run);
    return op;
}

const Op* Lowering::source_of(Slot slot) const {
    constexpr Size farthest = 16;
    const std::vector<Op>& ops = draft_.blocks[block_].ops;
    Slots written;
    for (auto op = ops.rbegin(); op < ops.rbegin() + std::min(farthest, ops.size()); ++op) {
        written.insert(written.end(), op->out.begin(), op->out.end());
        if (!std::count(op->out.begin(), op->out.end(), slot)) continue;
        auto changed =
            std::find_first_of(op->in.begin(), op->in.end(), written.begin(), written.end());
        return changed == op->in.end() ? &*op : nullptr;
    }
    return nullptr;
}

Access& Lowering::access(Access::Space space, unsigned size, bool reads, bool writes) {
    Access& access = code.accesses.emplace_back();
    access.space = space, access.size = access.alignment = size;
    access.reads = reads, access.writes = writes;
    access.needed_elements = reads;
    access.site = code.accesses.size() - 1, access.place = place_;
    return access;
}

Access& Lowering::access(unsigned size, bool reads, bool writes) {
    constexpr Access::Space spaces[] = {Access::generic, Access::global, Access::global,
                                        Access::global,  Access::global, Access::local,
                                        Access::shared,  Access::shared, Access::shared};
    int space = take_one({"global", "const", "param", "param::entry", "local", "shared",
                          "shared::cta", "shared::cluster"});
    Access& made = access(spaces[space + 1], size, reads, writes);
    // To the memory model, a volatile access is a relaxed one with the system's scope.
    int order = take_one({"relaxed", "acquire", "release", "acq_rel"});
    made.is_volatile = take("volatile") | take("mmio");
    made.strong = order >= 0 || made.is_volatile;
    made.acquires = order == 1 || order == 3, made.releases = order >= 2;
    int scope = take_one({"cta", "cluster", "gpu", "sys"});
    made.scope = scope == 3 || (scope < 0 && made.is_volatile) ? Scope::system
                 : scope == 0                                  ? Scope::block
                                                               : Scope::device;
    take("weak"), take("nc"), take_one({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    while (!take_starting("L1::").empty() || !take_starting("L2::").empty()) {
    }
    return made;
}

Slot Lowering::address(const Operand& operand, Access& access) {
    if (operand.kind != Operand::address || operand.parts.size() != 1) lack();
    Operand base = operand.parts[0];
    if (base.kind != Operand::named) return read(base, ptx::type_named("u64"));
    access.offset = std::exchange(base.value, 0);
    if (register_of(base)) return register_slot(base.name);
    if (const ptx::Variable* variable = named(base.name).variable; variable && !access.space) {
        if (variable->space == "shared") access.space = Access::shared;
        if (variable->space == "local") access.space = Access::local;
    }
    return address_of_name(base.name);
}

const Slots* Lowering::pieces(const ptx::Variable* variable) {
    if (!variable || variable->space != "param" || parameter_offset(variable)) return nullptr;
    if (variable->size > most_piece_bytes) lack();
    auto [entry, is_new] = pieces_.try_emplace(variable);
    for (Size at = 0; is_new && at < variable->size; at += 8) {
        entry->second.push_back(temporary(true));
        draft_.registers.back().provenance = {Provenance::unknown};
    }
    return &entry->second;
}

std::optional<Size> Lowering::parameter_offset(const ptx::Variable* variable) const {
    const auto& all = heading.parameters;
    if (&function != &code.functions[0] || variable < all.data() ||
        variable >= all.data() + all.size())
        return {};
    return kernel.signature.parameters[variable - all.data()].start;
}

const ptx::Statement& Lowering::labelled(Text label) const {
    for (unsigned scope = scope_;; scope = body_.scopes[scope].parent) {
        auto found = body_.scopes[scope].labels.find(label);
        if (found != body_.scopes[scope].labels.end()) return body_.statements[found->second];
        if (scope == 0)
            throw Lacking{"a branch to `" + std::string(label) + "`, which is no label"};
    }
}

u32 Lowering::block_of(const ptx::Statement& label) {
    auto [entry, is_new] = labels_.try_emplace(&label);
    return is_new ? entry->second = new_block() : entry->second;
}

u32 Lowering::block_at(Text label) { return block_of(labelled(label)); }

std::vector<u32> Lowering::branch_table(Text label) {
    std::vector<u32> blocks;
    for (const Operand& target : labelled(label).operands) blocks.push_back(block_at(target.name));
    return blocks;
}

u32 Lowering::new_block() {
    draft_.blocks.emplace_back();
    return draft_.blocks.size() - 1;
}

void Lowering::end_block(std::vector<u32> successors, std::optional<u32> next) {
    draft_.blocks[block_].successors = std::move(successors);
    block_ = next ? *next : new_block();
}

Slot Lowering::guard() {
    Slot slot = register_slot(statement->guard);
    return is_wide(slot) ? lack(), slot : slot;
}

}  // namespace cuferry::cpu
