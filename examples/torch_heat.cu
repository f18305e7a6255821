// Heat flows along the edges of an irregular mesh. Each cell has a heater, and loses a little.
__global__ void balance(cf::span<Cell> cells, const double* power, double loss) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= cells.size()) return;
    Cell& cell = cells[i];
    double gain = power[i] - loss * cell.temperature;
    for (int other : cell.neighbours) gain += cells[other].temperature - cell.temperature;
    cell.gain = gain;
}

__global__ void advance(cf::span<Cell> cells, double dt) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < cells.size()) cells[i].temperature += dt * cells[i].gain;
}
