#include <cuda_fp16.h>

#include "scenarios.h"

template <class T>
cudaArray_t new_array(const std::vector<T>& texels, cudaExtent extent, unsigned flags = 0, cudaChannelFormatDesc format = cudaCreateChannelDesc<T>(), cudaArray_t array = nullptr) {
    if (!array) OK(cudaMalloc3DArray(&array, &format, extent, flags));
    cudaMemcpy3DParms copy{};
    copy.extent = {extent.width, extent.height ?: 1, extent.depth ?: 1};
    copy.srcPtr = {(void*)texels.data(), extent.width * sizeof(T), extent.width, copy.extent.height};
    copy.dstArray = array, copy.kind = cudaMemcpyHostToDevice;
    return OK(cudaMemcpy3D(&copy)), array;
}

std::vector<float> counting(int count) {
    std::vector<float> values;
    for (int i = 0; i < count; i++) values.push_back(i);
    return values;
}

cudaResourceDesc resource_of(cudaArray_t array) { return {cudaResourceTypeArray, {array}}; }

cudaTextureObject_t new_texture(cudaResourceDesc resource, cudaTextureDesc sampling = {}) {
    cudaTextureObject_t texture;
    return OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)), texture;
}

cudaSurfaceObject_t new_surface(cudaArray_t array) {
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = resource_of(array);
    return OK(cudaCreateSurfaceObject(&surface, &resource)), surface;
}

template <class Function>
__global__ void evaluate(float* result, Function function) { *result = function(); }

template <class Function>
float value_of(Function function) {
    static int* result = on_device();
    evaluate<<<1, 1>>>(reinterpret_cast<float*>(result), function);
    int bits = fetch(result);
    float value;
    return memcpy(&value, &bits, 4), value;
}

#define ON_DEVICE(...) value_of([=] __device__() -> float { return __VA_ARGS__; })

__global__ void sample(cudaTextureObject_t texture, int dimensions, float3* points) {
    float3& p = points[threadIdx.x];
    p.x = dimensions == 1 ? tex1D<float>(texture, p.x) : dimensions == 2 ? tex2D<float>(texture, p.x, p.y) : tex3D<float>(texture, p.x, p.y, p.z);
}

// Reads 60 texels and 256 points, and prints the points' values for each way to sample.
void sweep() {
    std::vector<float> texels(60);
    float3 points[256], *on_device, results[256];
    for (float& each : texels) EXPECT(scanf("%f", &each) == 1);
    for (float3& each : points) EXPECT(scanf("%f %f %f", &each.x, &each.y, &each.z) == 3);
    OK(cudaMalloc(&on_device, sizeof points));
    for (size_t dimensions : {1, 2, 3}) {
        cudaArray_t array = new_array(texels, {5, dimensions > 1 ? 4u : 0, dimensions > 2 ? 3u : 0});
        for (int way = 0; way < 16; way++) {
            auto mode = cudaTextureAddressMode(way / 4);
            cudaTextureDesc sampling{{mode, mode, mode}, cudaTextureFilterMode(way / 2 % 2)};
            sampling.normalizedCoords = way % 2;
            OK(cudaMemcpy(on_device, points, sizeof points, cudaMemcpyHostToDevice));
            sample<<<1, 256>>>(new_texture(resource_of(array), sampling), dimensions, on_device);
            OK(cudaMemcpy(results, on_device, sizeof points, cudaMemcpyDeviceToHost));
            for (float3 each : results) printf("%.9g\n", each.x);
        }
    }
}

const bool has_sweep = (scenarios["sweep"] = sweep);

