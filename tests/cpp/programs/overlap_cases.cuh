// Ranges that overlap on the host. With work for each range's own length, the cases that have a
// million elements would pass the time limit.
#include "raw_cases.cuh"

CASE(a_million_elements_in_growing_and_sliding_ranges) {
    constexpr int count = 100000, most = 1000000;
    std::vector<Slice> pool(most);
    for (bool slides : {false, true}) {
        std::vector<Slice> windows;
        for (int i = 0; i < count; i++) {
            windows.push_back({most / 2 + 4 * i, pool.data() + (slides ? i : 0)});
        }
        auto there = cf::upload(windows, chosen);
        EXPECT(there.bytes() <= (count + most) * sizeof(Slice) + 256);
        launch([w = there.data()] __device__ { w[0].rest[count].rest = w[0].rest; });
        auto copy = there.download();
        EXPECT(copy[7].rest == copy[0].rest + 7 * slides);
        EXPECT(copy[0].rest[count].rest == copy[0].rest);
        there.download(windows);
    }
}

CASE(a_million_elements_in_ranges_that_lead_to_each_other) {
    constexpr int most = 1000000;
    std::vector<Slice> pool(most);
    for (int i = 0; i < most / 2; i += 5) pool[i + most / 2 - 1] = {most / 2, &pool[i + 5]};
    Slice first{most / 2, pool.data()};
    auto there = cf::upload(first, chosen);
    EXPECT(there.bytes() <= (most + 1) * sizeof(Slice) + 256);
    launch([s = there.data()] __device__ { s->rest[most - 6].size = 3; });
    auto copy = there.download();
    EXPECT(copy[0].rest[most - 6].rest == copy[0].rest + most / 2);
    there.download(first);
    EXPECT(pool[most - 6].size == 3);
}

CASE(a_million_bytes_of_twins_in_sliding_ranges_stay_shared) {
    constexpr int count = 40000;
    Material material{1, Kind::rock};
    std::vector<Patch> pool(3 * count, {"patch", {1}, std::nullopt, &material});
    std::vector<Page> pages;
    for (int i = 0; i < count; i++) pages.push_back({count + i, &pool[i]});
    auto there = cf::upload(pages, chosen);
    launch([p = there.data()] __device__ { p[9].patches[1].weights[0] = 5; });
    auto copy = there.download();
    EXPECT(copy[count - 1].patches == copy[0].patches + count - 1);
    EXPECT(copy[0].patches[10].weights[0] == 5 && copy[0].patches[11].weights[0] == 1);
    there.download(pages);
    EXPECT(pool[10].weights[0] == 5 && pool[11].weights[0] == 1);
}

CASE(a_million_suffixes_of_one_string) {
    std::string text(30000000, 'a');
    std::vector<char*> suffixes;
    for (size_t i = 0; i < text.size(); i += 30) suffixes.push_back(&text[i]);
    auto there = cf::upload(suffixes, chosen);
    launch([s = there.data()] __device__ { s[1][0] = 'b'; });
    there.download(suffixes);
    auto copy = there.download();
    EXPECT(text[30] == 'b' && copy[0] == text && copy.back() == copy[0] + text.size() - 30);
}

CASE(an_error_within_overlapping_ranges_has_its_path) {
    std::vector<Slice> pool(60), windows{{30, &pool[0]}, {40, &pool[20]}};
    pool[55].size = -1;
    EXPECT_ERROR("`Slice[1].rest[35].rest` has the length -1", cf::upload(windows, chosen));
    pool[55].size = 0;
    auto there = cf::upload(windows, chosen);
    launch([w = there.data()] __device__ { w[1].rest[35].size = -2; });
    EXPECT_ERROR("`Slice[1].rest[35].rest` has the length -2", there.download(windows));
}

// Whether many rows share is decided apart from the other blocks, and in several ways.
CASE(one_shared_pair_among_many_rows_is_kept) {
    for (bool is_shuffled : {false, true}) {
        for (int other : {70, 128, 8999}) {
            std::vector<long> pool(3 * 9000);
            std::vector<Cell> cells;
            for (int i = 0; i < 9000; i++) cells.push_back({2, &pool[3 * i], 0});
            if (is_shuffled) std::shuffle(cells.begin(), cells.end(), std::mt19937(2));
            cells[other] = {1, cells[127].neighbours + 1, 0};
            auto there = cf::upload(cells, chosen);
            launch([c = there.data(), other] __device__ {
                c[other].neighbours[0] = 6, c[5000].neighbours[1] = c[127].neighbours[1] + 1;
            });
            there.download(cells);
            EXPECT(cells[127].neighbours[1] == 6 && cells[5000].neighbours[1] == 7);
            EXPECT(std::accumulate(pool.begin(), pool.end(), 0l) == 13);
        }
    }
}

CASE(empty_rows_keep_their_places_in_a_pool) {
    std::vector<long> pool(200);
    std::vector<Cell> cells;
    for (int i = 0; i < 400; i++) cells.push_back({unsigned(i % 2), &pool[i / 2], 0});
    auto copy = cf::upload(cells, chosen).download();
    for (int i = 0; i < 400; i++) EXPECT(copy[i].neighbours == copy[0].neighbours + i / 2);
}

CASE(a_pointer_into_one_of_many_rows_is_kept) {
    using Both = std::pair<std::vector<std::vector<Material>>, Material*>;
    Both both{{300, {{1, Kind::rock}, {2, Kind::rock}}}, nullptr};
    both.second = &both.first[200][1];
    auto there = cf::upload(both, chosen);
    launch([b = there.data()] __device__ { b->second->density = b->first[200][1].density + 1; });
    auto copy = there.download();
    there.download(both);
    EXPECT(both.first[200][1].density == 3 && copy[0].second == &copy[0].first[200][1]);
}
