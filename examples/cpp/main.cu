// Each cell of a ring adds up what some sources put into its neighbours.
#include <cuferry/cuferry.h>

#include <cstdio>

#include "mesh.ferry.h"

// A Mesh holds standard containers, so the kernel gets its twin. A Cell is the same on both sides.
__global__ void add_up(cf::on_device<Mesh> mesh) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= mesh.cells.size()) return;
    Cell& cell = mesh.cells[index];
    for (unsigned k = 0; k < cell.count; k++) {
        for (const Source* source : mesh.sources) cell.total += source->at(cell.neighbours[k]);
    }
}

int main() try {
    constexpr long size = 1000;
    std::vector<std::vector<long>> neighbours(size);
    Mesh mesh{"ring", {}, {}};
    for (long i = 0; i < size; i++) {
        for (long step = 1; step <= i % 5; step++) neighbours[i].push_back((i + step) % size);
        mesh.cells.push_back({unsigned(neighbours[i].size()), neighbours[i].data(), 0});
    }
    mesh.sources.push_back(std::make_unique<Uniform>(0.5));
    mesh.sources.push_back(std::make_unique<Spike>(7));

    cf::array<Mesh> there = cf::upload(mesh);
    add_up<<<(size + 127) / 128, 128>>>(there.value());
    there.download(mesh);

    long wrong = 0;
    for (const Cell& cell : mesh.cells) {
        double expected = 0;
        for (unsigned k = 0; k < cell.count; k++) expected += cell.neighbours[k] == 7 ? 100.5 : 0.5;
        wrong += cell.total != expected;
    }
    std::printf("%s: %zu bytes in one allocation, %ld cells wrong\n", mesh.name.c_str(),
                there.bytes(), wrong);
    return wrong != 0;
} catch (const cf::error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
