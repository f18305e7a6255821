// One file holds nearly all cases, since each file compiles the library anew.
#include "raw_cases.cuh"
#include "standard_cases.cuh"
#include "owner_cases.cuh"
#include "overlap_cases.cuh"
#include "pool_cases.cuh"
#include "shape_cases.cuh"
#include "runtime_cases.cuh"
#include "random_cases.cuh"

// program MEMORY CASE
int main(int, char** words) {
    std::string memory = words[1];
    if (memory == "pinned") chosen.memory = cf::memory::pinned;
    if (memory == "managed") chosen.memory = cf::memory::managed;
    cases.at(words[2])();
    EXPECT(cudaDeviceSynchronize() == cudaSuccess);
    std::puts("passed");
}
