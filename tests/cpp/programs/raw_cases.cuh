#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "testing.h"

// Row i has i % 65 values, which count up from i.
struct Rows {
    std::vector<std::vector<long>> values;
    std::vector<Cell> cells;

    explicit Rows(size_t count) : values(count) {
        for (size_t i = 0; i < count; i++) {
            values[i].resize(i % 65);
            std::iota(values[i].begin(), values[i].end(), i);
            cells.push_back({unsigned(i % 65), values[i].data(), double(i)});
        }
    }
};

// `total` starts as the row's number.
__global__ void add_up(Cell* cells, size_t count) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= count) return;
    for (unsigned k = 0; k < cells[i].count; k++) cells[i].total += cells[i].neighbours[k]++;
}

inline void launch_add_up(const cf::array<Cell>& there, cudaStream_t stream = nullptr) {
    add_up<<<there.size() / 128 + 1, 128, 0, stream>>>(there.data(), there.size());
}

inline void expect_added_up(const Cell& cell, long row) {
    long n = row % 65;
    EXPECT(cell.count == n && cell.total == row + n * row + n * (n - 1) / 2);
    for (long k = 0; k < n; k++) EXPECT(cell.neighbours[k] == row + k + 1);
}

CASE(ragged_rows_go_there_and_back) {
    static_assert(std::is_same_v<cf::on_device<Cell>, Cell>);
    for (size_t count : {0, 1, 10, 600, 14000}) {  // by one copy, one lane, and threads
        Rows rows(count);
        cf::array<Cell> there = cf::upload(rows.cells, chosen);
        size_t bytes = count * sizeof(Cell);
        for (auto& row : rows.values) bytes += row.size() * sizeof(long);
        EXPECT(there.size() == count && there.bytes() >= bytes && there.bytes() < bytes + 256);
        launch_add_up(there);
        auto copy = there.download();
        EXPECT(copy.size() == count && (count < 2 || rows.values[1][0] == 1));
        there.download(rows.cells);
        for (size_t i = 0; i < count; i++) {
            EXPECT(rows.cells[i].neighbours == rows.values[i].data());
            expect_added_up(rows.cells[i], i);
            expect_added_up(copy[i], i);
        }
    }
}

CASE(rows_in_any_order_keep_what_they_share) {
    constexpr size_t count = 34000;  // enough for the threaded sort
    std::vector<long> pool(4 * count);
    std::iota(pool.begin(), pool.end(), 0);
    std::vector<Cell> cells;
    for (size_t i = 0; i < count; i++) cells.push_back({4, &pool[4 * i], 0});
    std::shuffle(cells.begin(), cells.end(), std::mt19937(1));
    cells.push_back({2, cells[7].neighbours + 1, 0});
    auto there = cf::upload(cells, chosen);
    launch([data = there.data()] __device__ { data[7].neighbours[2] = -5; });
    auto copy = there.download();
    EXPECT(copy[count].neighbours == copy[7].neighbours + 1 && copy[count].neighbours[1] == -5);
    for (size_t i = 0; i < count; i++) EXPECT(copy[i].neighbours[0] == cells[i].neighbours[0]);
    there.download(cells);
    EXPECT(cells[7].neighbours[2] == -5);
}

// With a copy for each pointer, these downloads would pass the time limit.
CASE(a_million_shared_elements_come_back_once) {
    std::vector<long> table(1000000, 1);
    std::vector<Cell> cells;
    std::vector<Slice> slices(100000);
    for (int i = 0; i < 100000; i++) {
        cells.push_back({unsigned(table.size() - i), table.data() + i, 0});
        slices[i] = {99999 - i, slices.data() + i + 1};
    }
    auto there = cf::upload(cells, chosen);
    launch([c = there.data()] __device__ { c[0].neighbours[0] = c[9].neighbours[999990] = 2; });
    there.download(cells);
    EXPECT(table.front() == 2 && table.back() == 2);
    EXPECT(std::accumulate(table.begin(), table.end(), 0l) == 1000002);

    auto linked = cf::upload(slices, chosen);
    launch([s = linked.data()] __device__ { s->rest[6].size = 3; });
    linked.download(slices);
    EXPECT(slices[7].size == 3 && linked.download()[0].rest[6].size == 3);
}

CASE(a_shared_array_is_not_overwritten_by_another) {
    for (size_t count : {3, 300}) {
        long tables[2][2] = {{1, 2}, {3, 4}};
        std::vector<Cell> cells;
        for (size_t i = 0; i < count; i++) cells.push_back({2, tables[i % 2], 0});
        auto there = cf::upload(cells, chosen);
        launch([c = there.data()] __device__ { c[2].neighbours = c[1].neighbours; });
        EXPECT_ERROR("`Cell[2].neighbours` is linked on the device", there.download(cells));
        EXPECT(tables[0][0] == 1 && there.download()[2].neighbours[0] == 3);
    }
}

