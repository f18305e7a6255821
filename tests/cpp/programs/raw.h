// Structs that are the same on the device.
#pragma once

#include <cstddef>

struct Cell {
    unsigned count;
    long* neighbours;
    double total;
};

struct Node {
    long value;
    Node* next;
};

struct Pool {
    Node nodes[1 << 16];
};

struct Slice {
    int size;
    Slice* rest;
};

struct Table {
    int rows, *widths;
    float** cells;
    short* __restrict__ corners[2];
};

struct Sparse {
    struct Shape {
        int rows, columns;
    } shape;
    size_t* __restrict__ offsets;
    double *values, *dense;
};

struct Person {
    const char* name;
    char* note;
    unsigned flags : 3, scores_size : 5;
    float3* scores;
    void* cookie;
    union {
        int whole;
        float part;
    };
    struct {
        int size;
        char* bytes;
    } blob;
};

struct Cursor {
    int size;
    int *begin, *end;
};

namespace app {
template <class T, int Spare>
class Buffer {
public:
    Buffer(int size) : size_(size), data_(new T[size + Spare]()) {}
    Buffer(const Buffer&) = delete;
    ~Buffer() { delete[] data_; }
    __host__ __device__ T& operator[](int index) { return data_[index]; }

private:
    int size_;
    T* data_;
};
}  // namespace app
