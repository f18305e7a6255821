#include <sys/resource.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "scenarios.h"

__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void set_every_other(int* values) { values[2 * threadIdx.x] = 1; }

SCENARIO(streams_that_share_no_byte) {
    int *values = on_device(), *table = on_device(), *total = on_device();
    for (int i = 0; i < 2; i++) {
        cudaStream_t stream = new_stream();
        set_every_other<<<1, 16, 0, stream>>>(values + i);
        copy<<<1, 16, 0, stream>>>(values + 32 + 16 * i, table);
        count<<<1, 32, 0, stream>>>(total);
    }
    EXPECT(fetch(total) == 64);
}

SCENARIO(each_way_to_order_two_streams) {
    int* values = on_device();
    cudaStream_t a = new_stream(), b = new_stream(), apart = new_stream(cudaStreamNonBlocking);
    add<<<1, 32, 0, a>>>(values, 1);
    cudaStreamWaitEvent(b, recorded(a));
    cudaStreamWaitEvent(apart, recorded(b));
    add<<<1, 32, 0, apart>>>(values, 1);
    cudaEventSynchronize(recorded(apart));
    add<<<1, 32, 0, a>>>(values, 1);
    add<<<1, 32>>>(values, 1);
    add<<<1, 32, 0, b>>>(values, 1);
    recorded(nullptr);
    add<<<1, 32, 0, a>>>(values, 1);
    while (cudaStreamQuery(a) == cudaErrorNotReady) {
    }
    add<<<1, 32, 0, apart>>>(values, 1);
    EXPECT(fetch(values + 31) == 7);
}

SCENARIO(two_streams_share_one_element) {
    int* values = on_device();
    set<<<1, 32, 0, new_stream()>>>(values, 1);       // note: that work was started here
    add<<<1, 32, 0, new_stream()>>>(values + 31, 1);  // warning: stream-race
    // says: kernel `add` reads 4 bytes at offset 124 of 256 bytes of device memory, which `set` may still be writing
}

SCENARIO(a_race_in_a_loop_is_reported_once) {
    int *values = on_device(), *out = on_device();
    cudaStream_t a = new_stream(), b = new_stream();
    for (int i = 0; i < 50; i++) {
        copy<<<1, 32, 0, a>>>(out, values);
        cudaMemsetAsync(values, 0, 8, b);  // warning: stream-race
        cudaDeviceSynchronize();
    }
}

SCENARIO(the_default_stream_does_not_wait_for_a_non_blocking_one) {
    int *values = on_device(), result;
    set<<<1, 32, 0, new_stream(cudaStreamNonBlocking)>>>(values, 1);
    cudaMemcpy(&result, values, 4, cudaMemcpyDeviceToHost);  // warning: stream-race
}

SCENARIO(an_event_covers_only_earlier_work) {
    int* values = on_device();
    cudaStream_t a = new_stream(), b = new_stream();
    cudaStreamWaitEvent(b, recorded(a));
    count<<<1, 32, 0, a>>>(values);
    copy<<<1, 1, 0, b>>>(values + 1, values);  // warning: stream-race
}

SCENARIO(the_host_changes_what_a_kernel_reads) {
    int *input = pinned(), *output = on_device();
    copy<<<1, 32>>>(output, input);
    seen = input[3];
    input[32] = 1;
    for (int i = 0; i < 32; i++) input[i] = 1;  // warning: stream-race
}

SCENARIO(the_host_uses_other_bytes_than_the_kernel) {
    int* values = managed();
    set_every_other<<<1, 32>>>(values);
    for (int i = 1; i < 64; i += 2) values[i] += i;
    cudaStreamSynchronize(nullptr);
    for (int i = 0; i < 64; i++) EXPECT(values[i] == (i % 2 ? i : 1));
}

// More pieces than the table of touches keeps one by one.
SCENARIO(the_host_uses_the_gaps_in_a_long_column) {
    int *values, *column = on_device();
    cudaMallocManaged(&values, 2048);
    cudaMemcpy2DAsync(values, 32, column, 4, 4, 64, cudaMemcpyDefault, new_stream());
    cudaMemcpy2DAsync(values + 1, 32, column, 4, 4, 64, cudaMemcpyDefault, new_stream());
    for (int i = 2; i < 512; i += 8) values[i] = i;
    for (int i = 498; i < 512; i++) seen = values[i];  // error: missing-sync
    // says: at offset 2,016
}

