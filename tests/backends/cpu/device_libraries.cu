// Each kernel fills rows of `out`, with an element for each thread.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <curand_kernel.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/semaphore>
#include <cuda/std/bit>
#include <cuda/std/chrono>
#include <cuda/std/complex>
#include <cuda/std/cstdlib>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
constexpr int threads = 128, blocks = 3, total = threads * blocks;

__device__ int thread() { return blockIdx.x * threads + threadIdx.x; }

struct Rows {
    double* out;
    __device__ void operator()(double value) { out[thread()] = value, out += total; }
};

template <class Group>
__device__ void collect(const Group& group, int x, Rows& put) {
    put(cg::reduce(group, x, cg::plus<int>()));
    put(cg::inclusive_scan(group, x));
    put(group.shfl(x, 0));
    put(group.any(x > 990));
}

template <int size>
__global__ void tiles(const int* in, double* out) {
    Rows put{out};
    collect(cg::tiled_partition<size>(cg::this_thread_block()), in[thread()], put);
}

__global__ void labeled(const int* in, double* out) {
    Rows put{out};
    int x = in[thread()];
    collect(cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), x % 5), x, put);
}

template <class Primitive>
__device__ Primitive with_storage() {
    __shared__ typename Primitive::TempStorage storage;
    return Primitive(storage);
}

__global__ void block_primitives(const int* in, double* out) {
    Rows put{out};
    int x = in[thread()], scanned, keys[1] = {x};
    int sum = with_storage<cub::BlockReduce<int, threads>>().Sum(x, 100);
    put(threadIdx.x ? 0 : sum);
    with_storage<cub::BlockScan<int, threads>>().InclusiveSum(x, scanned), put(scanned);
    with_storage<cub::BlockRadixSort<int, threads, 1>>().Sort(keys), put(keys[0]);
    __shared__ cub::WarpScan<double>::TempStorage for_scan[threads / 32];
    double partial;
    cub::WarpScan<double>(for_scan[threadIdx.x / 32]).InclusiveSum(x, partial), put(partial);
    __shared__ cub::WarpReduce<int, 7>::TempStorage for_sum[threads / 32];
    sum = threadIdx.x % 32 < 7 ? cub::WarpReduce<int, 7>(for_sum[threadIdx.x / 32]).Sum(x) : 0;
    put(threadIdx.x % 32 ? 0 : sum);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock{1};
__device__ cuda::latch<cuda::thread_scope_device> counted{total};
__device__ cuda::barrier<cuda::thread_scope_device> everyone{total};
__device__ cuda::atomic<int, cuda::thread_scope_device> flag{0};
__device__ int guarded;
__device__ float largest;
__device__ unsigned char bytes[4];

__global__ void synchronisation(const int* in, double* out) {
    Rows put{out};
    int x = in[thread()];
    lock.acquire(), guarded += x, lock.release();
    cuda::atomic_ref<float, cuda::thread_scope_device>(largest).fetch_max(x);
    cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(bytes[thread() % 4])++;
    counted.arrive_and_wait();
    put(guarded), put(largest), put(bytes[thread() % 4]);
    everyone.arrive_and_wait();
    if (thread() == total - 1) guarded = x, flag.store(1, cuda::memory_order_release), flag.notify_all();
    flag.wait(0, cuda::memory_order_acquire);
    put(guarded);
}

__global__ void numbers(const int* in, double* out) {
    Rows put{out};
    auto began = cuda::std::chrono::system_clock::now();
    unsigned x = in[thread()];
    cuda::std::complex<double> z(x, 3);
    put((conj(z) / z).imag());
    put(cuda::std::bit_ceil(x) + cuda::std::countr_one(x) + cuda::std::byteswap(x));
    __int128 big = -(__int128(x) << 100) - 12345;
    put(big / (x + 7)), put(big % (x + 7)), put(__int128(x * 1e30) >> 70);
    void* aligned = cuda::std::aligned_alloc(1024, 1024);
    put(aligned ? size_t(aligned) % 1024 : 1), free(aligned);
    put(cuda::std::chrono::system_clock::now() >= began);
}

// The first row is the first word of each thread's sequence. The rest are samples.
template <class State>
__global__ void random(const int* in, double* out) {
    Rows put{out};
    State state;
    curand_init(in[0], thread(), 0, &state);
    put(curand(&state)), put(curand_uniform(&state)), put(curand_normal(&state));
}
