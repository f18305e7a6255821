// prints: 9
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>

#include <cstdio>

int main() {
    int* values = static_cast<int*>(malloc(40));
    thrust::sequence(thrust::host, values, values + 10);
    printf("%d\n", values[9]);
}
