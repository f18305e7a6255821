#include <memory>
#include <string>
#include <vector>

struct Shape {
    __host__ __device__ virtual float area() const = 0;
    virtual std::string describe() const { return "a shape"; }
    virtual ~Shape() = default;
};
struct Circle : Shape {
    __host__ __device__ float area() const override { return 3; }
};
struct Labelled : Circle {
    std::string label;
};

struct Logger {
    virtual void log(const std::string& line);
    std::vector<std::string> lines;
    void (*on_error)(int);
};
struct FileLogger : Logger, std::enable_shared_from_this<FileLogger> {};
struct Timer {
    Timer(const Timer&);
    virtual double now();
};

__device__ void report(int) {}
__global__ void measure(Shape* shape, float* out) { *out = shape->area(); }
