// Kernels that the CPU may run in the order of memory, and lookalikes that it must not.

#define FIRST blockIdx.x* blockDim.x + threadIdx.x
#define STRIDE gridDim.x* blockDim.x

struct Counter {
    int calls;
    __device__ int next() { return calls++; }
};

__device__ void bump(int& value) { value++; }

__global__ void tile(int* out, int width, int height, int depth) {
    int x = FIRST, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x > 1 && y > 0 && x < width - 2 && y < height && z < depth) {
        out[(z * height + y) * width + x] += 100 * blockIdx.x + threadIdx.x;
    }
}

// Each of these adds `i + 1` to `out[i]`, for each i below n.

__global__ void plain(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) out[i] += i + 1;
}

template <class Index, int Scale>
__global__ void named(int* out, int n) {
    const Index first = (size_t)FIRST, stride = static_cast<int>(STRIDE) * Scale;
    int* const target = out + 1;
#pragma unroll 2
    for (Index i = first; i <= n - 1; i += stride) {
        if (i == 0) {
            *out += 1;
            continue;
        }
        target[i - 1] += i + 1;
    }
}

__global__ void over_span(cf::span<int> out, int) {
    for (size_t i = FIRST; i < out.size() - 50; i += STRIDE) out[i] += i + 1;
}

__global__ void in_bytes(int* out, int n) {
    const int bytes = n * sizeof(int), step = STRIDE * sizeof(int);
    for (int at = (FIRST) * sizeof(int); at < bytes; at += step) out[at / 4] += at / 4 + 1;
}

__device__ int successor(int i) { return i + 1; }
__device__ long successor(long i) { return i + 1; }
typedef int (*Function)(int);

__global__ void by_function(int* out, int n) {
    Function function = successor;
    for (int i = FIRST; i < n; i += STRIDE) out[i] += function(i);
}

__global__ void by_pointer(int* out, int n) {
    for (int* at = out + FIRST; at < out + n; at += STRIDE) *at += at - out + 1;
}

__global__ void uneven(int* out, int n) {
    int first = blockIdx.x * blockIdx.x * n / (gridDim.x * gridDim.x);
    int last = (blockIdx.x + 1) * (blockIdx.x + 1) * n / (gridDim.x * gridDim.x);
    for (int i = first + threadIdx.x; i < last; i += blockDim.x) out[i] += i + 1;
}

__global__ void from_far_below(int* out, int n) {
    for (int i = -2100000000 + int(FIRST); i < 2000000000; i += blockDim.x * 0 + 100000000) {
        int at = i + 0u - 1900000000;
        if (i >= 1900000000) {
            for (; at < n; at += STRIDE) out[at] += at + 1;
        }
    }
}

// Each of these sets `out[i]` to the number of passes that its thread made before.

__global__ void in_variable(int* out, int n) {
    int passes = 0;
    for (int i = FIRST; i < n; i += STRIDE) out[i] = passes++;
}

__global__ void by_reference(int* out, int n) {
    int passes = -1;
    for (int i = FIRST; i < n; i += STRIDE) bump(passes), out[i] = passes;
}

__global__ void in_object(int* out, int n) {
    Counter counter = {0};
    for (int i = FIRST; i < n; i += STRIDE) out[i] = counter.next();
}

__global__ void in_parameter(int* out, int n, Counter counter) {
    for (int i = FIRST; i < n; i += STRIDE) out[i] = counter.next();
}

__global__ void in_memory(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) out[i] = i < STRIDE ? 0 : out[i - STRIDE] + 1;
}

__global__ void in_shared(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) {
        __shared__ int passes[1024];
        out[i] = passes[threadIdx.x] = i < STRIDE ? 0 : passes[threadIdx.x] + 1;
    }
}

// Each of these marks the elements that a thread visits, and ends at one that is negative.

__global__ void breaks(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) {
        if (out[i] < 0) break;
        out[i] = 1;
    }
}

__global__ void returns(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) {
        if (out[i] < 0) return;
        out[i] = 1;
    }
}

__global__ void moves_counter(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) {
        if (out[i] < 0) i = n;
        if (i < n) out[i] = 1;
    }
}

__global__ void moves_bound(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) {
        if (out[i] < 0) n = 0;
        if (n) out[i] = 1;
    }
}

__global__ void rotate_rows(int* out, int n) {
    for (int i = FIRST; i < n; i += STRIDE) out[i] = __shfl_sync(~0u, out[i], threadIdx.x + 1);
}

__global__ void divide_by_block(int* out, int block) {
    out[blockIdx.x] = 100 / (block - int(blockIdx.x));
}
