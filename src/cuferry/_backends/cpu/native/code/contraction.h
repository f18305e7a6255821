// PTX lets the assembler fuse a product and a sum that name no rounding. The compiler counts on it:
// it leaves `a * b - c`, and all arithmetic in half precision, as two instructions.
#pragma once

#include "../ptx/syntax.h"

namespace cuferry::cpu {

// Turns sums into `fma`, some of whose operands are `negated`, where ptxas would.
void contract(const ptx::Unit& unit, ptx::Body& body);

}  // namespace cuferry::cpu
