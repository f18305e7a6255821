// Variants, maps, tuples, N-D spans and a user's own vectors, declared in C++.

namespace geometry {
struct vec3 {
    float x, y, z;
};
class point {
    float e[3];

public:
    __device__ float sum() const { return e[0] + e[1] + e[2]; }
};
}  // namespace geometry
using geometry::point;
using geometry::vec3;

struct Circle {
    double r;
};
struct Path {
    int count;
    float* steps;
};
struct Link {
    int id;
    cf::variant<double, Link*> next;
};

using Value = cf::variant<long, double, cf::span<char>, Circle, Path, cf::span<int>>;

struct Event {
    Value value;
};

struct Catalogue {
    cf::map<cf::span<char>, Path> paths;
    cf::map<unsigned char, cf::tuple<int, cf::span<float>>> numbered;
    cf::ndspan<float, 2> matrix;
    cf::ndspan<vec3, 2> picture;
};

struct Tree {
    cf::map<int, Tree> children;
};

struct Body {
    vec3 at;
    point corner;
    vec3 triangle[3];
    cf::span<vec3> trail;
};

struct Image {
    int2 size;
    float* pixels;
    short shape[2];
    int* labels;
    struct Extent {
        int n;
    } extents[2];
    char* marks;
};

struct Unordered {
    cf::map<float, int> by_float;
};

__device__ Value setting;
__device__ cf::map<cf::span<char>, int> prices;
__device__ cf::ndspan<float, 2> weights;
__device__ cf::tuple<int, cf::span<char>> pair;

struct Measure {
    __device__ double operator()(double number) const { return number; }
    __device__ double operator()(long number) const { return -number; }
    __device__ double operator()(cf::span<char> text) const { return text.size(); }
    __device__ double operator()(const Circle& circle) const { return 2 * circle.r; }
    __device__ double operator()(const Path& path) const { return path.steps[path.count - 1]; }
    __device__ double operator()(cf::span<int> numbers) const { return numbers.back(); }
};

__global__ void measure(const Event* events, double* out) {
    out[threadIdx.x] = cf::visit(Measure(), events[threadIdx.x].value);
}

__global__ void measure_one(Value value, double* out) { *out = cf::visit(Measure(), value); }

__global__ void reassign(Event* events) {
    events[0].value = 7;
    events[1].value = 0.5f;
    events[2].value.emplace<Circle>().r = 3;
    if (auto* text = cf::get_if<cf::span<char>>(&events[3].value)) events[4].value = *text;
}

__global__ void damage_index(Event& event) {
    reinterpret_cast<char*>(&event.value)[sizeof(Value) - 8] = 9;
}
__global__ void damage_pointer(Event& event) { cf::get_if<Path>(&event.value)->steps += 1 << 24; }

__global__ void use_globals(double* out) {
    out[0] = cf::visit(Measure(), setting);
    out[1] = *prices.find("pear");
    out[2] = weights(1, 0);
    out[3] = pair._0 + pair._1.size();
}

__global__ void look_up(const Catalogue& c, cf::span<char> name, int* out) {
    const Path* path = c.paths.find(name);
    out[0] = path ? path->count : -1;
    out[1] = c.paths.find("é") != nullptr;
    out[2] = c.numbered.find(44) ? c.numbered.find(44)->_0 : -1;
    out[3] = c.numbered.find(300) || c.numbered.find(-212);  // each of which is 44 in one byte
}

__global__ void sum_values(cf::map<int, float> map, float* out) {
    for (auto& [key, value] : map) *out += key * value;
}

__global__ void raise_key(Catalogue& c) { c.numbered.begin()->key = 99; }
__global__ void repeat_key(Catalogue& c) { c.numbered.begin()[1].key = c.numbered.begin()->key; }

__global__ void compare(cf::span<char> a, cf::span<const char> b, bool* out) {
    out[0] = a == b;
    out[1] = a != b;
    out[2] = a == "pear";
    out[3] = "pear" != b;
}

__global__ void describe(const Catalogue& c, long* out) {
    cf::ndspan<const float, 2> m = c.matrix;
    long found[] = {long(m.extent(0)), long(m.extent(1)),      m.stride(0),
                    m.stride(1),       long(m.size()),         long(m(1, 2)),
                    long(m.data()[1]), long(c.picture(0, 1).z)};
    for (int i = 0; i < 8; i++) out[i] = found[i];
}

__global__ void read_at(const Catalogue& c, int i, int j, float* out) { *out = c.matrix(i, j); }

__global__ void reshape(Catalogue& c, int rows, int columns) {
    c.matrix = cf::ndspan<float, 2>(c.matrix.data(), rows, columns);
}

__global__ void add_up(const vec3* vectors, vec3 shift, point p, float* out) {
    out[threadIdx.x] = vectors[threadIdx.x].y + shift.z + p.sum();
}

__global__ void fill_gaps(cf::optional<cf::variant<long, cf::span<char>>>* values) {
    auto& value = values[threadIdx.x];
    if (long* number = cf::get_if<long long>(&value)) {
        *number += 1;
    } else if (!value) {
        value = -1;
    }
}

__global__ void assume_circle(Event& event) { cf::get_if<Circle>(&event.value)->r = 1; }
__global__ void assume_key(Catalogue& c) { c.paths.find("absent")->count = 1; }

__device__ float halve(float x) { return x / 2; }
struct Rule {
    cf::variant<float (*)(float), int, char[8], double2> action;
};
__global__ void apply(const Rule& rule, float* out) { *out = (*cf::get_if<0>(&rule.action))(5); }

__global__ void uses(Link*, Tree*, Body*, Image*, Unordered*) {}