SCENARIO(a_loop_reaches_what_the_kernel_writes) {
    int* values = managed();
    set<<<1, 1>>>(values + 63, 1);
    for (int i = 0; i < 64; i++) seen = values[i];  // error: missing-sync
}

SCENARIO(calls_that_wait) {
    int *values = managed(), *device = on_device(), *host = pinned(), plain = 0;
    set<<<1, 1>>>(values, 1);
    cudaMemcpy(device, &plain, 4, cudaMemcpyHostToDevice);
    EXPECT(*values == 1);
    set<<<1, 1>>>(values, 2);
    cudaMemset(host, 0, 4);
    EXPECT(*values == 2 && *host == 0);
    cudaMemcpy(values, device, 4, cudaMemcpyDefault);
    EXPECT(*values == 0);
    set<<<1, 1>>>(values, 3);
    cudaFree(device);
    EXPECT(*values == 3);
}

SCENARIO(a_fill_is_no_wait) {
    int* values = managed();
    cudaMemset(values, 1, 4);
    seen = *values;  // error: missing-sync
}

SCENARIO(a_copy_within_the_device_is_no_wait) {
    int *values = managed(), *device = on_device();
    set<<<1, 1>>>(values, 1);
    cudaMemcpy(device, device + 1, 4, cudaMemcpyDeviceToDevice);
    seen = *values;  // error: missing-sync
}

SCENARIO(an_asynchronous_copy_of_pageable_memory_is_no_wait) {
    int *values = managed(), *device = on_device(), plain = 0;
    set<<<1, 1>>>(values, 1);
    cudaMemcpyAsync(device, &plain, 4, cudaMemcpyHostToDevice);
    seen = *values;  // error: missing-sync
}

SCENARIO(a_pageable_target_is_read_early) {
    int* device = on_device();
    std::vector<int> plain(4);
    cudaMemcpyAsync(plain.data(), device, 16, cudaMemcpyDeviceToHost);
    seen = plain[1];  // warning: missing-sync
}

SCENARIO(timing_is_no_wait) {
    int* values = managed();
    float elapsed;
    cudaEvent_t start = recorded(nullptr);
    set<<<1, 1>>>(values, 1);
    cudaEventElapsedTime(&elapsed, start, recorded(nullptr));
    seen = *values;  // error: missing-sync
}

SCENARIO(a_host_function_is_no_wait) {
    int* values = managed();
    set<<<1, 1>>>(values, 1);
    cudaLaunchHostFunc(nullptr, [](void*) {}, nullptr);
    seen = *values;  // error: missing-sync
}

SCENARIO(each_thread_has_its_own_stream) {
    int* values = managed();
    std::thread([=] { set<<<1, 1, 0, cudaStreamPerThread>>>(values, 1); }).join();
    cudaStreamSynchronize(cudaStreamPerThread);
    seen = *values;  // error: missing-sync
}

SCENARIO(threads_share_the_default_stream) {
    int* values = on_device();
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) {
        threads.emplace_back([=] {
            for (int k = 0; k < 200; k++) add<<<1, 64>>>(values, 1);
        });
    }
    for (std::thread& each : threads) each.join();
    EXPECT(fetch(values + 63) == 800);
}

