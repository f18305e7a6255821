// says: captures the host's `this`
// says: [=, *this]
#include <cstdio>

template <class Body>
__global__ void for_each(Body body) {
    body(threadIdx.x);
}

struct Scaler {
    int factor = 6;

    void show(int value) {
        for_each<<<1, 1>>>([=] __device__(int i) {
            printf("%d\n", factor * (value + i));  // error: host-pointer-on-device
        });
    }
};

int main() {
    Scaler().show(7);
    cudaDeviceSynchronize();
}
