// What `cuferry generate` cannot describe without help, or at all.
#include <functional>
#include <memory>
#include <vector>

struct Row {
    int size;
    float weight;
    float* values;
};
struct Jagged {
    int size;
    int** rows;
};
union Either {
    long number;
    Row* row;
};
struct Handle {
    void* address;
    void (*callback)();
    std::function<void()> action;
    struct Hidden* hidden;
};
struct Precise {
    long double value;
};
struct limits {
    int most;
};
extern struct limits limits;
struct Path : std::vector<int> {};
struct Mapped {
    std::unique_ptr<float[], void (*)(void*)> values;
};
struct Growing {
    virtual void step() {}
    std::vector<int> items;
};
struct Base {
    int id;
};
struct Diamond : virtual Base {};
typedef struct {
    int in, *list;
} Old;
template <class T>
struct List {
    int size, capacity;
    T* items;
};
struct Counted : Row {
    int columns;
};
namespace app {
struct Row {
    int width, *values;
};
namespace left {
struct Cell {
    int size, *ids;
};
}  // namespace left
template <class T>
struct Grid {
    struct Cell {
        int count, *ids;
    } corner;
    int cells;
    T* all;
};
struct Scene {
    Row own;
    ::Row global;
    Grid<left::Cell> grid;
};
}  // namespace app
