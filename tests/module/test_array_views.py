"""Parameters of type cf::ndspan, cuda::std::mdspan and cuda::std::span."""

from typing import Annotated

import numpy as np
import pytest
from module.support import fetch, module_fixture, raises
from numpy.typing import NDArray

import cuferry as cf

module = module_fixture(__file__, "views.cu")


def numbered(shape):
    return np.fromfunction(lambda i, j: 10 * i + j, shape)


@pytest.mark.parametrize("kernel", ["by_rows", "strided", "three_wide", "fixed", "any_strides"])
def test_extents_are_filled_in(module, kernel):
    grid = cf.zeros((2, 3), np.float32)
    for _ in range(2):
        module[kernel][1, 1](grid)
    assert fetch(grid) == (2 * numbered((2, 3))).tolist()


@pytest.mark.parametrize(
    ("kernel", "key"),
    [
        ("strided", np.s_[1::2, 2:7:2]),
        ("any_strides", np.s_[::-2, 5:0:-1]),
        ("by_rows", np.s_[2:3, 1:4]),
        ("by_columns", np.s_[2:3, 1:4]),
        ("by_columns", np.s_[:0]),
    ],
)
def test_a_slice_passes_with_its_strides(module, kernel, key):
    grid, expected = cf.zeros((5, 8), np.float32), np.zeros((5, 8))
    module[kernel][1, 1](grid[key])
    expected[key] = numbered(expected[key].shape)
    assert fetch(grid) == expected.tolist()


def test_an_optional_member_passes_as_the_array_that_it_holds(module):
    matrix = Annotated[NDArray[np.float32], cf.Shape(None, None)]
    rows = cf.upload([np.zeros((2, 3)), None], matrix | None)
    module.any_strides[1, 1](rows[0])
    assert rows.download()[0].tolist() == numbered((2, 3)).tolist()
    with raises(cf.ArgumentError, "`m`", "is empty"):
        module.any_strides[1, 1](rows[1])
    sums = cf.upload([[0, 1]], list[np.float32] | None)
    module.sum_z[1, 1](cf.upload(np.float32([[1, 2, 3]])), sums[0])
    assert sums.download() == [[3, 1]]


def test_a_column_of_structs_is_strided(module):
    points = cf.zeros((2, 2), module.types["Point"])
    module.strided[1, 1](points["mass"])
    assert fetch(points["mass"]) == numbered((2, 2)).tolist()
    assert fetch(points["id"]) == [[0, 0], [0, 0]]


def test_a_vector_type_takes_the_last_axis(module):
    values = np.arange(15, dtype=np.float32).reshape(5, 3)
    total = cf.zeros(1, np.float32)
    module.sum_z[1, 1](cf.upload(values)[::2], total)
    assert fetch(total) == [values[::2, 2].sum()]
    with raises(cf.ArgumentError, "`v`", "contiguous"):
        module.sum_z[1, 1](cf.zeros((5, 6), np.float32)[:, ::2], total)


def test_a_span_takes_an_array_or_what_a_vector_holds_now(module):
    point = module.types["Point"]
    out, points = cf.zeros(2, np.float32), cf.Vector(point)
    module.weigh[1, 1](cf.upload([point(1, 2.0), point(2, 0.5)]), out)
    assert fetch(out) == [2, 2.5]
    with cf.capture() as graph:
        module.weigh[1, 1](points, out)
    points.extend([point(0, 1.0)] * 3)
    graph.replay()
    assert fetch(out) == [3, 5.5]


def test_a_graph_may_write_a_view_again(module):
    grid = cf.zeros((2, 2), np.float32)
    with cf.capture() as graph:
        module.by_rows[1, 1](grid)
        module.any_strides[1, 1](grid)
    graph.replay()
    assert fetch(grid) == (2 * numbered((2, 2))).tolist()


def floats(*shape):
    return cf.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("kernel", "make", "mention"),
    [
        ("by_rows", lambda: floats(6), "shape (any, any)"),
        ("three_wide", lambda: floats(3, 2), "shape (any, 3)"),
        ("by_rows", lambda: floats(3, 4)[:, :2], "layout_stride"),
        ("by_columns", lambda: floats(3, 4), "Fortran order"),
        ("strided", lambda: floats(3, 4)[::-1], "negative"),
        ("strided", lambda: floats(200, 200), "`short`, cannot count to 40,000"),
        ("by_rows", lambda: cf.zeros((2, 2), np.float64), "never converted"),
        ("any_strides", lambda: np.zeros((2, 2), np.float32), "cuferry.upload(m)"),
        ("custom", lambda: floats(2, 2), "plain accessor"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(module, kernel, make, mention):
    with raises(cf.ArgumentError, kernel, "`m`", mention):
        module[kernel][1, 1](make())
