struct Vertex {
    float3 at;
};

struct Face {
    Vertex* corners[3];
};

struct Mesh {
    cf::span<Face> faces;
    cf::span<Vertex> vertices;
};

struct Node {
    int value;
    Node *left, *right;
};

struct Tree {
    int value;
    cf::span<Tree> children;
};

struct __attribute__((packed)) Odd {
    char tag;
    short* counted;
    unsigned char count : 6;
    const char* name;
    double* bare;
    int rows, columns;
    float* matrix;
    void* nothing;
};

struct Bag {
    unsigned char count;
    int* values;
    cf::vector<long> hits;
    cf::span<cf::span<float>> nested;
};

struct Line {
    cf::span<int> values;
};

__global__ void set_count(Bag* bags, int row, int count) { bags[row].count = count; }
__global__ void push(Bag* bags, int row, long value) { bags[row].hits.push_back(value); }
__global__ void point(Bag* bags, int row, int* values) { bags[row].values = values; }
__global__ void allocate(Bag* bag) { bag->values = new int[2]; }
__global__ void release(Bag* bag) { delete[] bag->values; }
__global__ void read_first(Bag* bag, int* out) { *out = bag->values[0]; }
__global__ void share(Line* lines, int to, int from) { lines[to] = lines[from]; }
__global__ void adopt_itself(Tree* tree) { tree->children[0].children = tree->children; }

__global__ void chain(Node* nodes, int count) {
    for (int i = 0; i < count; i++) nodes[i] = {i, i + 1 < count ? nodes + i + 1 : nullptr};
}

__global__ void keep_types(Mesh*, Odd*) {}
