#include <cuda/std/mdspan>
#include <cuda/std/span>

namespace std_ = cuda::std;
using Grid = std_::dextents<int, 2>;

struct Point {
    int id;
    float mass;
};

// Each element gets 10 i + j added.
template <class View>
__device__ void number(View view) {
    for (int i = 0; i < view.extent(0); i++)
        for (int j = 0; j < view.extent(1); j++) view(i, j) += 10 * i + j;
}

__global__ void by_rows(std_::mdspan<float, Grid> m) { number(m); }
extern "C" __global__ void by_columns(std_::mdspan<float, Grid, std_::layout_left> m) { number(m); }
__global__ void strided(std_::mdspan<float, std_::dextents<short, 2>, std_::layout_stride> m) {
    number(m);
}
__global__ void three_wide(std_::mdspan<float, std_::extents<size_t, std_::dynamic_extent, 3>> m) {
    number(m);
}
__global__ void fixed(std_::mdspan<float, std_::extents<int, 2, 3>> m) { number(m); }
__global__ void any_strides(cf::ndspan<float, 2> m) { number(m); }

__global__ void weigh(std_::span<const Point> points, std_::span<float, 2> out) {
    out[0] = points.size();
    for (const Point& point : points) out[1] += point.mass;
}

__global__ void sum_z(std_::mdspan<const float3, std_::dextents<int, 1>, std_::layout_stride> v,
                      float* out) {
    for (int i = 0; i < v.extent(0); i++) *out += v(i).z;
}

struct Doubling : std_::default_accessor<float> {};
__global__ void custom(std_::mdspan<float, Grid, std_::layout_right, Doubling> m) {}