SCENARIO(linear_and_pitched_memory) {
    int* values = on_device();
    set<<<1, 64>>>(values, 3);
    add<<<1, 1>>>(values + 9, -10);
    cudaResourceDesc linear{cudaResourceTypeLinear}, rows{cudaResourceTypePitch2D};
    linear.res.linear = {values, cudaCreateChannelDesc<int2>(), 40};
    rows.res.pitch2D = {values, cudaCreateChannelDesc<int>(), 2, 2, 32};
    cudaTextureObject_t flat = new_texture(linear), pitched = new_texture(rows);
    EXPECT(ON_DEVICE(tex1Dfetch<int2>(flat, 4).y) == -7 && ON_DEVICE(tex1Dfetch<int2>(flat, 5).x) == 0);
    EXPECT(ON_DEVICE(tex2D<int>(pitched, 1, 1)) == -7 && ON_DEVICE(tex2D<int>(pitched, 9, 9)) == -7);
    OK(cudaDestroyTextureObject(flat));
}

SCENARIO(narrow_formats) {
    cudaTextureDesc fractions{};
    fractions.readMode = cudaReadModeNormalizedFloat;
    auto bytes = resource_of(new_array<uchar4>({{0, 51, 255, 7}}, {1}));
    auto shorts = resource_of(new_array<short2>({{-32768, 32767}}, {1}));
    auto halves = new_texture(resource_of(new_array<__half>({1.5f, -0.25f}, {2}, 0, cudaCreateChannelDescHalf())));
    auto plain = new_texture(bytes), unit = new_texture(bytes, fractions), both = new_texture(shorts, fractions), whole = new_texture(shorts);
    EXPECT(ON_DEVICE(tex1D<uchar4>(plain, 0).z) == 255 && ON_DEVICE(tex1D<float4>(unit, 0).y) == 0.2f);
    EXPECT(ON_DEVICE(tex1D<float2>(both, 0).x) == -1 && ON_DEVICE(tex1D<float2>(both, 0).y) == 1);
    EXPECT(ON_DEVICE(tex1D<int2>(whole, 0).x) == -32768 && ON_DEVICE(tex1D<float>(halves, 1)) == -0.25f);
    cudaTextureDesc blending{{}, cudaFilterModeLinear};
    REFUSED(cudaErrorInvalidFilterSetting, cudaCreateTextureObject(&plain, &bytes, &blending, nullptr));
}

__device__ float width_of(cudaTextureObject_t texture) {
    unsigned width;
    asm("txq.width.b32 %0, [%1];" : "=r"(width) : "l"(texture));
    return width;
}

SCENARIO(layers_cubes_and_gathers) {
    auto layers = new_texture(resource_of(new_array(counting(24), {4, 2, 3}, cudaArrayLayered)));
    auto lines = new_texture(resource_of(new_array(counting(12), {4, 0, 3}, cudaArrayLayered)));
    EXPECT(ON_DEVICE(tex2DLayered<float>(layers, 3, 1, 1)) == 15 && ON_DEVICE(tex1DLayered<float>(lines, 1, 2)) == 9);
    cudaTextureDesc sampling{};
    sampling.normalizedCoords = 1;
    auto cube = new_texture(resource_of(new_array(counting(24), {2, 2, 6}, cudaArrayCubemap)), sampling);
    EXPECT(ON_DEVICE(texCubemap<float>(cube, 1, 0.5f, -0.5f)) == 1 && ON_DEVICE(texCubemap<float>(cube, 0.5f, -1, -0.5f)) == 15);
    EXPECT(ON_DEVICE(texCubemap<float>(cube, 0.5f, -0.5f, -1)) == 22 && ON_DEVICE(width_of(layers)) == 4);
    auto square = new_texture(resource_of(new_array(counting(16), {4, 4}, cudaArrayTextureGather)));
    EXPECT(ON_DEVICE(tex2Dgather<float4>(square, 2, 1).x) == 5 && ON_DEVICE(tex2Dgather<float4>(square, 2, 1).z) == 2);
}

