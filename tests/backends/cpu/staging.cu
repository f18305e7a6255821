#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

// Each block reverses each of its tiles, so that a thread reads what another has copied.
constexpr int threads = 128, tiles = 6;

__device__ int start(int tile) { return (blockIdx.x * tiles + tile) * threads; }

__device__ void reverse(const int* staged, int* out, int tile) {
    out[start(tile) + threadIdx.x] = staged[threads - 1 - threadIdx.x];
}

__global__ void primitives(const int* in, int* out) {
    __shared__ int staged[threads];
    for (int tile = 0; tile < tiles; tile++) {
        __pipeline_memcpy_async(staged + threadIdx.x, in + start(tile) + threadIdx.x, sizeof(int));
        __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
        reverse(staged, out, tile), __syncthreads();
    }
}

__global__ void groups(const int* in, int* out) {
    __shared__ int staged[threads];
    auto block = cg::this_thread_block();
    for (int tile = 0; tile < tiles; tile++) {
        cg::memcpy_async(block, staged, in + start(tile), sizeof staged), cg::wait(block);
        reverse(staged, out, tile), block.sync();
    }
}

__global__ void cluster_of_one(const int* in, int* out) {
    __shared__ int staged[threads];
    auto cluster = cg::this_cluster();
    for (int tile = 0; tile < tiles; tile++) {
        staged[threadIdx.x] = in[start(tile) + threadIdx.x], cluster.sync();
        reverse(cluster.map_shared_rank(staged, cluster.query_shared_rank(staged)), out, tile);
        cluster.sync();
    }
}

// With an alignment of 16 it is a bulk copy.
template <int alignment, bool waits_for_readers = true>
__global__ void with_barrier(const int* in, int* out) {
    __shared__ alignas(16) int staged[threads];
    __shared__ Barrier barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, threads);
    block.sync();
    for (int tile = 0; tile < tiles; tile++) {
        cuda::memcpy_async(block, staged, in + start(tile), cuda::aligned_size_t<alignment>(sizeof staged), barrier);
        barrier.arrive_and_wait();
        reverse(staged, out, tile);
        if (waits_for_readers) barrier.wait(barrier.arrive());
    }
}

__global__ void two_stages(const int* in, int* out) {
    __shared__ int staged[2][threads];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int tile = 0, fetched = 0; tile < tiles; tile++) {
        for (; fetched < min(tile + 2, tiles); fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, staged[fetched % 2], in + start(fetched), sizeof staged[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        reverse(staged[tile % 2], out, tile);
        pipeline.consumer_release();
    }
}

// While one tile is reversed, the next is on its way. Each thread copies what it reads.
__device__ void overlap(const int* in, int* out, bool waits_enough) {
    __shared__ int staged[2][threads];
    auto pipeline = cuda::make_pipeline();
    int own = threads - 1 - threadIdx.x;
    for (int tile = -1; tile < tiles; tile++) {
        if (tile + 1 < tiles) cuda::memcpy_async(&staged[(tile + 1) % 2][own], in + start(tile + 1) + own, sizeof(int), pipeline);
        pipeline.producer_commit();
        if (tile < 0) continue;
        waits_enough || tile < 3 ? __pipeline_wait_prior(1) : __pipeline_wait_prior(2);
        reverse(staged[tile % 2], out, tile);
    }
}

__global__ void overlapped(const int* in, int* out) { overlap(in, out, true); }
__global__ void waits_for_too_few(const int* in, int* out) { overlap(in, out, false); }

__global__ void waits_after_the_barrier(const int* in, int* out) {
    __shared__ int staged[threads];
    __pipeline_memcpy_async(staged + threadIdx.x, in + threadIdx.x, sizeof(int));
    __pipeline_commit(), __syncthreads(), __pipeline_wait_prior(0);
    reverse(staged, out, 0);
}

template <int alignment>
__global__ void ignores_its_barrier(const int* in, int* out) {
    __shared__ alignas(16) int staged[threads];
    __shared__ Barrier barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, threads);
    block.sync();
    cuda::memcpy_async(block, staged, in, cuda::aligned_size_t<alignment>(sizeof staged), barrier);
    block.sync();
    reverse(staged, out, 0);
}

