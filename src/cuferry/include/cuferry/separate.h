// For faster builds: define CUFERRY_SEPARATE in every file of a program, and include this in just
// one. The code that does not depend on your types is then compiled only there.
#pragma once

#ifndef CUFERRY_SEPARATE
#error "Define CUFERRY_SEPARATE for every file of the program."
#elif !defined(__CUDA_ARCH__)
#include "internal/transfers.h"
#endif
