// The runtime API: texture and surface objects.
#include "../base/texture.h"
#include "allocation.h"
#include "arrays.h"
#include "device.h"

namespace cuferry::cpu {
namespace {

// With what the program may ask for again.
struct Object : Texture {
    cudaResourceDesc resource;
    cudaTextureDesc sampling;
    std::optional<cudaResourceViewDesc> view;
};

cudaError_t set_format(Texture& texture, const cudaChannelFormatDesc& format) {
    texture.channels = count_channels(format), texture.channel_bytes = format.x / 8;
    texture.normalised_values = normalised_kind(format.f).has_value();
    texture.kind = Texture::Kind(normalised_kind(format.f).value_or(format.f));
    return require(texture.channels, cudaErrorInvalidChannelDescriptor);
}

cudaError_t add_array(Texture& texture, cudaArray_t handle) {
    auto array = Arrays::find(handle);
    if (!array) return refuse(cudaErrorInvalidResourceHandle);
    auto [width, height, depth] = array->extent;
    texture.levels.push_back({address_of(array->rows.ptr),
                              array->rows.pitch,
                              {s64(width), std::max<s64>(height, 1), std::max<s64>(depth, 1)}});
    return set_format(texture, array->format);
}

// A size beyond the allocation shows only when a kernel reads there, as it would on a GPU.
cudaError_t add_rows(Texture& texture, const void* start, Size pitch, Size width, Size height) {
    texture.levels.push_back({address_of(start), pitch, {s64(width), s64(height), 1}});
    return require(space_of(start) && address_of(start) % texture.texel_bytes() == 0 &&
                   width <= INT32_MAX && height - 1 < INT32_MAX);
}

cudaError_t set_resource(Texture& texture, const cudaResourceDesc& resource) {
    const auto& [linear, rows] = std::pair(resource.res.linear, resource.res.pitch2D);
    switch (resource.resType) {
        case cudaResourceTypeArray:
            return add_array(texture, resource.res.array.array);
        case cudaResourceTypeMipmappedArray: {
            auto levels = Mipmaps::find(resource.res.mipmap.mipmap);
            cudaError_t error = require(levels != nullptr, cudaErrorInvalidResourceHandle);
            for (Size i = 0; !error && i < levels->size(); i++)
                error = add_array(texture, (*levels)[i]);
            return error;
        }
        case cudaResourceTypeLinear:
            return set_format(texture, linear.desc)
                       ?: add_rows(texture, linear.devPtr, 0,
                                   linear.sizeInBytes / texture.texel_bytes(), 1);
        case cudaResourceTypePitch2D:
            return set_format(texture, rows.desc)
                ?: require(rows.width && rows.pitchInBytes / texture.texel_bytes() >= rows.width && rows.pitchInBytes % device_properties().texturePitchAlignment == 0)
                ?: add_rows(texture, rows.devPtr, rows.pitchInBytes, rows.width, rows.height);
    }
    return refuse(cudaErrorInvalidValue);
}

cudaError_t set_sampling(Texture& texture, const cudaTextureDesc& given, bool is_linear) {
    if (given.readMode == cudaReadModeNormalizedFloat && texture.kind != Texture::real) {
        if (texture.channel_bytes == 4) return refuse(cudaErrorInvalidNormSetting);
        texture.normalised_values = true;
    }
    texture.is_srgb = given.sRGB;
    // Linear memory is only indexed, and gives zeros beyond its ends.
    if (is_linear) return cudaSuccess;
    texture.normalised_coordinates = given.normalizedCoords || texture.levels.size() > 1;
    for (int d = 0; d < 3; d++) {
        if (unsigned(given.addressMode[d]) > cudaAddressModeBorder)
            return refuse(cudaErrorInvalidValue);
        auto mode = Texture::Addressing(given.addressMode[d]);
        texture.addressing[d] =
            texture.normalised_coordinates || mode == Texture::border ? mode : Texture::clamp;
    }
    std::copy_n(given.borderColor, 4, texture.border_colour);
    texture.interpolates = given.filterMode == cudaFilterModeLinear;
    texture.interpolates_levels =
        given.mipmapFilterMode == cudaFilterModeLinear && texture.levels.size() > 1;
    texture.level_bias = given.mipmapLevelBias;
    texture.least_level = given.minMipmapLevelClamp,
    texture.greatest_level = given.maxMipmapLevelClamp;
    bool gives_reals = texture.kind == Texture::real || texture.normalised_values;
    return require(gives_reals || !(texture.interpolates || texture.interpolates_levels),
                   cudaErrorInvalidFilterSetting);
}

// A view chooses levels and layers, and may read the same texels in another format.
cudaError_t set_view(Texture& texture, const cudaResourceViewDesc& view) {
    if (view.format > cudaResViewFormatFloat4) return refuse(cudaErrorNotSupported);
    if (view.format != cudaResViewFormatNone) {
        // The formats come in threes, of 1, 2 and 4 channels.
        unsigned bytes = texture.texel_bytes(), type = (view.format - 1) / 3;
        texture.channels = 1 << (view.format - 1) % 3;
        texture.channel_bytes = type == 6 ? 2 : type == 7 ? 4 : 1 << type / 2;
        texture.kind = type >= 6 ? Texture::real : type % 2 ? Texture::signed_ : Texture::unsigned_;
        if (texture.texel_bytes() != bytes) return refuse(cudaErrorInvalidValue);
    }
    auto& levels = texture.levels;
    if (view.firstMipmapLevel > view.lastMipmapLevel || view.lastMipmapLevel >= levels.size() ||
        view.firstLayer > view.lastLayer || view.lastLayer >= levels[0].extent[2]) {
        return refuse(cudaErrorInvalidValue);
    }
    levels = {levels.begin() + view.firstMipmapLevel, levels.begin() + view.lastMipmapLevel + 1};
    for (Texture::Level& level : levels) {
        level.start = level.row(0, view.firstLayer);
        if (view.lastLayer) level.extent[2] = view.lastLayer - view.firstLayer + 1;
    }
    return cudaSuccess;
}

std::shared_ptr<const Object> find_object(Word handle, bool surface) {
    auto object = std::static_pointer_cast<const Object>(find_texture(handle));
    return object && object->is_surface == surface ? object
                                                   : (refuse(cudaErrorInvalidValue), nullptr);
}

cudaError_t destroy(Word handle, bool surface) {
    if (handle && !find_object(handle, surface)) return cudaErrorInvalidValue;
    return remove_texture(handle), cudaSuccess;
}

}  // namespace

extern "C" {
cudaError_t cudaCreateTextureObject(cudaTextureObject_t* result, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling,
                                    const cudaResourceViewDesc* view) {
    if (!result || !resource || !sampling) return refuse(cudaErrorInvalidValue);
    auto object = std::make_shared<Object>(Object{{}, *resource, *sampling});
    if (view) object->view = *view;
    return set_resource(*object, *resource) ?: (view ? set_view(*object, *view) : cudaSuccess)
        ?: set_sampling(*object, *sampling, resource->resType == cudaResourceTypeLinear) ?: give(result, add_texture(object));
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* result, const cudaResourceDesc* resource) {
    if (!result || !resource || resource->resType != cudaResourceTypeArray)
        return refuse(cudaErrorInvalidValue);
    auto object = std::make_shared<Object>(Object{{}, *resource});
    object->is_surface = true;
    return set_resource(*object, *resource) ?: give(result, add_texture(object));
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t handle) { return destroy(handle, false); }
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t handle) { return destroy(handle, true); }

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* result, cudaTextureObject_t handle) {
    auto object = find_object(handle, false);
    return object ? give(result, object->resource) : cudaErrorInvalidValue;
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* result, cudaSurfaceObject_t handle) {
    auto object = find_object(handle, true);
    return object ? give(result, object->resource) : cudaErrorInvalidValue;
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* result, cudaTextureObject_t handle) {
    auto object = find_object(handle, false);
    return object ? give(result, object->sampling) : cudaErrorInvalidValue;
}

cudaError_t cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* result,
                                                 cudaTextureObject_t handle) {
    auto object = find_object(handle, false);
    return require(object && object->view) ?: give(result, *object->view);
}
}

}  // namespace cuferry::cpu
