#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;
using Bytes = const unsigned char*;
using s4 = experimental::precision::s4;
using b1 = experimental::precision::b1;
using tf32 = precision::tf32;

// Every line of a matrix in memory has this many elements, of which the first are used.
constexpr int stride = 128;

template <class Fragment>
__device__ void show(const Fragment& fragment, unsigned* words) {
    memcpy(words + threadIdx.x * 8, &fragment, sizeof fragment);
}

// `words` receives the registers of A, B and D.
template <int m, int n, int k, class In, class Stored, class Out, class AOrder, class BOrder>
__global__ void product(Bytes a, Bytes b, Bytes c, unsigned char* d, bool by_rows, unsigned* words) {
    fragment<matrix_a, m, n, k, In, AOrder> left;
    fragment<matrix_b, m, n, k, In, BOrder> right;
    fragment<accumulator, m, n, k, Out> sum;
    layout_t order = by_rows ? mem_row_major : mem_col_major;
    load_matrix_sync(left, reinterpret_cast<const Stored*>(a), stride);
    load_matrix_sync(right, reinterpret_cast<const Stored*>(b), stride);
    load_matrix_sync(sum, reinterpret_cast<const Out*>(c), stride, order);
    if constexpr (k == 128) {
        bmma_sync(sum, left, right, sum);
    } else {
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(reinterpret_cast<Out*>(d), sum, stride, order);
    show(left, words), show(right, words + 256), show(sum, words + 512);
}
