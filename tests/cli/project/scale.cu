#include "factor.h"

__device__ int offset = 100;

__device__ int scale(int value) { return FACTOR * value + offset; }
