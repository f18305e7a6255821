#include <cuferry/cuferry.h>
#include <cuferry/separate.h>

#include "shapes.ferry.h"

static __global__ void show(Shape** shapes) { printf("%g\n", 2 * shapes[0]->area()); }

void show_in_second_file(const std::vector<Shape*>& shapes) {
    show<<<1, 1>>>(cf::upload(shapes).data());
}
