// Links units, and gives their variables memory.
#include <set>

#include "code.h"

namespace cuferry::cpu {

struct Image::Contents {
    std::deque<LinkedUnit> units;
    std::deque<Symbol> symbols;
    std::vector<const Symbol*> variables;  // those that have memory
    std::mutex mutex;
    std::map<Address, std::optional<Kernel>> kernels;  // each is made when it is first wanted
    std::once_flag searched;
    std::vector<const Symbol*> addressed;

    ~Contents() {
        LockedMemory memory;
        for (const Symbol* each : variables) memory->release(*memory->find(each->address));
    }

    void link();
    void allocate(Symbol& symbol);
    void find_addressed();
    const Kernel* kernel_at(Address address) {
        std::lock_guard<std::mutex> lock(mutex);
        auto found = kernels.find(address);
        if (found == kernels.end()) return nullptr;
        if (!found->second) found->second.emplace(*reinterpret_cast<const Symbol*>(address));
        return &*found->second;
    }
    const Symbol* find(Size unit, ptx::Text name) const {
        return unit < units.size() ? units[unit].find(name) : nullptr;
    }
};

void Image::Contents::link() {
    using ptx::Linkage;
    auto name_of = [](const Symbol& s) { return s.function ? s.function->name : s.variable->name; };
    auto linkage_of = [](const Symbol& s) {
        return s.function ? s.function->linkage : s.variable->linkage;
    };
    std::unordered_map<ptx::Text, const Symbol*> shared;
    for (LinkedUnit& unit : units) {
        auto add = [&](const Symbol& symbol) {
            const Symbol*& own = unit.names[name_of(symbol)];
            if (!own || !own->is_defined()) own = &symbol;
            if (!symbol.is_defined() || linkage_of(symbol) == Linkage::internal) return;
            const Symbol*& common = shared[name_of(symbol)];
            if (!common ||
                (linkage_of(*common) == Linkage::weak && linkage_of(symbol) != Linkage::weak)) {
                common = &symbol;
            }
        };
        for (const auto& each : unit.syntax->variables)
            add(symbols.emplace_back(Symbol{&unit, nullptr, &each}));
        for (const auto& each : unit.syntax->functions)
            add(symbols.emplace_back(Symbol{&unit, &each}));
    }
    std::set<const Symbol*> chosen;
    for (LinkedUnit& unit : units) {
        for (auto& [name, symbol] : unit.names) {
            bool yields = !symbol->is_defined() || linkage_of(*symbol) == Linkage::weak;
            if (auto found = shared.find(name); yields && found != shared.end())
                symbol = found->second;
            chosen.insert(symbol);
        }
        for (const auto& each : unit.syntax->functions) {
            if (const Symbol* target = unit.find(each.alias)) unit.names[each.name] = target;
        }
    }
    for (Symbol& symbol : symbols) {
        if (symbol.function) symbol.address = address_of(&symbol);
        if (symbol.function && symbol.function->is_kernel && symbol.is_defined())
            kernels[symbol.address];
        if (symbol.variable && symbol.is_defined() && chosen.count(&symbol)) allocate(symbol);
    }
}

void Image::Contents::allocate(Symbol& symbol) {
    const ptx::Variable& variable = *symbol.variable;
    if (variable.space != "global" && variable.space != "const") return;
    std::string name = plain_name(variable.name);
    variables.reserve(symbols.size());
    LockedMemory memory;
    Allocation* allocation =
        memory->allocate(variable.size, variable.managed ? Space::managed_symbol : Space::symbol,
                         std::max<Size>(variable.alignment, 256));
    if (!allocation) throw std::bad_alloc();
    allocation->name = std::move(name);
    symbol.address = allocation->bytes.start;
    variables.push_back(&symbol);
}

// One kernel may store a function's address for another to call, so all the code is searched.
void Image::Contents::find_addressed() {
    std::set<const Symbol*> found;
    auto note = [&](const LinkedUnit& unit, ptx::Text name) {
        const Symbol* symbol = unit.find(name);
        if (!symbol || !symbol->function || symbol->function->is_kernel || !symbol->is_defined())
            return;
        if (found.insert(symbol).second) addressed.push_back(symbol);
    };
    for (const LinkedUnit& unit : units) {
        for (const ptx::Variable& variable : unit.syntax->variables) {
            for (const ptx::Reference& reference : variable.references) note(unit, reference.name);
        }
        // Only `mov` takes an address, and names the function last.
        ptx::Text text = unit.syntax->text;
        for (Size at = 0; (at = text.find("mov.", at)) != text.npos;) {
            Size end = std::min(text.find(';', at), text.size());
            ptx::Text instruction = text.substr(at, end - at);
            note(unit, instruction.substr(instruction.find_last_of(", \t") + 1));
            at = end;
        }
    }
}

Image::Image(std::vector<std::string> units) : contents_(std::make_unique<Contents>()) {
    Contents& all = *contents_;
    for (std::string& text : units) {
        LinkedUnit& unit = all.units.emplace_back(LinkedUnit{ptx::parse(std::move(text))});
        unit.addressed = [&all]() -> const auto& {
            std::call_once(all.searched, [&] { all.find_addressed(); });
            return all.addressed;
        };
        unit.kernel_at = [&all](Address address) { return all.kernel_at(address); };
    }
    all.link();
    reset();
}

Image::~Image() = default;

void Image::reset() {
    for (const Symbol* symbol : contents_->variables) {
        const ptx::Variable& variable = *symbol->variable;
        Memory::clear({symbol->address, variable.size});
        char* bytes = reinterpret_cast<char*>(symbol->address);
        variable.initial.copy(bytes, variable.size);
        for (const ptx::Reference& reference : variable.references) {
            const Symbol* target = symbol->unit->find(reference.name);
            Word address =
                ((target ? target->address : 0) + reference.addend) >> 8 * reference.first;
            std::memcpy(bytes + reference.offset, &address, reference.size);
        }
    }
}

const Kernel* Image::kernel(Size unit, std::string_view name) const {
    return contents_->kernel_at(address_of(contents_->find(unit, name)));
}

Range Image::variable(Size unit, std::string_view name) const {
    const Symbol* symbol = contents_->find(unit, name);
    return symbol && symbol->variable && symbol->address
               ? Range{symbol->address, symbol->variable->size}
               : Range{};
}

}  // namespace cuferry::cpu
