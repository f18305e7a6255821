// What a texture gives at some coordinates, by "Texture Fetching" in CUDA's programming guide.
#pragma once

#include <array>

#include "../base/texture.h"
#include "formats.h"

namespace cuferry::cpu {

// `read(address, bytes)` fetches a texel.
template <class Read>
class Sampler {
public:
    using Value = std::array<u32, 4>;  // the bits of floats or of integers, as the texture gives

    struct Point {
        unsigned dimensions;
        float at[3];
        s32 offset[3];
        s64 slice;  // unless it has three dimensions
        bool on_cube;
    };

    Sampler(const Texture& texture, Read read) : texture_(texture), read_(read) {}

    // Puts a point whose coordinates are a direction on the face of a cube that it leads to.
    static void project(Point& point) {
        auto [x, y, z] = point.at;
        float across[] = {std::fabs(x), std::fabs(y), std::fabs(z)};
        int axis = across[0] > across[1] && across[0] > across[2] ? 0
                   : across[1] > across[2]                        ? 1
                                                                  : 2;
        int face = 2 * axis + (point.at[axis] < 0);
        float s[] = {-z, z, x, x, x, -x}, t[] = {-y, -y, z, -z, -y, -y};
        point = {2,
                 {(s[face] / across[axis] + 1) / 2, (t[face] / across[axis] + 1) / 2},
                 {},
                 6 * point.slice + face,
                 true};
    }

    Value fetch(const Point& point, const s32* indices) const {
        s64 at[3] = {};
        for (unsigned d = 0; d < point.dimensions; d++) at[d] = s64(indices[d]) + point.offset[d];
        return texel(texture_.levels[0], point, at);
    }

    Value sample(const Point& point, float detail) const {
        const auto& levels = texture_.levels;
        if (levels.size() == 1) return sample(levels[0], point);
        detail = std::fmin(std::fmax(detail + texture_.level_bias, texture_.least_level),
                           texture_.greatest_level);
        s64 fixed = std::clamp<s64>(whole(detail * 256.0 + 0.5), 0, 256 * (levels.size() - 1));
        if (!texture_.interpolates_levels) return sample(levels[(fixed + 128) >> 8], point);
        Blend blend;
        double weight = (fixed & 255) / 256.0;
        blend.add(sample(levels[fixed >> 8], point), 1 - weight);
        if (weight) blend.add(sample(levels[(fixed >> 8) + 1], point), weight);
        return blend.value();
    }

    // The level of detail at which one step in either direction is one texel.
    float detail_of(unsigned dimensions, const float* along_x, const float* along_y) const {
        double x = 0, y = 0;
        for (unsigned d = 0; d < dimensions; d++) {
            double scale = texture_.levels[0].extent[std::min(d, 2u)];
            x = std::hypot(x, along_x[d] * scale), y = std::hypot(y, along_y[d] * scale);
        }
        return std::log2(std::max(x, y));
    }

    // One channel of the four texels that linear filtering would blend.
    Value gather(const Point& point, unsigned channel) const {
        const Texture::Level& level = texture_.levels[0];
        s64 i = fixed_point(level, point, 0) >> 8, j = fixed_point(level, point, 1) >> 8;
        s64 corners[4][3] = {{i, j + 1}, {i + 1, j + 1}, {i + 1, j}, {i, j}};
        Value value;
        for (unsigned k = 0; k < 4; k++) value[k] = texel(level, point, corners[k])[channel];
        return value;
    }

private:
    struct Blend {
        double sums[4] = {-0.0, -0.0, -0.0, -0.0};

        void add(const Value& value, double weight) {
            for (unsigned c = 0; c < 4; c++) sums[c] += weight * bit_cast<float>(value[c]);
        }

        Value value() const {
            Value result;
            for (unsigned c = 0; c < 4; c++) result[c] = bit_cast<u32>(canonical(float(sums[c])));
            return result;
        }
    };

    static s64 whole(double x) { return x != x ? 0 : std::floor(std::clamp(x, -0x1p50, 0x1p50)); }

    float in_texels(const Texture::Level& level, const Point& point, unsigned d) const {
        return point.at[d] *
               (texture_.normalised_coordinates || point.on_cube ? level.extent[d] : 1);
    }

    // From the centre of the first texel, with the 8 bits of fraction that the hardware keeps.
    s64 fixed_point(const Texture::Level& level, const Point& point, unsigned d) const {
        return whole((in_texels(level, point, d) - 0.5 + point.offset[d]) * 256 + 0.5);
    }

    Value sample(const Texture::Level& level, const Point& point) const {
        s64 at[3] = {}, fixed[3];
        if (!texture_.interpolates) {
            for (unsigned d = 0; d < point.dimensions; d++)
                at[d] = whole(in_texels(level, point, d)) + point.offset[d];
            return texel(level, point, at);
        }
        for (unsigned d = 0; d < point.dimensions; d++) fixed[d] = fixed_point(level, point, d);
        Blend blend;
        for (unsigned corner = 0; corner < 1u << point.dimensions; corner++) {
            double weight = 1;
            for (unsigned d = 0; d < point.dimensions; d++) {
                bool far = corner >> d & 1;
                at[d] = (fixed[d] >> 8) + far;
                weight *= (far ? fixed[d] & 255 : 256 - (fixed[d] & 255)) / 256.0;
            }
            if (weight) blend.add(texel(level, point, at), weight);
        }
        return blend.value();
    }

    // Negative for the border.
    static s64 resolve(s64 index, s64 size, Texture::Addressing mode) {
        if (index >= 0 && index < size) return index;
        if (mode == Texture::border) return -1;
        if (mode == Texture::clamp) return index < 0 ? 0 : size - 1;
        s64 period = mode == Texture::wrap ? size : 2 * size;
        index = (index % period + period) % period;
        return index < size ? index : period - 1 - index;
    }

    Value texel(const Texture::Level& level, const Point& point, const s64* indices) const {
        s64 at[3] = {0, 0, std::clamp<s64>(point.slice, 0, level.extent[2] - 1)};
        Value value{};
        for (unsigned d = 0; d < point.dimensions; d++) {
            at[d] =
                resolve(indices[d], level.extent[d], texture_.addressing[point.on_cube ? 0 : d]);
            if (at[d] < 0)
                return std::memcpy(value.data(), texture_.border_colour, sizeof value), value;
        }
        alignas(16) u8 bytes[20] = {};
        read_(level.row(at[1], at[2]) + at[0] * texture_.texel_bytes(), bytes);
        for (unsigned c = 0; c < texture_.channels; c++) {
            std::memcpy(&value[c], bytes + c * texture_.channel_bytes, sizeof(u32));
            if (texture_.channel_bytes < 4) value[c] = widen(value[c], c);
        }
        return value;
    }

    u32 widen(u32 bits, unsigned channel) const {
        if (texture_.kind == Texture::real) return bit_cast<u32>(from_f16(bits));
        unsigned width = 8 * texture_.channel_bytes, spare = 32 - width;
        bool is_signed = texture_.kind == Texture::signed_;
        s32 number = is_signed ? s32(bits << spare) >> spare : bits << spare >> spare;
        if (!texture_.normalised_values) return number;
        float value = std::max(float(number) / low_bits(width - is_signed), -1.0f);
        if (texture_.is_srgb && channel < 3) {
            value = value <= 0.04045f ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
        }
        return bit_cast<u32>(value);
    }

    const Texture& texture_;
    Read read_;
};

}  // namespace cuferry::cpu
