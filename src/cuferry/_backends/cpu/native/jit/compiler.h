// Builds a kernel's hot regions with g++, and loads them.
#pragma once

#include "variant.h"

namespace cuferry::cpu {

// Null if the region has too many already, or if a new one would have to wait for a build.
const Variant* find_variant(const Code& code, const Region& region, const std::vector<s64>& key);

// Counts time that its code would have saved. When there is enough, the launch's own thread
// compiles all that is hot while the others go on. Returns the variant's code, or null.
void* warm(Team& team, const Variant& variant, Word nanoseconds);

}  // namespace cuferry::cpu
