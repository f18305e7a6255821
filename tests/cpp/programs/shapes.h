// Classes with virtual functions.
#pragma once

#include <string>

struct Shape {
    __host__ __device__ virtual ~Shape() {}
    __host__ __device__ virtual float area() const = 0;
    int id = 0;
};

struct Tagged {
    __host__ __device__ virtual int tag() const { return -1; }
};

class Square : public Shape {
public:
    explicit Square(float length) : side(length) {}
    __host__ __device__ float area() const override { return side * side; }

private:
    float side;
};

struct Polygon : Tagged, Shape {
    int count = 0;
    float* pieces = nullptr;
    __host__ __device__ int tag() const override { return count; }
    __host__ __device__ float area() const override {
        float sum = 0;
        for (int i = 0; i < count; i++) sum += pieces[i];
        return sum;
    }
};

struct Caption : Tagged {  // which only the host uses
    std::string text;
};

struct Scene {
    Square floor;
    Shape* focus;
    Tagged* tagged;
};
