#include <cuferry/cuferry.h>

struct Bare {
    int count;
    float* values;
};
struct Nested {
    int number;
};
struct Owner {
    ~Owner() {}
    int number;
};
template struct cf::describe<Owner, 4, cf::member<&Owner::number>>;

__device__ int* numbers;
__device__ double* others;

void misuse(const std::vector<int>& constant, std::vector<float>& floats) {
    auto a = cf::upload(std::vector<Bare>());                 // says: Run 'cuferry generate HEADER
    auto b = cf::upload(std::vector<std::vector<Nested>>());  // says: Run 'cuferry generate HEADER
    auto c = cf::upload(floats.data());                       // says: cf::upload(pointer, count)
    auto d = cf::upload(std::vector<float*>());               // says: a --length for it
    auto e = cf::upload(std::vector<long double>());          // says: Use 'double'
    cf::upload(Owner()).value();                              // says: Pass data() instead
    auto there = cf::upload(constant);
    there.download(constant);                   // says: cannot be const
    there.download(floats);                     // says: of the type that was uploaded
    cf::assign(others, there);                  // says: The variable must be
    cf::assign(numbers, cf::upload(constant));  // says: would be freed at once
}
