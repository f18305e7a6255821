struct Inner {
    float3 gravity;
    int taps[2][2];
};

struct Params {
    float dt;
    unsigned mode : 3, level : 5;
    char name[8];
    Inner inner[2];
    int count;
    float* weights;
    int rows, columns;
    int* matrix;
    cf::span<int> steps;
    Inner* other;
};

namespace settings {
__constant__ Params params = {1.0f, 2, 3};
}
__device__ const Inner fixed = {};
__device__ int* tables[2];

__global__ void read(float* out) {
    const Params& p = settings::params;
    out[0] = p.dt;
    out[1] = p.count ? p.weights[p.count - 1] : fixed.gravity.x;
    out[2] = tables[0] ? tables[0][0] : 0;
}
