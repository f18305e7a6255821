// Launches from kernels. Each runs after its parent's grid has ended, which CUDA allows.
#pragma once

#include <map>

#include "../engine.h"

namespace cuferry::cpu {

struct Child {
    const Kernel* kernel;
    Index grid, block;
    Size shared_bytes;
    std::vector<char> parameters;
    bool is_tail = false;  // it follows all the other launches of its parent's grid
};

struct Children {
    std::map<Address, Child> prepared;  // by the buffer that takes the arguments
    std::vector<Child> launched;
};

// Runs one grid, without what it launches.
Outcome execute_grid(const Launch& launch, std::vector<Child>& launched);

}  // namespace cuferry::cpu