CASE(a_million_long_list_needs_no_recursion) {
    constexpr long count = 1000000;
    std::vector<Node> storage(2 * count);  // with gaps, so that each node is found by itself
    for (long i = 0; i < count; i++) storage[2 * i] = {i, &storage[2 * ((i + 1) % count)]};
    auto there = cf::upload(storage[0], chosen);
    EXPECT(there.bytes() == count * sizeof(Node));
    launch([head = there.data()] __device__ { head->next->next->value = -2; });
    auto copy = there.download();
    const Node* at = &copy[0];
    for (long i = 0; i < count; i++, at = at->next) EXPECT(at->value == (i == 2 ? -2 : i));
    EXPECT(at == &copy[0]);
}

CASE(links_that_a_kernel_changed_come_back) {
    Node outside{30, nullptr}, nodes[3] = {{0, &nodes[1]}, {1, &outside}, {2, nullptr}};
    auto there = cf::upload(nodes, chosen);
    launch([n = there.data()] __device__ {
        n[1].next->value++;
        n[2].next = &n[0], n[0].next = nullptr;
    });
    there.download(nodes);
    EXPECT(!nodes[0].next && nodes[1].next == &outside && nodes[2].next == nodes);
    EXPECT(outside.value == 31);

    nodes[1].next = nullptr;
    EXPECT_ERROR("`Node[1].next` leads on the device to an object that has no counterpart",
                 there.download(nodes));
    nodes[1].next = &nodes[2];
    EXPECT_ERROR("`Node[1].next` is linked on the device in a way", there.download(nodes));
    EXPECT(nodes[2].value == 2);
}

CASE(pointers_to_pointers_have_lengths_at_each_level) {
    float first[] = {1, 2, 3}, second[] = {4}, *cells[] = {first, nullptr, second};
    int widths[] = {3, 0, 1};
    short low[] = {7, 8, 9}, high[] = {10, 11, 12, 13};
    Table table{3, widths, cells, {low, high}};
    auto there = cf::upload(table, chosen);
    launch([t = there.value()] __device__ { t.cells[2][0] += t.cells[0][2] + t.corners[1][3]; });
    there.download(table);
    EXPECT(second[0] == 20 && cells[2] == second && there.download()[0].cells[2][0] == 20);

    launch([t = there.value()] __device__ { t.cells[0][0] = 0, t.widths[0] = 4; });
    EXPECT_ERROR("`Table.cells[0]` has grown to 4 elements", there.download(table));
    EXPECT(first[0] == 1 && widths[0] == 3);
}

CASE(a_length_is_arithmetic_on_members_and_their_elements) {
    size_t offsets[] = {0, 1, 3};
    double values[] = {5, 6, 7}, dense[6] = {};
    Sparse matrix{{2, 3}, offsets, values, dense};
    auto there = cf::upload(matrix, chosen);
    launch([m = there.data()] __device__ { m->dense[5] = m->values[2] + m->offsets[2]; });
    there.download(matrix);
    EXPECT(dense[5] == 10);

    matrix.dense = nullptr;  // its length says something about other members too
    EXPECT(cf::upload(matrix, chosen).download()[0].dense == nullptr);
    matrix.shape.rows = -2;
    EXPECT_ERROR("`Sparse.offsets` has the length -1, which is negative", cf::upload(matrix));
}

CASE(strings_bit_fields_and_shallow_pointers) {
    char note[] = "abc", bytes[] = {1, 0, 2};
    float3 scores[] = {{1, 2, 3}, {4, 5, 6}};
    Person people[2] = {{"Ada", note, 5, 2, scores, note, {9}, {3, bytes}}, {}};
    auto there = cf::upload(people, 2, chosen);
    launch([p = there.data()] __device__ {
        p->note[0] = p->name[2], p->flags++, p->whole += p->blob.bytes[2], p->scores[1].z = 0;
    });
    there.download(people, 2);
    EXPECT(people[0].flags == 6 && people[0].whole == 11 && people[0].cookie == note);
    EXPECT(!std::strcmp(note, "abc") && scores[1].z == 0);
    auto copy = there.download();
    EXPECT(!std::strcmp(copy[0].name, "Ada") && copy[0].name != people[0].name && !copy[1].name);

    launch([p = there.data()] __device__ { p->note[1] = 'X', p->note[2] = 0; });
    there.download(people);
    EXPECT(!std::strcmp(note, "aX"));
    launch([p = there.data()] __device__ { p->name = p->note; });
    EXPECT_ERROR("`Person[0].name` leads to a constant on the host", there.download(people));
}

CASE(a_pointer_of_length_zero_keeps_its_place) {
    int numbers[] = {1, 2, 3, 4};
    Cursor cursors[] = {{3, numbers + 1, numbers + 4}, {2, numbers, numbers + 1}};
    for (size_t count : {1, 2}) {
        auto there = cf::upload(cursors, count, chosen);
        EXPECT(evaluate([c = there.data()] __device__ { return c->end - c->begin; }) == 3);
        auto copy = there.download();
        EXPECT(copy[0].end - copy[0].begin == 3 && (count == 1 || copy[1].end == copy[0].begin));
    }
}

