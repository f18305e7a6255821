// Writes regions as C++. Nothing in it comes from the user but numbers.
#pragma once

#include "variant.h"

namespace cuferry::cpu {

// Defines a `FusedEntry` or a `LoopEntry`.
std::string write_function(const std::string& name, const Variant& variant);

}  // namespace cuferry::cpu
