#include <cooperative_groups.h>

namespace cg = cooperative_groups;

__device__ __noinline__ void wait_for_all() { cg::this_grid().sync(); }

// Each thread reads what a thread of the last block wrote.
template <class Wait>
__device__ void mirror(int* values, int* out, Wait wait) {
    cg::grid_group grid = cg::this_grid();
    values[grid.thread_rank()] += grid.thread_rank();
    wait();
    out[grid.thread_rank()] = values[grid.num_threads() - 1 - grid.thread_rank()];
}

__global__ void direct(int* values, int* out) {
    mirror(values, out, [] { cg::sync(cg::this_grid()); });
}

__global__ void through_a_call(int* values, int* out) { mirror(values, out, wait_for_all); }

__device__ void (*waiter)() = wait_for_all;

__global__ void through_a_pointer(int* values, int* out) { mirror(values, out, waiter); }

__global__ void only_its_block(int* values, int* out) {
    mirror(values, out, [] { cg::this_thread_block().sync(); });
}
