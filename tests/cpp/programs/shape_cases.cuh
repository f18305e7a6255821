#include "testing.h"

CASE(virtual_functions_work_through_each_base) {
    float pieces[] = {1, 2, 4};
    Polygon polygon;
    polygon.count = 3, polygon.pieces = pieces;
    Scene scenes[] = {{Square(3), &polygon, &polygon}, {Square(2), &scenes[0].floor, nullptr}};
    auto there = cf::upload(scenes, chosen);
    EXPECT(evaluate([s = there.data()] __device__ {
               s[0].focus->id = 8;
               return s[0].focus->area() + 10 * s[0].tagged->tag() + 100 * s[1].focus->area();
           }) == 937);
    auto copy = there.download();
    there.download(scenes);
    for (const Scene* each : {&scenes[0], &copy[0]}) {
        EXPECT(each[0].focus->id == 8 && each[0].focus->area() == 7 && each[0].tagged->tag() == 3);
        EXPECT(dynamic_cast<Tagged*>(each[0].focus) == each[0].tagged);
        EXPECT(each[1].focus == &each[0].floor && each[1].focus->area() == 9);
    }
}

CASE(owned_objects_come_back_as_their_own_classes) {
    float pieces[] = {5};
    auto polygon = std::make_unique<Polygon>();
    polygon->count = 1, polygon->pieces = pieces;
    std::vector<std::unique_ptr<Shape>> shapes;
    shapes.push_back(std::make_unique<Square>(2));
    shapes.push_back(std::move(polygon));
    auto there = cf::upload(shapes, chosen);
    Shape** data = there.data();
    EXPECT(evaluate([data] __device__ { return data[0]->area() * data[1]->area(); }) == 20);
    auto copy = there.download();
    EXPECT(copy[0]->area() == 4 && dynamic_cast<Polygon&>(*copy[1]).pieces[0] == 5);

    launch([data] __device__ { data[1] = data[0]; });
    there.download(shapes);
    EXPECT(dynamic_cast<Square&>(*shapes[1]).area() == 4);
    launch([data] __device__ { data[1] = reinterpret_cast<Shape*>(data); });
    EXPECT_ERROR("[1]` leads on the device to no object of a class", there.download(shapes));
}

struct Stranger : Square {
    Stranger() : Square(1) {}
};

CASE(a_class_with_no_description_is_not_sliced) {
    Stranger stranger;
    Scene scene{Square(1), &stranger, nullptr};
    EXPECT_ERROR("`Scene.focus` leads to a `Stranger`, which has no description",
                 cf::upload(scene));
    Caption caption;
    EXPECT_ERROR("`Scene.tagged` leads to a `Caption`", cf::upload(Scene{Square(1), nullptr, &caption}));
    EXPECT_ERROR("An array of `Square` holds a `Stranger`", cf::upload<Square>(stranger));
}
