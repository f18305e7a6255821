#include <sys/mman.h>

#include <thread>

#include "raw_cases.cuh"
#include "testing.h"

__device__ Cell* all_cells;
__device__ cf::span<const Cell> cell_span;
__constant__ Cell one_cell;

CASE(globals_get_pointers_or_objects) {
    Rows rows(4);
    auto all = cf::upload(rows.cells, chosen), one = cf::upload(rows.cells[3], chosen);
    cf::assign(all_cells, all);
    cf::assign(cell_span, all);
    cf::assign(one_cell, one);
    EXPECT(evaluate([] __device__ {
               return all_cells[2].neighbours[1] + 10 * one_cell.neighbours[2] +
                      100 * cell_span.size();
           }) == 453);
    EXPECT_ERROR("room for 1 elements, but the array has 4", cf::assign(one_cell, all));
    EXPECT_ERROR("a variable on the device points to the old", all.update(Rows(60).cells));
    EXPECT_ERROR("4 elements, not one", all.value());
}

CASE(an_update_keeps_its_memory_if_it_fits) {
    Rows small(5), large(700);
    auto there = cf::upload(small.cells, chosen);
    Cell* before = there.data();
    launch_add_up(there);
    there.update(small.cells);
    EXPECT(there.data() == before && there.download()[3].total == 3);

    there.update(large.cells);
    launch_add_up(there);
    large.cells[9].neighbours = nullptr;
    EXPECT_ERROR("cf::array::update: `Cell[9].neighbours`", there.update(large.cells));
    cf::array<Cell> moved = std::move(there);
    expect_added_up(moved.download()[699], 699);
    EXPECT(there.empty() && !there.data());
    EXPECT_ERROR("holds no upload", there.download());
}

CASE(threads_each_follow_their_own_stream) {
    auto work = [] {
        cf::options options = chosen;
        EXPECT(cudaStreamCreateWithFlags(&options.stream, cudaStreamNonBlocking) == cudaSuccess);
        for (size_t count : {10, 5000}) {
            Rows rows(count);
            auto there = cf::upload(rows.cells, options);
            launch_add_up(there, options.stream);
            there.update(rows.cells);
            launch_add_up(there, options.stream);
            there.download(rows.cells);
            for (size_t i = 0; i < count; i++) expect_added_up(rows.cells[i], i);
        }
        cudaStreamDestroy(options.stream);
    };
    std::thread other(work);
    work();
    other.join();
}

CASE(a_long_flat_array_crosses_in_pieces) {
    std::vector<unsigned> numbers(1500001), back;
    std::iota(numbers.begin(), numbers.end(), 0);
    auto there = cf::upload(numbers, chosen);
    there.download(back);
    auto copy = there.download();
    EXPECT(back == numbers && std::equal(copy.begin(), copy.end(), back.begin(), back.end()));
}

CASE(it_works_again_after_a_reset) {
    for (int round = 0; round < 2; round++) {
        Rows rows(600);
        cf::upload(rows.cells, chosen).download(rows.cells);
        EXPECT(rows.values == Rows(600).values);
        cases.at("virtual_functions_work_through_each_base")();
        EXPECT(cudaDeviceReset() == cudaSuccess);
    }
}

CASE(a_failed_allocation_names_the_call) {
    constexpr size_t count = size_t(1) << 37;  // a terabyte, of which no page is touched
    void* pages =
        mmap(nullptr, 8 * count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(pages != MAP_FAILED);
    EXPECT_ERROR("cf::upload: cudaMalloc of 1099511627776 bytes failed: out of memory",
                 cf::upload(static_cast<double*>(pages), count));
    munmap(pages, 8 * count);
}

CASE(a_length_that_runs_into_unreadable_memory_is_an_error) {
    constexpr size_t page = 4096, pages = 64;
    for (size_t count : {1, 9000}) {  // a few pages are probed, and more are looked up
        for (int hole = 0; hole < 3; hole++) {
            auto* start = static_cast<char*>(mmap(nullptr, pages * page, PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            char* last = count == 1 ? start + 2 * page : start + (pages - 1) * page;
            if (hole == 0) mprotect(last, page, PROT_NONE);
            Rows rows(count);
            Cell& cell = rows.cells.back();
            cell = {1, reinterpret_cast<long*>(start + page) - 1, 0};
            auto there = cf::upload(rows.cells, chosen);

            if (hole) munmap(hole == 1 ? last : start + page, page);  // after it was seen mapped
            cell.count = reinterpret_cast<long*>(last) + 1 - cell.neighbours;
            std::string words = "`Cell[" + std::to_string(count - 1) +
                                "].neighbours` has the length " + std::to_string(cell.count) +
                                ", which leads past the host's memory";
            EXPECT_ERROR(words.c_str(), cf::upload(rows.cells, chosen));
            EXPECT_ERROR(words.c_str(), there.download(rows.cells));
            EXPECT_ERROR("past the host's memory", cf::upload(cell.neighbours, cell.count));
            cell.count = 1;
            EXPECT(cf::upload(rows.cells, chosen).size() == count);
        }
    }
}
