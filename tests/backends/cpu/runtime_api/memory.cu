#include <unistd.h>

#include "scenarios.h"

int* fresh(int* values = nullptr) { return cudaMalloc(&values, 256), values; }

__global__ void twice(int* out, const int* values) { out[threadIdx.x] = 2 * values[threadIdx.x]; }

SCENARIO(unwritten_bytes_may_be_copied) {
    int *values = fresh(), *other = fresh(), host[64];
    set<<<1, 8>>>(values, 1);
    OK(cudaMemcpy(other, values, 256, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpy(host, other, 256, cudaMemcpyDeviceToHost));
    twice<<<1, 8>>>(values, other);
    EXPECT(fetch(values + 7) == 2);
}

SCENARIO(a_copy_carries_the_gap_along) {
    int *values = fresh(), *other = on_device();
    set<<<1, 8>>>(values, 1);
    cudaMemcpy(other + 1, values, 64, cudaMemcpyDeviceToDevice);
    twice<<<1, 32>>>(fresh(), other);  // launch: uninitialised
    // says: at offset 36 of
}

SCENARIO(a_fill_of_rows_leaves_the_rest) {
    int* values = fresh();
    cudaMemset2D(values, 32, 0, 28, 8);
    twice<<<1, 8>>>(fresh(), values);  // launch: uninitialised
    // says: at offset 28 of
}

SCENARIO(the_host_writes_managed_memory) {
    int *values, ends[2], numbers[] = {0, 5, 0, 0};
    cudaMallocManaged(&values, 256);
    for (int i = 0; i < 8; i++) values[i] = 0;
    memset(values + 8, 0, 32);
    EXPECT(pipe(ends) == 0 && write(ends[1], numbers, 16) == 16 && read(ends[0], values + 16, 16) == 16);
    int *out = fresh(), *copied = fresh();
    cudaMemcpy(copied, values, 80, cudaMemcpyDefault);
    twice<<<1, 20>>>(out, values);
    twice<<<1, 20>>>(out, copied);
    EXPECT(fetch(out + 17) == 10);
}

SCENARIO(the_host_forgets_managed_memory) {
    int* values;
    cudaMallocManaged(&values, 256);
    twice<<<1, 20>>>(fresh(), values);  // launch: uninitialised
}

SCENARIO(boxes_are_copied_and_filled) {
    int host[3][4][5], back[2][2][3];
    for (int i = 0; i < 60; i++) host[i / 20][i / 5 % 4][i % 5] = i;
    cudaPitchedPtr box;
    OK(cudaMalloc3D(&box, {20, 4, 3}));
    cudaMemcpy3DParms in{}, out{};
    in.srcPtr = {host, 20, 20, 4}, in.dstPtr = box, in.extent = {20, 4, 3}, in.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&in));
    OK(cudaMemset3D(box, 0xff, {12, 3, 2}));
    out.srcPtr = box, out.srcPos = {8, 2, 1}, out.dstPtr = {back, 12, 12, 2}, out.extent = {12, 2, 2};
    out.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&out));
    for (int i = 0; i < 12; i++) {
        EXPECT(back[i / 6][i / 3 % 2][i % 3] == (i ? host[1 + i / 6][2 + i / 3 % 2][2 + i % 3] : -1));
    }
}

SCENARIO(a_pool_counts_its_memory_which_outlives_a_reset) {
    cudaMemPool_t pool;
    unsigned long long threshold = 1 << 20, used, most;
    int *first, *second;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    OK(cudaMallocAsync(&first, 1024, nullptr));
    OK(cudaMallocFromPoolAsync(&second, 2048, pool, nullptr));
    OK(cudaFreeAsync(first, nullptr));
    OK(cudaDeviceSynchronize());
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most));
    EXPECT(used == 2048 && most == 3072);
    OK(cudaDeviceReset());
    set<<<1, 1>>>(second, 4);
    EXPECT(fetch(second) == 4);
    OK(cudaFree(second));
}

SCENARIO(a_free_after_a_reset_is_explained_if_the_program_asks) {
    int *values = fresh(), *ignored = fresh();
    cudaDeviceReset();  // note: the reset freed it here
    cudaFree(ignored);
    cudaGetErrorString(cudaFree(values));  // advice: bad-free
    cudaGetLastError();
}

SCENARIO(advice_is_kept_for_each_page) {
    char* bytes;
    size_t half = 2 << 20;
    OK(cudaMallocManaged(&bytes, 2 * half));
    cudaMemLocation device{cudaMemLocationTypeDevice, 0};
    OK(cudaMemAdvise(bytes, half, cudaMemAdviseSetReadMostly, device));
    OK(cudaMemPrefetchAsync(bytes + half, half, device, 0));
    auto ask = [&](cudaMemRangeAttribute which, size_t start, size_t size) {
        int value;
        return OK(cudaMemRangeGetAttribute(&value, 4, which, bytes + start, size)), value;
    };
    EXPECT(ask(cudaMemRangeAttributeReadMostly, 0, half) && !ask(cudaMemRangeAttributeReadMostly, 0, half + 1));
    EXPECT(ask(cudaMemRangeAttributeLastPrefetchLocation, half, half) == 0);
    EXPECT(ask(cudaMemRangeAttributeLastPrefetchLocation, 0, half) == cudaInvalidDeviceId);
}
