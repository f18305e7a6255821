// SCALE tells one module's code from another's.
#ifndef SCALE
#define SCALE 1
#endif

#if SCALE != 1
__device__ float first_of_the_other_module(float x) { return 0; }
#endif
__device__ float twice(float x) { return 2 * x * SCALE; }
static __device__ inline float square(float x) { return x * x * SCALE; }
using Function = float (*)(float);

struct Shape {
    int id = 0;
    __device__ virtual float area() const = 0;
    __device__ virtual void grow() {}
};
struct Circle : Shape {
    float r = 0;
    __device__ float area() const override { return 3 * r * r * SCALE; }
    __device__ void grow() override { r += 1; }
};
struct Square : Shape {
    float side;
    __device__ float area() const override { return side * side * SCALE; }
};
struct Named {
    cf::span<char> name;
    __device__ virtual int letters() const { return name.size(); }
};
struct Coin : Named, Circle {
    float value;
    __device__ float area() const override { return Circle::area() + value; }
};
struct Polygon : Shape {
    int count;
    float* parts;
    cf::vector<int> notes;
    __device__ float area() const override {
        float sum = 0;
        for (int i = 0; i < count; i++) sum += parts[i];
        return sum;
    }
    __device__ void grow() override { notes.push_back(count); }
};
struct Link : Shape {
    Shape *inner, *other;
    Named* named;
    __device__ float area() const override {
        return (inner ? inner->area() : 0) + (named ? 100 * named->letters() : 0);
    }
};

struct Left : virtual Shape {
    float left;
};
struct Right : virtual Shape {
    float right;
};
struct Diamond : Left, Right {
    __device__ float area() const override { return left * right + id; }
};
struct Twice : Circle, Square {};
#if SCALE == 1
struct OnlyHere : Circle {};
#endif
template <class T>
struct Fixed : Shape {
    T size;
    __device__ float area() const override { return size; }
};
using FixedInt = Fixed<int>;

struct Holder {
    Circle circle;
    Square squares[2];
    cf::optional<Circle> spare;
    cf::span<Square> more;
    cf::variant<Circle, float, Square> either;
    Shape* chosen;
};
struct Step {
    Function function;
    float input;
};

__device__ Shape* favourite;
__device__ Circle unit{};
__constant__ Function table[2] = {twice, nullptr};

__global__ void areas(cf::span<const Shape*> shapes, float* out) {
    for (int i = 0; i < shapes.size(); i++) out[i] = shapes[i] ? shapes[i]->area() : -1;
}
__global__ void grow(cf::span<Shape*> shapes) {
    for (Shape* shape : shapes) shape->grow();
}
__device__ __noinline__ float area_of(const Shape& shape) { return shape.area(); }
__global__ void one(const Shape* shape, float* out) { *out = shape->area(); }
__global__ void circles(cf::span<Circle> all, float* out) {
    for (int i = 0; i < all.size(); i++) out[i] = area_of(all[i]);
}
__global__ void by_value(Circle circle, float* out) { *out = area_of(circle); }
__global__ void held(Holder& h, float* out) {
    *out = area_of(h.circle) + area_of(h.squares[0]) + area_of(h.squares[1]);
    for (const Square& square : h.more) *out += area_of(square);
    if (const Square* square = cf::get_if<Square>(&h.either)) *out += area_of(*square);
    h.spare = h.circle;
    *out += area_of(*h.spare) + (h.chosen ? h.chosen->area() : 0);
}
__global__ void append(cf::vector<Circle>& all) {
    Circle circle;
    circle.id = 9, circle.r = 2;
    all.push_back(circle);
}
__global__ void from_globals(float* out) {
    out[0] = favourite->area(), out[1] = area_of(unit), out[2] = table[0](5), out[3] = table[1](5);
}
__global__ void set_table(Shape* shape, unsigned long word) { *(unsigned long*)shape = word; }
__global__ void copy_table(Shape* to, const Shape* from) { *(void**)to = *(void* const*)from; }
__global__ void make(Shape** shapes) { shapes[0] = new Circle(); }

__global__ void steps(cf::span<Step> all, float* out) {
    for (int i = 0; i < all.size(); i++) out[i] = all[i].function(all[i].input);
}
__global__ void call(Function function, Function* more, Step step, float* out) {
    out[0] = function(3), out[1] = more[1](3), out[2] = step.function(step.input);
}
__global__ void choose(Step* step, int which) {
    Function unnamed = [](float x) { return x; };
    step->function = which ? square : unnamed;
}
