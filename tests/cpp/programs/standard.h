// Structs with standard containers, which get twins.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

enum class Kind : short { rock, water };

struct Material {
    float density;
    Kind kind;
};

struct Patch {
    std::string name;
    std::vector<float> weights;
    std::optional<std::vector<int>> extra;
    Material* material;
};

struct Terrain {
    Patch* chosen;
    std::vector<Patch> patches;
    std::vector<Material> materials;
    std::shared_ptr<Material> first, second;
    std::array<std::vector<int>, 2> halves;
    std::vector<bool> mask;
    int size;
    std::unique_ptr<double[]> heights;
};

struct Catalogue {
    std::unordered_map<std::string, std::vector<int>> by_name;
    std::map<int, Material> by_number;
    std::set<long> codes;
    std::deque<Material> queue;
    Material* last;
};

class Chain {
    struct Link {
        int value;
        Link* previous;
        std::unique_ptr<Link> next;
    };
    std::unique_ptr<Link> head;

public:
    explicit Chain(int length) {
        for (Link* last = nullptr; length--;) {
            auto& slot = last ? last->next : head;
            slot.reset(new Link{length, last, nullptr});
            last = slot.get();
        }
    }
    ~Chain() {
        while (head) head = std::move(head->next);
    }
    long total() const {
        long sum = 0;
        for (Link* at = head.get(); at; at = at->next.get()) {
            sum += at->next && at->next->previous != at ? -1000000 : at->value;
        }
        return sum;
    }
};

// Members whose types are private, have no name, or must stay on the host.
class Guarded {
    enum Mode { off, on } mode = off;
    struct {
        int count = 0;
    } hidden;
    std::mutex lock;

public:
    const std::wstring title = L"ab";
    std::chrono::seconds age{3};
    std::pair<int, std::string> label{1, "x"};
    std::weak_ptr<Guarded> self;

    int state() {
        std::lock_guard<std::mutex> held(lock);
        return mode + hidden.count;
    }
};

struct Label {
    std::string text;
    const char* tail;
};

struct Tree {
    std::vector<Tree> children;
};

struct Asset : std::enable_shared_from_this<Asset> {
    std::string name;
    std::vector<Material> layers;
    std::shared_ptr<Asset> next;
    std::weak_ptr<Asset> previous;
};

struct Library {
    std::shared_ptr<Material> part;
    std::vector<std::shared_ptr<Asset>> assets;
    std::weak_ptr<Asset> guest;
    std::vector<Material> own;
};

struct Buffer {
    int size;
    float* values;
};

struct Batch {
    std::shared_ptr<Buffer> buffer;
    int size;
    std::shared_ptr<long[]> numbers;
};

struct Page {
    int size;
    Patch* patches;
};

struct Particle {
    std::string name;
    short charge;
    std::vector<double> track;
    int size;
    const char* flags;
};

// Names that `cf` or a member would hide in a twin, and types that debug information does not show.
struct element {
    int number;
};
struct settings {
    int level;
};
extern struct settings settings;
enum class Id : unsigned {};
struct Packet {
    std::vector<element> elements;
    ::Material Material, spare;
    std::vector<std::byte> payload;
    Id sender;
    volatile int* signal;
    char tag;
    alignas(32) float lanes[4];
    struct settings settings;
    void* scratch;
};

struct Free {
    void operator()(void* memory) const { std::free(memory); }
};
struct Samples {
    int size;
    std::unique_ptr<float, Free> values;
};

// Its destructor follows its pointers, and closes its handle.
struct Network {
    int layers = 0, **weights = nullptr, *users = nullptr;

    Network() = default;
    Network(Network&& other) noexcept
        : layers(std::exchange(other.layers, 0)),
          weights(std::exchange(other.weights, nullptr)),
          users(std::exchange(other.users, nullptr)) {}
    ~Network() {
        for (int i = 0; i < layers - 1; i++) delete[] weights[i];
        delete[] weights;
        if (users) --*users;
    }
};

struct Ledger {
    std::vector<std::vector<float>> rows;
    Buffer view;
};