SCENARIO(mipmaps) {
    cudaResourceDesc resource{cudaResourceTypeMipmappedArray};
    auto format = cudaCreateChannelDesc<float>();
    OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, {4, 4}, 3));
    for (size_t level : {0, 1, 2}) {
        cudaArray_t array;
        OK(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
        new_array(std::vector<float>(16, 8 * level), {4u >> level, 4u >> level}, 0, format, array);
    }
    cudaTextureDesc sampling{};
    sampling.normalizedCoords = sampling.disableTrilinearOptimization = 1;
    sampling.mipmapFilterMode = cudaFilterModeLinear, sampling.maxMipmapLevelClamp = 2;
    auto texture = new_texture(resource, sampling);
    EXPECT(ON_DEVICE(tex2DLod<float>(texture, 0, 0, 1.25f)) == 10 && ON_DEVICE(tex2DLod<float>(texture, 0, 0, 9)) == 16);
    EXPECT(ON_DEVICE(tex2DGrad<float>(texture, 0, 0, {0.5f, 0}, {0, 0.5f})) == 8);
    OK(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
}

__global__ void paint(cudaSurfaceObject_t surface) {
    uchar4 colour = make_uchar4(threadIdx.x, threadIdx.y, 0, 200);
    surf2Dwrite(colour, surface, 4 * threadIdx.x, threadIdx.y, cudaBoundaryModeZero);
}

SCENARIO(surfaces_and_their_boundaries) {
    cudaArray_t array;
    auto format = cudaCreateChannelDesc<uchar4>();
    OK(cudaMallocArray(&array, &format, 3, 2, cudaArraySurfaceLoadStore));
    auto surface = new_surface(array);
    paint<<<1, dim3(8, 8)>>>(surface);
    uchar4 back[2];
    OK(cudaMemcpy2DFromArray(back, 8, array, 4, 1, 8, 1, cudaMemcpyDeviceToHost));
    EXPECT(back[0].x == 1 && back[1].x == 2 && back[1].y == 1 && back[1].w == 200);
    EXPECT(ON_DEVICE(surf2Dread<uchar4>(surface, 400, -1, cudaBoundaryModeClamp).x) == 2);
    EXPECT(ON_DEVICE(surf2Dread<uchar4>(surface, 12, 0, cudaBoundaryModeZero).w) == 0);
    auto volume = new_surface(new_array(counting(24), {4, 2, 3}, cudaArraySurfaceLoadStore));
    EXPECT(ON_DEVICE(surf3Dread<float>(volume, 4, 1, 2)) == 21);
    REFUSED(cudaErrorInvalidValue, cudaMemcpy2DFromArray(back, 8, array, 8, 1, 8, 1, cudaMemcpyDeviceToHost));
    OK(cudaDestroySurfaceObject(surface));
    OK(cudaFreeArray(array));
}

SCENARIO(a_surface_is_overrun) {
    auto surface = new_surface(new_array(counting(4), {2, 2}));
    ON_DEVICE(surf2Dread<float>(surface, 0, 2));  // error: out-of-bounds
}

SCENARIO(a_surfaces_column_is_not_in_bytes) {
    auto surface = new_surface(new_array(counting(4), {2, 2}));
    ON_DEVICE(surf2Dread<float>(surface, 1, 0));  // error: misaligned
}

SCENARIO(a_texture_is_used_after_it_is_destroyed) {
    auto texture = new_texture(resource_of(new_array(counting(4), {4})));
    cudaDestroyTextureObject(texture);
    ON_DEVICE(tex1D<float>(texture, 0));  // error: use-after-free
}

SCENARIO(a_texture_outlives_its_array) {
    cudaArray_t array = new_array(counting(4), {4});
    auto texture = new_texture(resource_of(array));
    cudaFreeArray(array);
    ON_DEVICE(tex1D<float>(texture, 0));  // error: use-after-free
}

SCENARIO(a_texture_was_never_made) {
    ON_DEVICE(tex1D<float>(12345, 0));  // error: bad-address
}

SCENARIO(an_array_was_never_filled) {
    cudaArray_t array;
    auto format = cudaCreateChannelDesc<float>();
    cudaMallocArray(&array, &format, 4);
    auto texture = new_texture(resource_of(array));
    ON_DEVICE(tex1D<float>(texture, 0));  // warning: uninitialised
}
