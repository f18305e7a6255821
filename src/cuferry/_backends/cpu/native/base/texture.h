// Texture and surface objects, which the runtime API makes and kernels use.
#pragma once

#include <memory>
#include <vector>

#include "basics.h"

namespace cuferry::cpu {

struct Texture {
    // Texels in rows and slices. Layers, and the faces of cubes, are slices too.
    struct Level {
        Address start;
        Size pitch;
        s64 extent[3];

        Address row(s64 y, s64 z) const { return start + (z * extent[1] + y) * pitch; }
    };

    // Both in the order of CUDA's enumerations.
    enum Kind { signed_, unsigned_, real };
    enum Addressing { wrap, clamp, mirror, border };

    std::vector<Level> levels;
    Kind kind = real;
    unsigned channels = 1, channel_bytes = 4;
    bool is_surface = false;

    Addressing addressing[3] = {border, border, border};
    float border_colour[4] = {};
    bool normalised_coordinates = false, normalised_values = false, is_srgb = false;
    bool interpolates = false, interpolates_levels = false;
    float level_bias = 0, least_level = 0, greatest_level = 0;

    unsigned texel_bytes() const { return channels * channel_bytes; }
};

// Handles count from 1, and none is given twice.
CUFERRY_EXPORT Word add_texture(std::shared_ptr<const Texture> texture);
CUFERRY_EXPORT void remove_texture(Word handle);
// Null if there is none.
CUFERRY_EXPORT std::shared_ptr<const Texture> find_texture(Word handle);
bool was_texture(Word handle);

}  // namespace cuferry::cpu
