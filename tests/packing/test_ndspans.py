"""Members with several axes: cf::ndspan, and raw pointers that nested members count."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from module.support import raises
from numpy.typing import NDArray
from packing import templates

import cuferry as cf

module = templates.module

Points = Annotated[NDArray[np.float32], cf.Shape(None, 3)]
Matrix = Annotated[NDArray[np.float32], cf.Shape(None, None)]
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@dataclass
class Mesh:
    points: Points
    weights: Matrix | None = None


@pytest.fixture
def catalogue(module):
    return cf.upload(module.types["Catalogue"](matrix=MATRIX, picture=[[(1, 2, 3), (4, 5, 6)]]))


def test_a_kernel_sees_the_extents_strides_and_elements(module, catalogue):
    out = cf.zeros(8, np.int64)
    module.describe[1, 1](catalogue, out)
    assert out.download().tolist() == [2, 3, 3, 1, 6, 5, 1, 6]
    assert "cf::ndspan<float, 2> points;" in cf.declare(Mesh)


def test_an_index_beyond_its_own_axis_is_caught(module, catalogue):
    with raises(cf.KernelError, "index 3"):
        module.read_at[1, 1](catalogue, 0, 3, cf.zeros(1, np.float32))
        cf.synchronize()


@pytest.mark.parametrize(
    "given",
    [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">i2"), MATRIX.tolist(), list(MATRIX)],
    ids=["C", "Fortran", "other type", "lists", "rows"],
)
def test_any_form_of_array_comes_back_with_its_shape(device, given):
    back = cf.upload(Mesh(given, given)).download()
    assert back.points.dtype == np.float32
    assert back.points.tolist() == back.weights.tolist() == MATRIX.tolist()


def test_empty_arrays_keep_their_other_extents(device):
    back = cf.upload([Mesh([], np.empty((4, 0))), Mesh(np.empty((0, 3)), [])]).download()
    assert [(m.points.shape, m.weights.shape) for m in back] == [((0, 3), (4, 0)), ((0, 3), (0, 0))]
    assert cf.zeros((), Mesh).download().points.shape == (0, 3)
    assert cf.zeros((), Mesh)["points"].download().shape == (0, 3)


def test_other_elements_than_numbers(module, catalogue):
    vec3 = module.types["geometry::vec3"]
    assert catalogue.download().picture == [[vec3(1, 2, 3), vec3(4, 5, 6)]]
    pixels = np.arange(12.0).reshape(2, 2, 3)
    assert cf.upload(module.types["Catalogue"](picture=pixels)).download().picture[1][0].z == 8
    vectors = cf.upload(pixels, Annotated[NDArray[cf.float3], cf.Shape(None, None)])
    assert vectors.download().tolist() == pixels.tolist()
    words = [["a", "b"], ["c", "d"]]
    assert cf.upload([words], Annotated[list[str], cf.Shape(None, 2)]).download() == [words]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (np.ones((2, 4)), "shape (None, 3), but got (2, 4)"),
        (np.ones(3), "but got (3,)"),
        (np.ones((1, 3, 1)), "but got (1, 3, 1)"),
        ([[1, 2, 3], [1]], "one length"),
        ([1, 2, 3], "shape (None, 3)"),
        ([[1, 2, "x"]], "number"),
        (None, "None"),
    ],
)
def test_a_wrong_shape_is_named(device, given, words):
    with raises(cf.DataError, "[1].points", words):
        cf.upload([Mesh(MATRIX), Mesh(given)])


def test_one_member_is_an_array_with_that_shape(host_visible_memory):
    meshes = cf.upload([Mesh(MATRIX[:1]), Mesh(MATRIX)], memory=host_visible_memory)
    points = meshes[1]["points"]
    assert points.shape == (2, 3)
    points[:, 1].update([7, 8])
    meshes.view()[1].points[0, 2] = 9
    assert meshes.download()[1].points.tolist() == [[0, 7, 9], [3, 8, 5]]
    assert meshes["points"].offsets.download().tolist() == [0, 3, 9]
    assert meshes["points"]["shape"].download().tolist() == [[1, 3], [2, 3]]


def test_a_device_array_is_borrowed(device):
    points = cf.upload(MATRIX)
    mesh = cf.upload(Mesh(points))
    points.update(1)
    assert mesh.download().points.tolist() == [[1] * 3] * 2
    with raises(cf.DataError, "weights", "contiguous"):
        cf.upload(Mesh(points, points[:, :2]))


def test_a_shape_that_a_kernel_sets_is_followed_and_checked(module, catalogue):
    module.reshape[1, 1](catalogue, 3, 2)
    assert catalogue.download().matrix.tolist() == MATRIX.reshape(3, 2).tolist()
    module.reshape[1, 1](catalogue, 3, 3)
    with raises(cf.DataError, "matrix", "only 6 elements"):
        catalogue.download()


def test_zeros_takes_the_open_extents(device):
    meshes = cf.zeros(3, Mesh, lengths={"points": [1, 0, 2], "weights": (4, 5)}).download()
    assert [mesh.points.shape for mesh in meshes] == [(1, 3), (0, 3), (2, 3)]
    assert [mesh.weights.shape for mesh in meshes] == [(4, 5)] * 3
    each = cf.zeros(2, Matrix, lengths=[[1, 2], [3, 4]]).download()
    assert [matrix.shape for matrix in each] == [(1, 2), (3, 4)]
    with raises(cf.DataError, "needs 2 extents"):
        cf.zeros(2, Matrix, lengths=3)


def test_columns_give_one_array_for_each_row(device):
    stacked = np.arange(12.0).reshape(2, 2, 3)
    columns = cf.Columns(points=cf.Ragged(stacked.reshape(4, 3), [0, 1, 4]), weights=stacked)
    first, second = cf.upload(columns, Mesh).download()
    assert second.points.tolist() == stacked.reshape(4, 3)[1:].tolist()
    assert first.weights.tolist() == stacked[0].tolist()
    assert cf.upload(stacked, Matrix).shape == (2,)
    assert cf.upload(stacked[0], Matrix).shape == ()
    with raises(cf.DataError, "points", "(None, 3)"):
        cf.upload(cf.Columns(points=np.ones((2, 3, 2))), Mesh)


def test_lengths_may_use_members_and_elements(module):
    given = {"size": (2, 3), "pixels": range(6), "shape": [2, 2], "labels": [1, 2, 3, 4]}
    given |= {"extents": [{"n": 9}, {"n": 2}], "marks": b"ab"}
    images = cf.upload([given], module.types["Image"])
    for (back,) in (images.download(), images.take([0]).download()):
        assert [len(back.pixels), len(back.labels), len(back.marks)] == [6, 4, 2]
    assert images["labels"].values.download().tolist() == [1, 2, 3, 4]
    with raises(cf.DataError, "pixels", "`size.x * size.y` is 4"):
        cf.upload(given | {"size": (2, 2)}, module.types["Image"])
    columns = cf.Columns(size=cf.upload(np.int32([[1, 2]])), pixels=cf.Ragged([1, 2], [0, 2]))
    assert cf.upload(columns, module.types["Image"]).download()[0].pixels.tolist() == [1, 2]


def test_a_length_may_use_the_elements_of_a_standard_array(device):
    source = """#include <cuda/std/array>
    struct Image { char tag; cuda::std::array<short, 2> shape; int* pixels; };"""
    image = cf.Module(source, lengths={"Image.pixels": "shape[0] * shape[1]"}).types["Image"]
    images = cf.upload([image(1, (2, 3), range(6)), image(1, (1, 2), [7, 8])])
    assert [each.pixels.tolist() for each in images.download()] == [[*range(6)], [7, 8]]
    with raises(cf.DataError, "pixels", "is 4"):
        cf.upload(image(1, (2, 2), [1]))


@pytest.mark.parametrize(
    "length", ["shape[2]", "shape[-1]", "size.z", "pixels[0]", "shape[size.x]"]
)
def test_a_length_with_no_such_element_is_refused(length):
    source = "struct Image { int2 size; short shape[2]; float* pixels; };"
    with raises(cf.Error, 'lengths["Image.pixels"]'):
        cf.Module(source, lengths={"Image.pixels": length})