CASE(a_template_with_private_members_and_a_destructor) {
    app::Buffer<float, 1> buffer(2);
    buffer[2] = 4;
    auto there = cf::upload(buffer, chosen);
    launch([b = there.data()] __device__ { (*b)[0] = (*b)[2] + 1; });
    there.download(buffer);
    EXPECT(buffer[0] == 5 && there.download()[0][0] == 5);
}

CASE(a_bad_length_on_the_host_names_its_member) {
    Rows rows(9000);
    rows.cells[8200].count = ~0u;
    EXPECT_ERROR("cf::upload: `Cell[8200].neighbours` has the length 4294967295",
                 cf::upload(rows.cells, chosen));
    rows.cells[5].neighbours = nullptr;
    EXPECT_ERROR("`Cell[5].neighbours` is null, but has the length 5", cf::upload(rows.cells));
    EXPECT_ERROR("null", cf::upload(static_cast<Cell*>(nullptr), 2));
    EXPECT_ERROR("past the host's memory", cf::upload(rows.cells.data(), size_t(-1)));
}

CASE(a_bad_download_changes_nothing) {
    const char* messages[] = {
        "`Cell[4].neighbours` has grown to 5 elements on the device, and the host has room for 4",
        "`Cell[4].neighbours` has the length 1000000 on the device, where there is room for only",
        "`Cell[4].neighbours` is 0x1000 on the device, which lies outside this upload",
        "`Cell[4].neighbours` is null on the device, but has the length 4",
        "`Cell[4].neighbours` leads on the device to where no `long` starts",
    };
    for (int damage = 0; damage < 5; damage++) {
        Rows rows(9);
        auto there = cf::upload(rows.cells, chosen);
        launch_add_up(there);
        launch([c = there.data() + 4, damage] __device__ {
            if (damage < 2) c->count = damage ? 1000000 : 5;
            if (damage == 2) c->neighbours = reinterpret_cast<long*>(0x1000);
            if (damage == 3) c->neighbours = nullptr;
            if (damage == 4) c->neighbours = reinterpret_cast<long*>(size_t(c->neighbours) + 1);
        });
        EXPECT_ERROR(messages[damage], there.download(rows.cells));
        if (damage) EXPECT_ERROR(messages[damage], there.download());
        EXPECT(rows.values == Rows(9).values && rows.cells[1].total == 1 &&
               rows.cells[4].count == 4);
        EXPECT_ERROR("The device has 9 elements, but the host has 8",
                     there.download(rows.cells.data(), 8));
    }
}

CASE(one_odd_row_among_many_is_noticed) {
    Rows rows(9000);
    std::vector<long> long_row(200000, 3);
    rows.cells[100] = {200000, long_row.data(), 0};
    auto there = cf::upload(rows.cells, chosen);
    launch([c = there.data()] __device__ {
        c[99].neighbours[0] = c[100].neighbours[199999] = c[8000].neighbours[0] = -1;
        c[8200].count++;
    });
    EXPECT_ERROR("`Cell[8200].neighbours` has grown to 11", there.download(rows.cells));
    EXPECT(rows.values == Rows(9000).values);
    launch([c = there.data()] __device__ { c[8200].count = 1; });
    there.download(rows.cells);
    EXPECT(rows.values[99][0] == -1 && long_row.back() == -1 && rows.values[8000][0] == -1);
    EXPECT(rows.cells[8200].count == 1);
}

CASE(a_long_path_is_shortened) {
    std::vector<Node> storage(200);
    for (int i = 0; i < 198; i += 2) storage[i].next = &storage[i + 2];
    auto there = cf::upload(storage[0], chosen);
    launch([at = there.data()] __device__() mutable {
        while (at->next) at = at->next;
        at->next = reinterpret_cast<Node*>(&at[-1].next);
    });
    EXPECT_ERROR("`Node.next->next->next->next->next->next ...88 more... ->next->",
                 there.download());
    EXPECT_ERROR("->next` leads on the device to where no `Node` starts",
                 there.download(storage[0]));
}

CASE(an_empty_object_needs_no_lengths) {
    Sparse empty{};  // with no `offsets[rows]` to count its values
    auto there = cf::upload(empty, chosen);
    launch([s = there.data()] __device__ { s->shape.columns = 3; });
    there.download(empty);
    EXPECT(empty.shape.columns == 3 && !empty.values && !there.download()[0].values);
}

CASE(a_million_bytes_of_nodes_in_a_fixed_array_lead_to_each_other) {
    auto pool = std::make_unique<Pool>();
    constexpr int count = std::extent_v<decltype(Pool::nodes)>;
    for (int i = 0; i < count; i++) pool->nodes[i] = {i, &pool->nodes[(i + 7) % count]};
    auto there = cf::upload(*pool, chosen);
    launch([p = there.data()] __device__ { p->nodes[count - 1].next->next->value = -1; });
    there.download(*pool);
    EXPECT(pool->nodes[13].value == -1 && pool->nodes[6].next == &pool->nodes[13]);
}
