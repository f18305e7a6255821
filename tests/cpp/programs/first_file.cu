// With second_file.cu: each file's kernels get objects with that file's virtual tables.
#include <cuferry/cuferry.h>

#include "shapes.ferry.h"

static __global__ void show(Shape** shapes) { printf("%g\n", shapes[0]->area()); }
void show_in_second_file(const std::vector<Shape*>& shapes);

int main() {
    Square square(3);
    std::vector<Shape*> shapes{&square};
    show<<<1, 1>>>(cf::upload(shapes).data());
    show_in_second_file(shapes);
    return cudaDeviceSynchronize();
}