SCENARIO(threads_run_pipelines_with_two_buffers_each) {
    auto pipeline = [] {
        cudaStream_t in = new_stream(cudaStreamNonBlocking), out = new_stream(cudaStreamNonBlocking);
        int* buffers[] = {pinned(), pinned()};
        cudaEvent_t done[] = {recorded(out), recorded(out)};
        for (int turn = 0; turn < 40; turn++) {
            int *host = buffers[turn % 2], *device;
            OK(cudaEventSynchronize(done[turn % 2]));
            EXPECT(turn < 2 || host[63] == turn + 8);
            for (int i = 0; i < 64; i++) host[i] = turn;
            OK(cudaMallocAsync(&device, 256, in));
            OK(cudaMemcpyAsync(device, host, 256, cudaMemcpyDefault, in));
            OK(cudaStreamWaitEvent(out, recorded(in)));
            add<<<1, 64, 0, out>>>(device, 10);
            OK(cudaMemcpyAsync(host, device, 256, cudaMemcpyDefault, out));
            OK(cudaFreeAsync(device, out));
            OK(cudaEventRecord(done[turn % 2], out));
        }
    };
    std::thread threads[] = {std::thread(pipeline), std::thread(pipeline), std::thread(pipeline)};
    for (std::thread& each : threads) each.join();
}

SCENARIO(a_host_function_waits_for_its_launcher) {
    static std::mutex mutex;
    int *host = pinned(), *device = on_device(), *other = on_device();
    cudaStream_t stream = new_stream(), unrelated = new_stream();
    {
        std::lock_guard<std::mutex> lock(mutex);
        set<<<1, 1, 0, stream>>>(host, 20);
        cudaLaunchHostFunc(stream, [](void* value) {
            std::lock_guard<std::mutex> lock(mutex);
            *static_cast<int*>(value) *= 2;
        }, host);
        cudaMemcpyAsync(device, host, 4, cudaMemcpyHostToDevice, stream);
        add<<<1, 1, 0, stream>>>(device, 2);
        EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
        set<<<1, 1, 0, unrelated>>>(other, 1);
        OK(cudaStreamSynchronize(unrelated));
    }
    EXPECT(fetch(device) == 42);
}

SCENARIO(a_callback_tells_the_host) {
    static std::atomic<int> done;
    int* values = managed();
    for (int i = 1; i <= 100; i++) {
        add<<<1, 1>>>(values, 1);
        cudaStreamAddCallback(nullptr, [](cudaStream_t, cudaError_t, void*) { done++; }, nullptr, 0);
        while (done < i) std::this_thread::yield();
        EXPECT(*values == i);
    }
}

__global__ void send(int* value, volatile int* flag) {
    *value = 7;
    __threadfence();
    *flag = 1;
}

__global__ void receive(int* value, volatile int* flag) {
    for (int tries = 0; tries < 10000000 && !*flag; tries++) {
    }
    __threadfence();
    *value += 1;
}

SCENARIO(kernels_order_themselves_by_a_flag) {
    int *value = on_device(), *flag = on_device();
    send<<<1, 1, 0, new_stream()>>>(value, flag);
    receive<<<1, 1, 0, new_stream()>>>(value, flag);
    EXPECT(fetch(value) == 8);
}

SCENARIO(freed_while_another_stream_uses_it) {
    int* values = on_device();
    set<<<1, 32, 0, new_stream()>>>(values, 1);
    cudaFreeAsync(values, new_stream());  // warning: stream-race
    // says: cudaFreeAsync frees 128 bytes
}

SCENARIO(used_before_another_stream_has_allocated_it) {
    int* values;
    cudaMallocAsync(&values, 256, new_stream());
    set<<<1, 32, 0, new_stream()>>>(values, 1);  // warning: stream-race
    // says: which `cudaMallocAsync` may not have allocated yet
    cudaFree(values);
}

long peak_kilobytes() {
    rusage usage;
    return getrusage(RUSAGE_SELF, &usage), usage.ru_maxrss;
}

SCENARIO(endless_work_with_no_wait_takes_no_more_memory) {
    int *values = on_device(), *table = on_device();
    long before = 0;
    cudaEvent_t event = recorded(nullptr);
    for (int i = 0; i < 30000; i++) {
        if (i == 5000) before = peak_kilobytes();
        cudaStream_t stream = new_stream();
        cudaStreamWaitEvent(stream, event);
        add<<<1, 32, 0, stream>>>(values, 1);
        cudaMemcpyAsync(values + 32, table, 4, cudaMemcpyDeviceToDevice, stream);
        cudaEventRecord(event, stream);
        cudaStreamDestroy(stream);
    }
    EXPECT(peak_kilobytes() - before < 4000 && fetch(values) == 30000);
}
