// Each kernel is correct if `fixed`, and otherwise has the one mistake whose lines are marked.
#include <cuda/atomic>

#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

template <bool fixed>
__global__ void between_warps(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = THREAD + 1;  // between_warps: other
    if (fixed) __syncthreads();
    out[THREAD] = tile[threadIdx.x ^ 32];  // between_warps
}

template <bool fixed>
__global__ void within_a_warp(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = THREAD + 1;  // within_a_warp: other
    if (fixed) __syncwarp();
    out[THREAD] = tile[threadIdx.x ^ 1];  // within_a_warp
}

template <bool fixed>
__global__ void too_narrow_a_mask(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = THREAD + 1;  // too_narrow_a_mask: other
    __syncwarp(threadIdx.x & 16 ? 0xffff0000 : 0xffff);
    out[THREAD] = tile[threadIdx.x ^ (fixed ? 8 : 16)];  // too_narrow_a_mask
}

template <bool fixed>
__global__ void overwritten_too_soon(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = THREAD + 1;
    __syncthreads();
    int seen = tile[(threadIdx.x * 5 + 1) % 64];  // overwritten_too_soon: other
    if (fixed) __syncthreads();
    tile[threadIdx.x] = -seen;  // overwritten_too_soon
    __syncthreads();
    out[THREAD] = tile[63 - threadIdx.x];
}

template <bool fixed>
__global__ void between_blocks(int* out) {
    out[THREAD] = THREAD + 1;  // between_blocks: other
    __syncthreads();
    out[512 + THREAD] = out[THREAD ^ (fixed ? 32 : 64)];  // between_blocks
}

struct Three {
    int a, b, c;
};

template <bool fixed>
__global__ void members(int* out) {
    Three* rows = reinterpret_cast<Three*>(out);
    rows[THREAD].a = THREAD + 1;  // members: other
    rows[THREAD].b = fixed ? rows[THREAD + 1].c : rows[THREAD + 1].a;  // members
}

template <bool fixed>
__global__ void parts_of_a_word(int* out) {
    if (THREAD == 70) out[0] = -1;  // parts_of_a_word: other
    if (THREAD == 200) reinterpret_cast<char*>(out)[fixed ? 4 : 3] = 1;  // parts_of_a_word
}

template <bool fixed>
__global__ void read_beside_atomics(int* out) {
    atomicAdd(out, 1);  // read_beside_atomics: other
    if (THREAD == 255) out[1] = fixed ? atomicAdd(out, 0) : out[0];  // read_beside_atomics
}

template <bool fixed>
__global__ void too_narrow_a_scope(int* out) {
    fixed ? atomicAdd(out, 1) : atomicAdd_block(out, 1);  // too_narrow_a_scope
}

template <bool fixed>
__global__ void different_values(int* out) {
    out[0] = fixed ? 7 : THREAD;  // different_values
}

template <bool fixed>
__global__ void lock(int* out) {
    for (bool done = false; !done;) {
        if (atomicCAS(out, 0, 1) != 0) continue;
        if (fixed) __threadfence();
        out[1] += 1;  // lock
        if (fixed) __threadfence();
        done = atomicExch(out, 0);
    }
}

template <bool fixed>
__global__ void last_block(int* out) {
    if (threadIdx.x) return;
    out[2 + blockIdx.x] = blockIdx.x + 1;  // last_block: other
    if (fixed) __threadfence();
    if (atomicAdd(out, 1) != gridDim.x - 1) return;
    out[1] = out[2] + out[3] + out[4] + out[5];  // last_block
    out[0] = 0;
}

template <bool fixed>
__global__ void message(int* out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(out[0]);
    if (THREAD == 255) {
        out[1] = 42;  // message: other
        flag.store(1, fixed ? cuda::memory_order_release : cuda::memory_order_relaxed);
    } else if (THREAD == 0) {
        while (!flag.load(cuda::memory_order_acquire)) {
        }
        out[2] = out[1];  // message
    }
}

// What one thread has acquired, a barrier passes on to the others.
template <bool fixed>
__global__ void passed_on(int* out) {
    if (blockIdx.x == 3) {
        out[64 + threadIdx.x] = threadIdx.x + 1;  // passed_on: other
        __syncthreads();
        if (threadIdx.x == 0) __threadfence(), atomicExch(out, 1);
        return;
    }
    if (threadIdx.x == 0) {
        while (!atomicOr(out, 0)) {
        }
        __threadfence();
    }
    if (fixed) __syncthreads();
    out[128 + THREAD] = out[64 + threadIdx.x];  // passed_on
}

// The stores change nothing, but only because of this input.
template <bool fixed>
__global__ void equal_tiles(int* out) {
    __shared__ int tile[64];
    int sum = 1, passes = 2 + out[1023];
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++) {
        tile[threadIdx.x] = out[512 + pass];  // equal_tiles
        __syncthreads();
        sum += tile[threadIdx.x ^ 32];  // equal_tiles: other
        if (fixed) __syncthreads();
    }
    out[THREAD] = sum;
}

