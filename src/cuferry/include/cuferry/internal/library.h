// Everything in this folder, compiled with a short list of optimisations. The rest of -O2 and -O3
// would add seconds to each file's compile, and gain little in loops that wait for memory.
#pragma once

// First, since a function keeps the options that it was declared under.
#include <cxxabi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <cuda_runtime.h>

#include "../describe.h"
#include "../error.h"

// The device's pass of a compile needs only the types. For CUFERRY_SEPARATE, see separate.h.
#if defined(__CUDA_ARCH__) || defined(CUFERRY_SEPARATE)
#include "root.h"
#include "type_of.h"
#elif !defined(__OPTIMIZE__) || defined(__clang__)
#include "root.h"
#include "transfers.h"
#include "type_of.h"
#else
CUFERRY_FOR_NVCC("nv_diagnostic push")
CUFERRY_FOR_NVCC("nv_diag_suppress 1675")  // nvcc passes these on, but does not know them
#pragma GCC push_options
#pragma GCC optimize("O1", "no-tree-pta", "no-tree-dominator-opts", "no-tree-loop-optimize",       \
                     "no-forward-propagate", "no-tree-dse", "no-dse", "no-tree-reassoc",           \
                     "no-tree-sink", "no-if-conversion2", "no-cprop-registers", "no-thread-jumps", \
                     "no-shrink-wrap", "no-tree-ch", "no-tree-bit-ccp", "no-tree-slsr",            \
                     "no-move-loop-invariants", "no-ssa-backprop", "no-tree-copy-prop",            \
                     "no-split-wide-types", "no-ipa-pure-const")
#include "root.h"
#include "transfers.h"
#include "type_of.h"
#pragma GCC pop_options
CUFERRY_FOR_NVCC("nv_diagnostic pop")
#endif
