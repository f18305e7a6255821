// The functions and variables of linked units.
#pragma once

#include <functional>

#include "../ptx/syntax.h"

namespace cuferry::cpu {

class Kernel;
struct LinkedUnit;

struct Symbol {
    const LinkedUnit* unit = nullptr;
    const ptx::Function* function = nullptr;
    const ptx::Variable* variable = nullptr;
    Address address = 0;  // of a variable in global or constant memory, or of a function

    bool is_defined() const {
        return function ? !function->body.empty() : variable->linkage != ptx::Linkage::external;
    }
};

struct LinkedUnit {
    std::unique_ptr<ptx::Unit> syntax;
    std::unordered_map<ptx::Text, const Symbol*> names;
    // Gives the functions of all the units that a pointer may lead to.
    std::function<const std::vector<const Symbol*>&()> addressed;
    // Null if no kernel of any unit has that address.
    std::function<const Kernel*(Address)> kernel_at;

    const Symbol* find(ptx::Text name) const {
        auto found = names.find(name);
        return found == names.end() ? nullptr : found->second;
    }
};

// As the source spells it, with no namespace, function, parameters or template arguments.
std::string plain_name(ptx::Text symbol);

}  // namespace cuferry::cpu