template <bool fixed>
__global__ void cleared_by_all(int* out) {
    __shared__ int tile[2];
    tile[out[1023]] = 1;  // cleared_by_all: other
    if (fixed) __syncthreads();
    if (threadIdx.x == 63) atomicAdd(tile, 1);  // cleared_by_all
    __syncthreads();
    out[THREAD] = tile[out[1022]];
}

__device__ void atomic_max(float* at, float value) {
    for (int old = *reinterpret_cast<int*>(at), guess = ~old; old != guess;) {
        guess = old;
        int wanted = __float_as_int(fmaxf(__int_as_float(guess), value));
        old = atomicCAS(reinterpret_cast<int*>(at), guess, wanted);  // guard
    }
}

template <bool fixed>
__global__ void guard(int* out) {
    float* most = reinterpret_cast<float*>(out);
    if (fixed || *most < 2) atomic_max(most, 2);  // guard: other
}

template <bool fixed>
__global__ void length_of_a_list(int* out) {
    __shared__ int tile[1];
    if (threadIdx.x == 0) *tile = 0;
    __syncthreads();
    out[blockIdx.x * 64 + atomicAdd(tile, 1)] = 1;  // length_of_a_list: other
    if (fixed) __syncthreads();
    if (threadIdx.x == 63) out[256 + blockIdx.x] = *tile;  // length_of_a_list
}

template <bool fixed>
__global__ void one_narrow_scope(int* out) {
    if (THREAD == 5) fixed ? atomicAdd(out, 2) : atomicAdd_block(out, 2);  // one_narrow_scope
    __syncthreads();
    atomicAdd(out, 1);  // one_narrow_scope: other
}

template <bool fixed>
__global__ void volatile_under_a_lock(int* out) {
    if (threadIdx.x) return;
    while (atomicCAS(out, 0, 1)) {
    }
    fixed ? __threadfence() : __threadfence_block();
    static_cast<volatile int*>(out)[1] += 1;  // volatile_under_a_lock
    fixed ? __threadfence() : __threadfence_block();
    atomicExch(out, 0);
}

template <bool fixed>
__global__ void fence_then_barrier(int* out) {
    if (!fixed) __threadfence();
    out[8 + THREAD] = THREAD;  // fence_then_barrier: other
    if (fixed) __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(out, 1) == 3)) return;
    int* row = out + 8 + threadIdx.x;
    row[512] = row[0] + row[64] + row[128] + row[192];  // fence_then_barrier
}

struct Optional {
    bool is_set;
    float value;
};

__global__ void choose_after_computing(int* out) {
    __shared__ Optional tile[64];
    tile[threadIdx.x].is_set = threadIdx.x & 1;
    if (threadIdx.x & 1) tile[threadIdx.x].value = threadIdx.x;
    __syncthreads();
    Optional seen = tile[63 - threadIdx.x];
    out[threadIdx.x] = seen.is_set ? seen.value * 2 : 0;
}

struct Padded {
    char tag;
    double value;
};

template <bool fixed>
__global__ void shared_never_written(int* out) {
    __shared__ int tile[64];
    if (fixed || threadIdx.x < 40) tile[threadIdx.x] = 1;
    __syncthreads();
    out[THREAD] = 2 * tile[63 - threadIdx.x];  // shared_never_written
}

template <bool fixed>
__global__ void heap_never_written(int* out) {
    int* own = new int[8];
    for (int i = 0; i < 7 + fixed; i++) own[i] = i;
    out[THREAD] = 2 * own[(THREAD + out[THREAD]) % 8];  // heap_never_written
    delete[] own;
}

__global__ void copy_with_padding(Padded* out) {
    __shared__ Padded tile[64];
    tile[threadIdx.x].tag = 1, tile[threadIdx.x].value = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

struct Tailed {
    double value;
    short tag;
};

__device__ __noinline__ int total(Tailed row) { return row.value + row.tag; }

__global__ void pass_with_padding(int* out) {
    __shared__ Tailed tile[64];
    tile[threadIdx.x].tag = 1, tile[threadIdx.x].value = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = total(tile[63 - threadIdx.x]);
}

__device__ __noinline__ int descend(int levels) {
    volatile int frame[16];
    frame[levels % 16] = levels;
    return levels ? descend(levels - 1) + frame[levels % 16] : 0;  // recurse
}

__global__ void recurse(int* out, int levels) { *out = descend(levels); }

// A GPU's driver makes room for a stack whose size the compiler knows.
__global__ void large_frame(int* out, int at) {
    volatile int frame[2048];
    frame[at] = 5;
    *out = frame[at];
}

__global__ void far_in_shared(int* out, int at) {
    __shared__ int tile[64];
    tile[at] = 1;
    __syncthreads();
    *out = tile[0];
}

// Each thread writes a page of its own, in too many pieces for a summary of the page.
__global__ void dot_pages(char* out) {
    for (int i = 0; i < 16; i++) out[THREAD * size_t(4096) + 3 * i] = i;
}
