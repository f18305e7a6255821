"""A user's own `vec3` takes what CUDA's vector types do."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from module.support import raises
from packing import templates

import cuferry as cf

module = templates.module

POINTS = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(params=["geometry::vec3", "geometry::point"])
def vector(request, module):
    return module.types[request.param]


def numbers(array):
    return array.to_numpy().view(np.float32).reshape(*array.shape, 3).tolist()


@pytest.mark.parametrize(
    "given",
    [
        POINTS,
        POINTS.astype(int)[::-1][::-1],
        list(POINTS),
        POINTS.tolist(),
        list(map(tuple, POINTS.tolist())),
        pa.array(POINTS.tolist()),
        pa.array(POINTS.tolist(), pa.list_(pa.float32(), 3)),
    ],
    ids=["array", "integers", "rows", "lists", "tuples", "Arrow lists", "fixed lists"],
)
def test_rows_of_three_numbers_are_vectors(vector, given):
    assert numbers(cf.upload(given, vector)) == POINTS.tolist()


@pytest.mark.parametrize("kind", ["float32", "bfloat16", "int64"])
def test_a_tensor_is_a_vector(vector, kind):
    torch = pytest.importorskip("torch")
    rows = list(torch.tensor(POINTS).to(getattr(torch, kind)))
    assert numbers(cf.upload(rows, vector)) == POINTS.tolist()
    assert cf.upload(rows, str | vector).download() == cf.upload(POINTS, vector).download()


def test_the_last_axis_is_the_vector(vector):
    assert cf.upload(POINTS.reshape(2, 2, 3), vector).shape == (2, 2)
    assert cf.upload(POINTS[0], vector).shape == cf.upload((1, 2, 3), vector).shape == ()


@pytest.mark.parametrize("form", [tuple, list, np.array])
def test_update_takes_an_array_or_one_vector_for_all(vector, form):
    array = cf.zeros(4, vector)
    array.update(POINTS)
    array[2:].update(form((0, 0, 1)))
    assert numbers(array) == [*POINTS[:2].tolist(), [0, 0, 1], [0, 0, 1]]


def test_update_takes_one_instance_for_all(vector):
    array = cf.zeros(3, vector)
    array.update(cf.upload((1, 2, 3), vector).download())
    assert numbers(array) == [[1, 2, 3]] * 3


def test_pointers_that_are_given_one_tuple_get_a_vector_each(device):
    @dataclass
    class Pair:
        x: float
        y: float

    @dataclass
    class Mover:
        at: Pair
        speed: Pair | None

    still = (0, 0)
    for count in (1, 2):
        movers = cf.upload([Mover(still, still) for _ in range(count)])
        movers[0]["speed"].update((1, 2))
        moving, resting = Mover(Pair(0, 0), Pair(1, 2)), Mover(Pair(0, 0), Pair(0, 0))
        assert movers.download() == [moving, resting][:count]


def test_members_take_tuples_and_arrays(module):
    body = module.types["Body"]
    one = cf.upload(body(at=(1, 2, 3), corner=(4, 5, 6), triangle=POINTS[:3], trail=POINTS))
    back = one.download()
    assert (back.at.z, back.corner.e[1], back.triangle[2].x, back.trail[3].y) == (3, 5, 6, 10)
    for at in (POINTS, cf.upload(POINTS)):
        columns = cf.Columns(at=at, corner=POINTS, trail=cf.Ragged(POINTS, [0, 0, 1, 4, 4]))
        many = cf.upload(columns, body)
        assert numbers(many["at"]) == numbers(many["corner"]) == POINTS.tolist()
        assert numbers(many["trail"].values) == POINTS.tolist()


def test_parameters_take_tuples_and_device_arrays(module):
    out = cf.zeros(4, np.float32)
    module.add_up[1, 4](cf.upload(POINTS), (0, 0, 100), (1, 2, 3), out)
    assert out.download().tolist() == (POINTS[:, 1] + 106).tolist()
    with raises(cf.ArgumentError, "vectors", "last axis must have 3"):
        module.add_up[1, 4](cf.upload(POINTS.reshape(3, 4)), (0, 0, 0), (0, 0, 0), out)


@pytest.mark.parametrize(
    "given", [[(1, 2, 3), (1, 2)], np.ones((2, 2)), pa.array([[1, 2]])], ids=str
)
def test_another_number_of_components_is_refused(vector, given):
    with raises(cf.DataError, "takes 3 items, but got 2"):
        cf.upload(given, vector)


def test_another_struct_takes_no_tuple(module):
    with raises(cf.DataError, "expected a Path"):
        cf.upload([(1, [2])], module.types["Path"])
