struct Shape {
    __device__ virtual float area() const = 0;
};
struct Circle : Shape {
    float r, weight;
    __device__ float area() const override { return 3 * r * r * weight; }
};
struct Box : Shape {
    float w, h;
    __device__ float area() const override { return w * h; }
};
struct Triangle : Shape {
    float base, height;
    __device__ float area() const override { return base * height / 2; }
};

// As many members, and no virtual functions.
struct Plain {
    float w, h;
    __device__ float area() const { return w * h; }
};

template <class T>
__global__ void by_pointer(cf::span<T*> objects, float* areas) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < objects.size()) areas[i] = objects[i]->area();
}

template <class T>
__global__ void by_value(cf::span<T> objects, float* areas) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < objects.size()) areas[i] = objects[i].area();
}
