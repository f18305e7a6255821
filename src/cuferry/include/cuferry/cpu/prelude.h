// What NVIDIA's compilers give a source without being asked, for the host compiler.
//
// Every module pays for what is included here, and NVRTC sources may use any name that the C
// library has, so only whole programs (CUFERRY_HOST_CODE) get the standard headers.
#pragma once

// These stay in the text, for the rewriter.
#define __host__ __host__
#define __device__ __device__
#define __global__ __global__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__
#define __grid_constant__

#ifdef CUFERRY_HOST_CODE
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <new>

#include <cuda_runtime.h>
#else
#include <vector_functions.h>
#endif

#undef __forceinline__
#undef __inline_hint__
#undef __maxnreg__
#define __forceinline__ inline
#define __inline_hint__
#define __maxnreg__(count)
#define __builtin_assume(condition) static_cast<void>(0)

#include "library.h"
#include "launch.h"
#include "entries.h"
#include "same_types.h"
#include "warp.h"
#include "atomics.h"
#include "maths.h"
#include "intrinsics.h"
#include "packed.h"
#include "refused.h"
#ifdef CUFERRY_HOST_CODE
#include "program.h"
#endif
