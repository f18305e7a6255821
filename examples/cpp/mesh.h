// A program's own types, which know nothing of cuferry.
#pragma once

#include <memory>
#include <string>
#include <vector>

struct Source {
    __host__ __device__ virtual ~Source() {}
    __host__ __device__ virtual double at(int cell) const = 0;
};

struct Uniform : Source {
    explicit Uniform(double level) : level(level) {}
    __host__ __device__ double at(int) const override { return level; }
    double level;
};

struct Spike : Source {
    explicit Spike(int cell) : cell(cell) {}
    __host__ __device__ double at(int other) const override { return other == cell ? 100 : 0; }
    int cell;
};

struct Cell {
    unsigned count;
    long* neighbours;
    double total;
};

struct Mesh {
    std::string name;
    std::vector<Cell> cells;
    std::vector<std::unique_ptr<Source>> sources;
};
