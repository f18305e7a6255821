// CUDA's arrays, which textures and surfaces read. Here their elements lie in plain rows.
#pragma once

#include "api.h"

namespace cuferry::cpu {

struct Array {
    cudaChannelFormatDesc format;
    cudaExtent extent;  // as it was given, so with zeros for the dimensions that it lacks
    unsigned flags;
    Size element;  // its bytes
    cudaPitchedPtr rows;

    bool holds(cudaPos at, cudaExtent size) const {
        auto fits = [](Size start, Size count, Size all) {
            return !count || Range{0, std::max<Size>(all, 1)}.holds(start, count);
        };
        return fits(at.x, size.width, extent.width) && fits(at.y, size.height, extent.height) &&
               fits(at.z, size.depth, extent.depth);
    }
};

using Arrays = Handles<cudaArray_t, Array>;

}  // namespace cuferry::cpu
