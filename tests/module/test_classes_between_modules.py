"""A kernel never jumps to another module's code. There, every result is ten times as large."""

import copy
import gc
import pickle

import numpy as np
from module import shapes as shared
from module.shapes import areas, results
from module.support import fetch, raises, run_python

import cuferry as cf

module, other, t = shared.module, shared.other, shared.t


def test_a_launch_points_the_objects_at_its_own_module(module, other, t):
    shapes = [t.Circle(r=1), t.Link(inner=t.Coin(r=1)), t.Diamond(left=1, right=2)]
    array = cf.upload(shapes, cf.Ref[t.Shape])
    for _ in range(2):
        assert areas(other, array) == [30, 30, 2]
        assert array.download() == shapes
        assert areas(module, array) == [3, 3, 2]


def test_so_it_does_after_any_copy_or_change(module, other, t):
    array, vector = cf.upload([t.Circle(r=1)]), cf.Vector(t.Circle, 4)
    assert results(other.circles, array) == [30]
    for each in array.to(), array.take([0]), copy.deepcopy(array), array[:].compact():
        assert results(module.circles, each) == [3]
    assert results(module.by_value, array[0]) == [3]
    array.update([t.Circle(r=2)])
    assert results(other.circles, array) == [120]
    for count in (1, 2):
        vector.append(t.Circle(r=1))
        assert results(other.circles, vector, count=count) == [30] * count


def test_objects_of_one_module_upload_as_the_types_of_another(other, t):
    class Special(t.Square):
        pass

    array = cf.upload([t.Coin(r=1), Special(side=1)], cf.Ref[other.types["Shape"]])
    assert areas(other, array) == [30, 10]


def test_functions_are_found_again_by_name(module, other, t):
    array = cf.upload([t.Step("twice", 3), t.Step("square", 3)])
    assert results(module.steps, array, count=2) == [6, 9]
    copied = array.take([1, 0])
    assert results(other.steps, array, count=2) == [60, 90]
    assert results(other.steps, copied, count=2) == [90, 60]
    assert fetch(array["function"]) == ["twice", "square"]


def test_what_the_other_module_cannot_run_is_refused(module, other, t):
    array = cf.upload([t.Circle(r=1), t.OnlyHere(r=1)], cf.Ref[t.Shape])
    with raises(cf.ArgumentError, "areas(", "`OnlyHere`", "no such class"):
        areas(other, array)
    assert areas(module, array) == [3, 3]

    built = cf.zeros(1, cf.Ref[t.Shape])
    module.make[1, 1](built)
    assert areas(module, built) == [0]
    with raises(cf.ArgumentError, "another module constructed"):
        areas(other, built)

    steps = cf.upload([t.Step()])
    module.choose[1, 1](steps, 0)
    with raises(cf.ArgumentError, "Step.function", "cannot leave"):
        results(other.steps, steps)


def test_a_graph_takes_its_objects_back(module, other, t):
    array, out = cf.upload([t.Circle(r=1)], cf.Ref[t.Shape]), cf.zeros(1, np.float32)
    with cf.capture() as graph:
        module.areas[1, 1](array, out)
        with raises(cf.ArgumentError, "two modules"):
            other.areas[1, 1](array, out)
    assert areas(other, array) == [30]
    graph.replay()
    assert fetch(out) == [3]


def test_a_global_takes_its_objects_back(module, other, t):
    circle = cf.upload(t.Circle(r=1))
    module.globals["favourite"], module.globals["table"] = circle, ["twice"] * 2
    assert results(other.one, circle) == [30]
    assert results(module.from_globals, count=4)[0] == 3


EDITED = """
struct Shape { int id; __device__ virtual float area() const = 0; };
struct Circle : Shape { float r; __device__ float area() const override { return -r; } };
struct Square : Shape { double side; __device__ float area() const override { return 0; } };
__global__ void one(const Shape* shape, float* out) { *out = shape->area(); }
template <class T> __global__ void any(const T* shape, float* out) { *out = shape->area(); }
"""


def test_data_outlives_a_module_that_ran_on_it(module, t):
    edited, circle = cf.Module(EDITED), cf.upload(t.Circle(r=2))
    assert results(edited.one, circle) == results(edited.any, circle) == [-2]
    with raises(cf.ArgumentError, "`Square` that is not this module's", "side"):
        results(edited.one, cf.upload(t.Square()))
    copied = circle.to()
    del edited, circle
    gc.collect()
    assert copied.download() == t.Circle(r=2)
    assert results(module.one, copied) == [12]


def test_a_pickle_opens_in_another_process(module, other, t, tmp_path):
    shapes = cf.upload([t.Coin(r=1, value=1), t.Diamond(left=2, right=3)], cf.Ref[t.Shape])
    steps = cf.upload([t.Step("square", 3)])
    results(module.steps, steps)
    (tmp_path / "data").write_bytes(pickle.dumps((shapes, steps)))
    (tmp_path / "module").write_bytes(pickle.dumps(other))
    script = """
import pathlib, pickle, sys, cuferry as cf
shapes, steps = pickle.loads(pathlib.Path(sys.argv[1], "data").read_bytes())
print([type(shape).__name__ for shape in shapes.download()], steps.download()[0].function)
module, out = pickle.loads(pathlib.Path(sys.argv[1], "module").read_bytes()), cf.zeros(3, "float32")
module.areas[1, 1](shapes, out)
module.steps[1, 1](steps, out[2:])
print(out.download().tolist())
"""
    done = run_python("-c", script, tmp_path)
    assert done.stdout == "['Coin', 'Diamond'] square\n[31.0, 6.0, 90.0]\n", done.stderr


def test_objects_move_between_devices(module, t):
    on_cpu = cf.upload([t.Circle(r=1), t.Coin(r=1)], cf.Ref[t.Shape], device="cpu")
    assert on_cpu.download() == [t.Circle(r=1), t.Coin(r=1)]
    assert areas(module, on_cpu.to(module.device)) == [3, 3]


def test_a_derived_class_may_lie_in_another_file_of_the_module(device, tmp_path):
    base = "struct Shape { __device__ virtual float area() const = 0; };\n"
    kernel = "__global__ void one(Shape* shape, float* out) { *out = shape->area(); }"
    derived = "struct Unit : Shape { __device__ float area() const override { return 1; } };"
    for name, text in ("kernel.cu", kernel), ("derived.cu", derived):
        (tmp_path / name).write_text(base + text)
    linked = cf.Module.from_file(sorted(tmp_path.glob("*.cu")))
    assert results(linked.one, cf.upload(linked.types["Unit"]())) == [1]
