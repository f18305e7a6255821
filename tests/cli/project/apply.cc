// CUDA, in spite of its name.
extern __device__ int offset;
__device__ int scale(int value);

__global__ void scale_each(int* values) { values[threadIdx.x] = scale(values[threadIdx.x]); }

void apply(int* values, int count) {
    int one = 1;
    cudaMemcpyToSymbol(offset, &one, sizeof one);
    scale_each<<<1, count>>>(values);
}
