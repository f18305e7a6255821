// Random graphs of the random structs that random_structs.py writes.
//
// A tour hashes each number that it meets and then adds one to it, so its result shows which
// objects are shared. The device's tour must match the host's tour of a second, equal graph.
#include <random>

#include "random.ferry.h"
#include "testing.h"

namespace graphs {

class Maker;
struct Tour {
    unsigned long hash = 0;
    template <class Number>
    __host__ __device__ void meet(Number& number) {
        hash = hash * 1000003 + static_cast<unsigned long>(number);
        number = number % 2 ? number - 1 : number + 3;
    }
    __host__ __device__ void note(unsigned long fact) { meet(fact); }
};

class Maker {
public:
    explicit Maker(unsigned seed) : random_(seed) {}
    int below(int limit) { return random_() % limit; }
    int size() { return budget_-- > 0 ? below(4) : 0; }

    // Pointers that are made later may lead into these.
    template <class T>
    void offer(T* first, int count) {
        if (count) offered_[typeid(T).name()].push_back({first, count});
    }

    // New elements, or a part of some that exist. With `overlaps`, others may get a part that
    // reaches past these.
    template <class T, class Fill>
    T* point(int& count, bool overlaps, Fill fill) {
        auto& known = offered_[typeid(T).name()];
        if (!known.empty() && (budget_ < 0 || below(2))) {
            auto [first, size] = known[below(known.size())];
            int start = below(size);
            count = std::min(count, size - start);
            return static_cast<T*>(first) + start;
        }
        if (budget_-- < 0 || !count) return count = 0, nullptr;
        int size = count + (overlaps ? below(3) : 0);
        auto made = std::make_shared<std::vector<T>>(size);
        owned_.push_back(made);
        offer(made->data(), size);
        for (T& each : *made) fill(each);
        return made->data();
    }

    char* text() {
        int size = below(20);
        std::shared_ptr<char[]> made(new char[size + 1]());
        owned_.push_back(made);
        for (int i = 0; i < size; i++) made[i] = 'a' + below(20);
        return made.get();
    }

private:
    std::mt19937 random_;
    int budget_ = 60;
    std::map<std::string, std::vector<std::pair<void*, int>>> offered_;
    std::vector<std::shared_ptr<void>> owned_;
};

#include "random_functions.h"

template <class T>
unsigned long tour_on_host(T* roots, size_t count) {
    Tour tour;
    for (size_t i = 0; i < count; i++) host::visit(roots[i], tour, 4);
    return tour.hash;
}

template <class T>
__global__ void tour_on_device(T* roots, size_t count, unsigned long* hash) {
    Tour tour;
    for (size_t i = 0; i < count; i++) device::visit(roots[i], tour, 4);
    *hash = tour.hash;
}

template <class T>
struct Graph {
    Maker maker;
    std::vector<T> roots;

    explicit Graph(unsigned seed) : maker(seed), roots(1 + seed % 3) {
        maker.offer(roots.data(), roots.size());
        for (T& root : roots) make(root, maker);
    }
    unsigned long tour() { return tour_on_host(roots.data(), roots.size()); }
};

template <class T>
void compare(unsigned seed) {
    Graph<T> sent(seed), kept(seed);
    auto there = cf::upload(sent.roots, chosen);
    auto hash = cf::upload(0ul);
    tour_on_device<<<1, 1>>>(there.data(), there.size(), hash.data());
    std::string which = typeid(T).name() + (" with seed " + std::to_string(seed));
    expect(hash.value() == kept.tour(), which.c_str(), "on the device", 0);
    unsigned long second = kept.tour();
    auto copy = there.download();
    expect(tour_on_host(copy.data(), copy.size()) == second, which.c_str(), "fresh", 0);
    there.download(sent.roots);
    expect(sent.tour() == second, which.c_str(), "in place", 0);
}

template <class... T>
void compare_each() {
    const char* given = std::getenv("CUFERRY_TEST_GRAPHS");
    for (int seed = 0; seed < (given ? std::atoi(given) : 25); seed++) (compare<T>(seed), ...);
}

}  // namespace graphs

CASE(random_graphs_survive_a_round_trip) {
    EXPECT(cudaDeviceSetLimit(cudaLimitStackSize, 8192) == cudaSuccess);
    graphs::compare_each<RANDOM_STRUCTS>();
}
