// A function between lowering and running, and the passes that finish it.
#pragma once

#include "code.h"

namespace cuferry::cpu {

struct Block {
    std::vector<Op> ops;          // the last one jumps or returns
    std::vector<u32> successors;  // in the order of the last op's targets
};

struct VirtualRegister {
    bool wide = false, is_constant = false;
    Word value = 0;
    Provenance provenance;  // of a constant or a parameter
};

struct Draft {
    Function& function;
    std::vector<Block> blocks;
    std::vector<VirtualRegister> registers;
    Run jump;
};

// Drops the blocks that nothing reaches, and puts each after all that can come before it, with
// every loop in one piece and one way back. Lanes that have parted then meet again if the hindmost
// always run first.
void order_blocks(Draft& draft);

// Removes copies and unused results where that is plainly safe.
void simplify(Draft& draft);

// Fills in what the checks need to know of each access.
void analyse(Draft& draft, Code& code);

// Puts a marker before each stretch of ops that could be compiled. See region.h.
void find_regions(Draft& draft, Code& code);
void finish_regions(const Function& function);  // after `assign_slots`

// Packs the registers, and turns the blocks into the function's ops.
void assign_slots(Draft& draft);

}  // namespace cuferry::cpu
