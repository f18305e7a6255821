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
    bool is_level;  // of a mipmap, with which it is freed

    bool holds(cudaPos at, cudaExtent size) const {
        auto fits = [](Size start, Size count, Size all) {
            return !count || Range{0, std::max<Size>(all, 1)}.holds(start, count);
        };
        return fits(at.x, size.width, extent.width) && fits(at.y, size.height, extent.height) &&
               fits(at.z, size.depth, extent.depth);
    }
};

using Arrays = Handles<cudaArray_t, Array>;
using Mipmaps = Handles<cudaMipmappedArray_t, std::vector<cudaArray_t>>;

// For a kind whose integers are always read as fractions, the plain kind of those integers.
inline std::optional<cudaChannelFormatKind> normalised_kind(cudaChannelFormatKind kind) {
    if (kind < cudaChannelFormatKindUnsignedNormalized8X1 ||
        kind > cudaChannelFormatKindSignedNormalized16X4)
        return {};
    return kind < cudaChannelFormatKindSignedNormalized8X1 ? cudaChannelFormatKindUnsigned
                                                           : cudaChannelFormatKindSigned;
}

// Zero if there is no such format.
unsigned count_channels(const cudaChannelFormatDesc& format);

}  // namespace cuferry::cpu
