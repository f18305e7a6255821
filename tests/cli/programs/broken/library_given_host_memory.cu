// says: of 40 bytes of host memory
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>

#include <cstdio>

int main() {
    int* values = static_cast<int*>(malloc(40));
    thrust::sequence(thrust::device, values, values + 10);  // error: host-pointer-on-device
    printf("%d\n", values[9]);
}
