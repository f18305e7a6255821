// says: :13: note: cudaMalloc stores its pointer
// says: an array is no pointer
#include <cstdio>

static float weights[64];

__global__ void set(float* weights) {
    weights[threadIdx.x] = 0.5f;  // error: host-pointer-on-device
    if (threadIdx.x == 0) printf("%g\n", weights[0]);
}

int main() {
    cudaMalloc((void**)&weights, 64 * sizeof(float));
    set<<<1, 64>>>(weights);
    cudaFree(weights);
}
