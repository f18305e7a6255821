struct Shape {
    int id;
    __device__ virtual float area() const = 0;
    __device__ virtual ~Shape() {}
};
struct Named {
    char tag;
    __device__ virtual int name() const { return 1; }
};
struct Weight {
    double grams;
};

// It cannot be copied, and has no default constructor.
struct Circle : Weight, Shape {
    float r;
    __device__ Circle(float radius) : r(radius) {}
    Circle(const Circle&) = delete;
    __device__ float area() const override { return r * r; }
};
struct Coin : Named, Circle {
    float value;
    __device__ Coin() : Circle(1) {}
    __device__ float area() const override;
};
__device__ float Coin::area() const { return value; }

namespace ns {
template <class T>
struct Fixed : Shape {
    T size;
    __device__ float area() const override { return size; }
};
}  // namespace ns
template struct ns::Fixed<short>;
namespace {
struct Hidden : ns::Fixed<char> {};
}  // namespace

struct Top {
    int top;
    __device__ virtual int which() const = 0;
};
struct Left : virtual Top {
    int left;
};
struct Right : virtual Top {
    int right;
    __device__ int which() const override { return 2; }
};
struct Diamond : Left, Right, Named {
    int own;
};

// Their functions are defined in some other file.
struct Elsewhere : Named {
    __device__ int name() const override;
};
struct Further : Elsewhere {};

__device__ float square(float x) { return x * x; }
__device__ double square(double x) { return x * x; }
static __device__ inline float cube(const float x) { return x * x * x; }
extern "C" __device__ float negate(float x) { return -x; }
struct Maths {
    static __device__ float half(float x) { return x / 2; }
    __device__ float method(float x) { return x; }
};
struct Callbacks {
    float (*single)(float);
    double (*wide)(double);
    void (*visit)(const Weight&, Callbacks*);
};

__global__ void use(Shape** shapes, Named* named, Callbacks* callbacks, float* out) {
    *out = shapes[0]->area() + callbacks->single(1);
}
