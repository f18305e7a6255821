// Rows that point into one pool at random. The random graphs are too small for the loops that take
// many rows at once, and for the ways in which overlaps among them are found.
#include "raw_cases.cuh"

struct Pooled {
    std::mt19937 random;
    std::vector<long> numbers;
    std::vector<Slice> slices;
    std::vector<Cell> cells;

    // Rows lie in order or not, touch or leave gaps, and none, a few or many stray into others.
    explicit Pooled(unsigned seed) : random(seed) {
        size_t count = 1 + below(below(8) ? 300 : 9000), longest = 1 + below(40), end = 0;
        size_t gap = below(2) ? 1 : 1 + below(below(4) ? 3 : 200);
        numbers.resize(count * (longest + gap));
        for (size_t i = 0; i < count; i++) {
            unsigned size = below(longest);
            cells.push_back({size, size || below(2) ? &numbers[end] : nullptr, 0});
            end += size + below(gap);
        }
        for (size_t strays = below(2) * below(below(2) ? 3 : count); strays--;) {
            cells[below(count)].neighbours = &numbers[below(end + 1)];
        }
        if (below(2)) std::shuffle(cells.begin(), cells.end(), random);
        slices.resize(2 + below(150));
        for (Slice& slice : slices) {
            size_t first = below(slices.size());
            slice = {int(below(slices.size() - first + 1)), &slices[first]};
        }
    }
    size_t below(size_t limit) { return random() % limit; }
};

// Each sum depends on what the rows before it share.
__host__ __device__ inline void stir(Cell* cells, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (unsigned k = 0; k < cells[i].count; k++) {
            cells[i].total += cells[i].neighbours[k] += i + k;
        }
    }
}

CASE(random_rows_in_one_pool_share_as_on_the_host) {
    for (unsigned seed = 0; seed < 60; seed++) {
        Pooled sent(seed), kept(seed);
        size_t count = sent.cells.size();
        auto there = cf::upload(sent.cells, chosen);
        launch([cells = there.data(), count] __device__ { stir(cells, count); });
        auto copy = there.download();
        there.download(sent.cells);
        stir(kept.cells.data(), count);
        EXPECT(sent.numbers == kept.numbers);
        for (Cell* cells : {kept.cells.data(), sent.cells.data(), copy.data()}) stir(cells, count);
        for (size_t i = 0; i < count; i++) {
            EXPECT(sent.cells[i].total == kept.cells[i].total);
            EXPECT(copy[i].total == kept.cells[i].total);
        }
    }
}

// Walks from a slice, and shortens some on its way, so the sum depends on what is shared.
__host__ __device__ inline long wander(Slice* start) {
    long sum = 0;
    Slice* at = start;
    for (int step = 0; step < 200; step++) {
        sum += at->size;
        if (step % 3 && at->size > 1) at->size--;
        at = at->size ? &at->rest[(7 * step + sum) % at->size] : start;
    }
    return sum;
}

CASE(random_slices_of_one_pool_share_as_on_the_host) {
    for (unsigned seed = 0; seed < 60; seed++) {
        Pooled sent(seed), kept(seed);
        Slice first = sent.slices[0], expected = kept.slices[0];
        auto there = cf::upload(first, chosen);
        auto copy = there.download();
        there.download(first);
        long sum = wander(&expected);
        EXPECT(evaluate([start = there.data()] __device__ { return wander(start); }) == sum);
        EXPECT(wander(copy.data()) == sum && wander(&first) == sum);
    }
}
