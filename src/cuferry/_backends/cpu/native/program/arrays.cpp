// The runtime API: arrays and mipmaps.
#include "arrays.h"

#include "allocation.h"
#include "device.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

bool is_possible(cudaExtent extent, unsigned flags) {
    const cudaDeviceProp& device = device_properties();
    auto [width, height, depth] = extent;
    auto fits = [&](Size widest, Size highest, Size deepest) {
        return width && width <= widest && height <= highest && depth <= deepest;
    };
    if (flags & cudaArrayCubemap) {
        Size faces = flags & cudaArrayLayered ? device.maxTextureCubemapLayered[1] * 6 : 6;
        return width == height && depth && depth % 6 == 0 &&
               fits(device.maxTextureCubemap, height, faces);
    }
    auto fits_3 = [&](const int* most) { return fits(most[0], most[1], most[2]); };
    if (flags & cudaArrayLayered) return depth && fits_3(device.maxTexture2DLayered);
    if (depth) return height && (fits_3(device.maxTexture3D) || fits_3(device.maxTexture3DAlt));
    return fits(device.maxTexture2D[0], device.maxTexture2D[1], 0);
}

cudaError_t make_array(cudaArray_t* result, const cudaChannelFormatDesc* format, cudaExtent extent,
                       unsigned flags, bool is_level, const char* call = __builtin_FUNCTION()) {
    cudaError_t error = check_unsafe_call() ?: give(result, nullptr, call) ?: require(format)
        ?: require(count_channels(*format), cudaErrorInvalidChannelDescriptor) ?: require(is_possible(extent, flags));
    if (error) return error;
    Size element = count_channels(*format) * format->x / 8;
    Size width = extent.width * element, height = std::max<Size>(extent.height, 1);
    void* start = allocate(width * height * std::max<Size>(extent.depth, 1), Space::device, call);
    if (!start) return refuse(cudaErrorMemoryAllocation);
    Array array{*format, extent, flags, element, {start, width, width, height}, is_level};
    return *result = Arrays::add(std::make_shared<Array>(array)), cudaSuccess;
}

cudaError_t free_array(cudaArray_t handle, const char* call) {
    return free_now(Arrays::remove(handle)->rows.ptr, {Space::device}, call);
}

}  // namespace

unsigned count_channels(const cudaChannelFormatDesc& format) {
    auto [x, y, z, w, kind] = format;
    bool is_real = kind == cudaChannelFormatKindFloat;
    bool is_integer = kind == cudaChannelFormatKindSigned ||
                      kind == cudaChannelFormatKindUnsigned || normalised_kind(kind);
    if (!(is_real || is_integer) || !(x == 32 || x == 16 || (x == 8 && is_integer))) return 0;
    return y == x && z == x && w == x ? 4 : z || w ? 0 : y == x ? 2 : y == 0;
}

extern "C" {
cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

cudaError_t cudaMallocArray(cudaArray_t* result, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
    return make_array(result, format, {width, height, 0}, flags, false);
}

cudaError_t cudaMalloc3DArray(cudaArray_t* result, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
    return make_array(result, format, extent, flags, false);
}

cudaError_t cudaFreeArray(cudaArray_t handle) {
    if (!handle) return cudaSuccess;
    auto array = Arrays::find(handle);
    return require(array && !array->is_level, cudaErrorInvalidResourceHandle)
               ?: free_array(handle, __func__);
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags,
                             cudaArray_t handle) {
    auto array = Arrays::find(handle);
    return require(array != nullptr, cudaErrorInvalidResourceHandle) ?: give_if_wanted(format, array->format)
        ?: give_if_wanted(extent, array->extent) ?: give_if_wanted(flags, array->flags);
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t handle) {
    return require(format)
               ?: cudaArrayGetInfo(format, nullptr, nullptr, const_cast<cudaArray_t>(handle));
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* result,
                                     const cudaChannelFormatDesc* format, cudaExtent extent,
                                     unsigned count, unsigned flags) {
    if (cudaError_t error = give(result, nullptr)) return error;
    bool has_slices = flags & (cudaArrayLayered | cudaArrayCubemap);
    Size largest = std::max({extent.width, extent.height, has_slices ? 0 : extent.depth});
    auto levels = std::make_shared<std::vector<cudaArray_t>>();
    for (unsigned level = 0; level < std::clamp(count, 1u, highest(largest | 1) + 1); level++) {
        auto halve = [&](Size size) { return std::max<Size>(size >> level, size != 0); };
        cudaExtent part{halve(extent.width), halve(extent.height),
                        has_slices ? extent.depth : halve(extent.depth)};
        cudaArray_t array;
        if (cudaError_t error = make_array(&array, format, part, flags, true)) {
            for (cudaArray_t each : *levels) free_array(each, __func__);
            return error;
        }
        levels->push_back(array);
    }
    return *result = Mipmaps::add(levels), cudaSuccess;
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* result, cudaMipmappedArray_const_t handle,
                                       unsigned level) {
    auto levels = Mipmaps::find(handle);
    return require(levels != nullptr, cudaErrorInvalidResourceHandle) ?: require(level < levels->size()) ?: give(result, (*levels)[level]);
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t handle) {
    if (!handle) return cudaSuccess;
    auto levels = Mipmaps::remove(handle);
    if (!levels) return refuse(cudaErrorInvalidResourceHandle);
    cudaError_t error = cudaSuccess;
    for (cudaArray_t each : *levels) error = free_array(each, __func__) ?: error;
    return error;
}
}

}  // namespace cuferry::cpu
