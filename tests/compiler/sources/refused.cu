// A module may contain what the host cannot build.
struct Shape {
    __device__ virtual float area() const { return 0; }
};
struct Square : Shape {
    float side;
};
struct Root {
    int id;
};
struct Diamond : virtual Root {};
struct Declared;

struct Counted {
    int copies;
    __device__ Counted(const Counted& other) : copies(other.copies + 1) {}
};

struct Awkward {
    long double extended;
    float (*function)(float);
    float (Shape::*method)() const;
    int& reference;
    Declared* handle;
    cf::span<Declared> handles;
};

__global__ void use(Awkward* awkward, Counted counted, Square* square) {}
