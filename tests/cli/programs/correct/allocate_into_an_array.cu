// prints: 0.5
#include <cstdio>

static float* weights;

__global__ void set(float* weights) {
    weights[threadIdx.x] = 0.5f;
    if (threadIdx.x == 0) printf("%g\n", weights[0]);
}

int main() {
    cudaMalloc((void**)&weights, 64 * sizeof(float));
    set<<<1, 64>>>(weights);
    cudaFree(weights);
}
