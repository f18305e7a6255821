// Point, Track, Bucket and Relay are declared in tracks.py.

__global__ void lengthen(cf::span<Track> tracks) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= tracks.size()) return;
    Track& track = tracks[i];
    for (float& sample : track.samples) sample += 1;
    for (Point& point : track.points) point.x += 1;
    if (track.leader) track.id += track.leader->start.x;
}

__global__ void twice(float* values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= 2;
}

__global__ void sum_span(cf::span<const float> values, float* out) {
    *out = 0;
    for (float value : values) *out += value;
}

__global__ void push_indices(cf::vector<int>& out, int n, int* refused) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && !out.push_back(i)) atomicAdd(refused, 1);
}

__global__ void measure(cf::vector<int>& vector, long* out) {
    out[0] = vector.size();
    out[1] = vector.capacity();
}

__global__ void push_point(cf::vector<Point>& points) { points.push_back({1, 2}); }

// Deals the numbers below n to the buckets in turn, a thread for each number.
__global__ void deal(cf::span<Bucket> buckets, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) buckets[i % buckets.size()].items.push_back(i);
}

__global__ void empty(Bucket* buckets) { buckets[threadIdx.x].items.clear(); }

// Long enough for the host to run ahead. On the CPU a launch has ended when it returns.
__device__ void stall() {
#ifndef CUFERRY_CPU
    for (int i = 0; i < 100; i++) __nanosleep(1000000);
#endif
}

__device__ float* global_target;

__global__ void slow_write(float* target, float value) {
    stall();
    *target = value;
}

__global__ void slow_copy(const float* from, float* to) {
    stall();
    *to = *static_cast<const volatile float*>(from);
}

__global__ void slow_write_through(Relay& relay, float value) {
    stall();
    relay.target[0] = value;
}

__global__ void slow_write_by_value(Relay relay, float value) {
    stall();
    relay.target[0] = value;
}

__global__ void slow_write_global(float value) {
    stall();
    *global_target = value;
}

__global__ void slow_push(cf::vector<float>& values, float value) {
    stall();
    values.push_back(value);
}

// Gives up after some seconds.
__global__ void wait_for(const volatile int* flag, int* seen) {
#ifndef CUFERRY_CPU
    // Not by clock64: on a shared GPU the block may resume on another SM, which has its own clock.
    for (int naps = 0; !*flag && naps < 50000; naps++) __nanosleep(100000);
#endif
    *seen = *flag;
}
