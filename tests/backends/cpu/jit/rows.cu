// Loops that store, and whose lanes take unequal times. Each thread has the elements in a span.

struct Span {
    int start, end;
    unsigned total;
};

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void in_place(unsigned* out, const unsigned*, Span* spans) {
    Span& own = spans[thread()];
    for (int k = own.start; k < own.end; k++) out[k] = 3 * out[k] + thread();
}

__global__ void mapped(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
#pragma unroll 4
    for (int k = own.start; k < own.end; k++) out[k] = in[k] + thread();
}

__global__ void totals(unsigned*, const unsigned* in, Span* spans) {
    Span& own = spans[thread()];
    for (int k = own.start; k < own.end; k++) own.total += in[k];
}

// If `in` is `out`, the end of a row reads the start of the next.
__global__ void reads_ahead(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) out[k] = in[k + 1] + 1;
}

// If `in` is `out`, a thread reads what it has stored.
__global__ void reads_back(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) out[k] = in[(own.start + k) / 2] + k;
}

__global__ void mixed_widths(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) {
        unsigned value = in[k];
        out[own.start] = value;
        if (value % 3) reinterpret_cast<char*>(out + own.start)[value % 4] = k;
        if (k % 2 && k - 1 > own.start) reinterpret_cast<uint2*>(out)[k / 2] = {value, ~value};
    }
}

__global__ void in_shared(unsigned* out, const unsigned* in, Span* spans) {
    __shared__ unsigned values[8192];
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) values[k] = in[k] + thread();
    __syncthreads();
    for (int k = own.start; k < own.end; k++) out[k] = values[k];
}

__global__ void divided(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) out[k] = 1000000 / in[k];  // divided
}

__global__ void strays(unsigned* out, const unsigned* in, Span* spans) {
    const Span own = spans[thread()];
    for (int k = own.start; k < own.end; k++) out[in[k] ? k : 1l << 50] = 1;  // strays
}
