"""Template kernels that are instantiated at their first launch."""

import numpy as np
import pytest
from module.support import fetch, module_fixture, raises

import cuferry as cf

module = module_fixture(__file__, "templates.cu")


def test_the_arrays_choose_the_instance(module):
    for dtype in (np.float32, np.int64, np.float32):
        values = cf.upload(np.array([1, 2, 3], dtype))
        module["ns::scale"][1, 3](values, factor=2)
        assert fetch(values) == [2, 4, 6]
    assert module["ns::scale<float>"].name == "ns::scale<float, 1>"


def test_an_instance_that_the_source_has_is_used(module):
    before, values = module.kernels, cf.upload(np.int16([7]))
    module["ns::scale"].forall(1, block=1)(values, 3)
    assert (fetch(values), module.kernels) == ([21], before)


def test_containers_give_their_elements_and_their_rank(module):
    out = cf.Vector(np.int32, 1)
    module.count[1, 1](cf.zeros((2, 3, 4), np.float16), out)
    assert fetch(out) == [24 * 2 + 3]


def test_a_list_of_arrays_of_a_template_struct(module):
    pair, out = module.types["ns::Pair<double>"], cf.zeros(1, np.float64)
    module.add_pairs[1, 1]([cf.upload(pair(1, 2)), cf.upload(pair(4, 8))], out)
    assert fetch(out) == [9]


def test_what_cannot_be_deduced_is_named(module):
    floats, doubles = cf.zeros(1, np.float32), cf.zeros(1, np.float64)
    with raises(cf.ArgumentError, "what Width is", 'instantiate=["tile<float, ...>"]'):
        module.tile[1, 1](floats)
    with raises(cf.ArgumentError, "`pairs` makes T `double`", "`out` makes it `float`"):
        module.add_pairs[1, 1]([cf.zeros(1, module.types["ns::Pair<double>"])], floats)
    with raises(cf.ArgumentError, "tile(T* values)", "2 arguments"):
        module.tile[1, 1](floats, doubles)
    with raises(cf.ArgumentError, "needs a grid"):
        module.tile(floats)
    assert "tile" in module


GLOBALS = """
__constant__ int step;
__device__ int calls;
__device__ float* table;
template <class T> __global__ void advance(T* value) { *value += step + table[calls++]; }
__global__ void double_calls() { calls *= 2; }
"""


def test_an_instance_shares_the_globals_of_its_module(device):
    module, value = cf.Module(GLOBALS), cf.zeros(1, np.float64)
    module.globals["step"], module.globals["table"] = 100, [1, 2, 4]
    module.advance[1, 1](value)
    module.double_calls[1, 1]()
    module.advance[1, 1](value)
    assert (fetch(value), module.globals["calls"]) == ([205], 3)
    with raises(cf.ArgumentError, 'instantiate=["advance<double>"]'), cf.capture():
        module.advance[1, 1](value)


def test_a_global_that_points_into_the_module_cannot_be_shared(device):
    module = cf.Module(
        "__device__ int n; __device__ int* p = &n;"
        "template <class T> __global__ void put(T* x) { *p = *x; }"
    )
    with raises(cf.ArgumentError, "`p`", 'instantiate=["put<int>"]'):
        module.put[1, 1](cf.zeros(1, np.int32))


def test_a_file_that_was_edited_since_is_not_compiled(device, tmp_path):
    (path := tmp_path / "k.cu").write_text("template <class T> __global__ void k(T* x) {}")
    module = cf.Module.from_file(path)
    path.write_text("template <class T> __global__ void k(T* x) { *x = 1; }")
    with pytest.raises(cf.CompileError, match="has changed"):
        module.k[1, 1](cf.zeros(1, np.int32))


@pytest.mark.parametrize("include", ["", "#include <cuda/std/span>"])
@pytest.mark.parametrize("dtype", [np.float16, cf.bfloat16, np.complex64])
def test_an_element_type_brings_its_header(device, dtype, include):
    source = "template <class T> __global__ void square(T* x) { x[0] = x[0] * x[0]; }"
    values = cf.upload(np.array([3], dtype))
    cf.Module(f"{include}\n{source}").square[1, 1](values)
    assert fetch(values) == [9]