// The last warp only copies, and the others only read.
__global__ void producer_and_consumers(const int* in, int* out) {
    __shared__ int staged[threads];
    __shared__ Barrier empty, full;
    if (threadIdx.x == 0) init(&empty, threads), init(&full, threads);
    __syncthreads();
    constexpr int consumers = threads - 32;
    for (int tile = 0; tile < tiles; tile++) {
        if (threadIdx.x >= consumers) {
            empty.arrive_and_wait();
            for (int i = threadIdx.x - consumers; i < threads; i += 32) staged[i] = in[start(tile) + i];
            (void)full.arrive();
        } else {
            (void)empty.arrive();
            full.arrive_and_wait();
            for (int i = threadIdx.x; i < threads; i += consumers) out[start(tile) + i] = staged[threads - 1 - i];
        }
    }
}

__global__ void bulk_both_ways(const int* in, int* out) {
    __shared__ alignas(16) int staged[threads], reversed[threads];
    __shared__ cuda::std::uint64_t barrier;
    namespace ptx = cuda::ptx;
    if (threadIdx.x == 0) ptx::mbarrier_init(&barrier, 1), ptx::fence_proxy_async();
    __syncthreads();
    for (int tile = 0; tile < tiles; tile++) {
        if (threadIdx.x == 0) {
            ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, sizeof staged);
            ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, staged, in + start(tile), sizeof staged, &barrier);
        }
        while (!ptx::mbarrier_try_wait_parity(&barrier, tile % 2)) {
        }
        reversed[threadIdx.x] = staged[threads - 1 - threadIdx.x];
        ptx::fence_proxy_async(), __syncthreads();
        if (threadIdx.x == 0) {
            ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + start(tile), reversed, sizeof reversed);
            ptx::cp_async_bulk_commit_group();
        }
    }
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

__device__ unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Thread i reads i bytes of 16, and then all or none.
__global__ void zero_fill(const unsigned char* in, unsigned char* out) {
    __shared__ uint4 staged[17][2];
    uint4* own = staged[threadIdx.x];
    own[0] = own[1] = {1, 1, 1, 1};
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(in_shared(own)), "l"(in), "r"(threadIdx.x) : "memory");
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global.L2::128B [%0], [%1], 16, p; }" ::"r"(in_shared(own + 1)), "l"(in), "r"(threadIdx.x % 2) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    memcpy(out + 32 * threadIdx.x, own, 32);
}

// One more thread leaves in each round. Those that remain count themselves.
__global__ void leaving(int* counts) {
    __shared__ Barrier barrier;
    __shared__ int present[threads];
    if (threadIdx.x == 0) init(&barrier, threads);
    present[threadIdx.x] = 0, __syncthreads();
    for (int round = 0; round < threadIdx.x; round++) {
        atomicAdd(present + round, 1), barrier.arrive_and_wait();
        if (threadIdx.x == threads - 1) counts[round] = present[round];
    }
    barrier.arrive_and_drop();
}

__global__ void arrive(int expected, int arrivals, bool waits, int* pending) {
    __shared__ cuda::std::uint64_t barrier;
    cuda::ptx::mbarrier_init(&barrier, expected);
    auto token = cuda::ptx::mbarrier_arrive_no_complete(&barrier, arrivals);
    asm("mbarrier.pending_count.b64 %0, %1;" : "=r"(*pending) : "l"(token));
    if (waits) *pending += cuda::ptx::mbarrier_test_wait(&barrier, token);
}

__global__ void leave_early(int staying) {
    __shared__ Barrier barrier;
    if (threadIdx.x == 0) init(&barrier, blockDim.x);
    __syncthreads();
    if (threadIdx.x < staying) barrier.arrive_and_wait();
}

// With the leading dimensions of the factors and of the product.
__global__ void padded_product(float* out, int halves, int floats) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) half ones[16 * 24];
    for (int i = threadIdx.x; i < 16 * 24; i += 32) ones[i] = 1;
    __syncwarp();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(a, ones, halves), load_matrix_sync(b, ones, halves);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(out, sum, floats, mem_row_major);
}

// Four 8 x 8 matrices are loaded plainly and transposed, and stored again.
__global__ void squares(const unsigned short* in, unsigned* loaded, unsigned short* out) {
    __shared__ alignas(16) unsigned short rows[32][8];
    memcpy(rows[threadIdx.x], in + 8 * threadIdx.x, 16), __syncwarp();
    unsigned row = in_shared(rows[threadIdx.x]), *r = loaded + 7 * threadIdx.x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(r[4]), "=r"(r[5]) : "r"(row) : "memory");
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[6]) : "r"(r[2]));
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0, %1, %2, %3};" ::"r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]), "r"(row) : "memory");
    memcpy(out + 8 * threadIdx.x, rows[threadIdx.x], 16);
}
