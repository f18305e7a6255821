"""The words that objects get on a GPU. The fake driver reads real cubins, and runs no kernel."""

import ctypes

import numpy as np
from backends.cuda.stand_ins import RawStream
from module.support import fetch, raises

import cuferry as cf

SOURCE = """
struct Named { __device__ virtual int name() const { return 1; } };
struct Shape { __device__ virtual int sides() const = 0; };
struct Square : Named, Shape { __device__ int sides() const override { return 4; } };
%s
__device__ float twice(float x) { return 2 * x; }
__device__ float half(float x) { return x / 2; }
struct Step { float (*function)(float); };
__global__ void use(Shape* shape, Step* step, float* out) { *out = step->function(shape->sides()); }
"""
# It takes the number that `twice` has in the other module.
FIRST = "__device__ float first(float x) { return x; }"


def words(array):
    selection = array._selection
    out = np.empty(selection.count * selection.layout.size // 8, np.uint64)
    cf.synchronize()
    selection.arena.backend.read(selection.address, out, "device")
    return out.tolist()


def table_of(fake, module, symbol):
    address, library = ctypes.c_uint64(), ctypes.c_void_p(module.use._program._library)
    fake.push_context()
    assert fake.library.cuLibraryGetGlobal(ctypes.byref(address), None, library, symbol) == 0
    return address.value


def test_objects_point_into_the_table_of_the_module_that_is_launched(fake):
    first, second = cf.Module(SOURCE % ""), cf.Module(SOURCE % FIRST)
    assert ("cuLibraryGetGlobal", "_ZTV6Square") in fake.calls("cuLibraryGetGlobal")
    square = cf.upload(first.types["Square"]())
    for module in first, second, first:
        module.use[1, 1](square, None, None)
        table = table_of(fake, module, b"_ZTV6Square")
        # Named's part is two words and two functions, and Shape's follows it.
        assert words(square) == [table + 16, table + 48]


def test_a_function_s_number_is_read_as_that_of_its_own_module(fake):
    first, second = cf.Module(SOURCE % ""), cf.Module(SOURCE % FIRST)
    steps, numbers = (
        cf.upload([{"function": "twice"}, {"function": "half"}], first.types["Step"]),
        [],
    )
    for module in first, second, first:
        module.use[1, 1](None, steps, None)
        numbers.append(words(steps))
        assert fetch(steps.to()["function"]) == ["twice", "half"]
    assert numbers[0] == numbers[2] != numbers[1]
    assert set(numbers[0]) & set(numbers[1])


def test_objects_in_another_library_s_graph_stay_with_their_module(fake):
    first, second = cf.Module(SOURCE % ""), cf.Module(SOURCE % FIRST)
    square, stream = cf.upload(first.types["Square"]()), RawStream(fake)
    with stream.capturing():
        second.use[1, 1, 0, stream](square, None, None)
    square.update(first.types["Square"]())
    assert words(square)[0] == table_of(fake, second, b"_ZTV6Square") + 16
    with raises(cf.ArgumentError, "another library's graph"):
        first.use[1, 1](square, None, None)
