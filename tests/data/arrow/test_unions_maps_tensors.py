"""Arrow's unions, maps and tensors, and the types that take them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from module.support import raises
from numpy.typing import NDArray

import cuferry as cf

Matrix = Annotated[NDArray[np.float32], cf.Shape(None, None)]
STACK = np.arange(12, dtype=np.float32).reshape(2, 2, 3)


def union(mode, texts=("a", "bc")):
    codes, names = pa.array([7, 3, 7, 3], pa.int8()), ["text", "number"]
    if mode == "sparse":
        children = [pa.array([texts[0], None, texts[1], None]), pa.array([None, 5, None, 6])]
        return pa.UnionArray.from_sparse(codes, children, names, [7, 3])
    offsets, children = (
        pa.array([1, 0, 0, 1], pa.int32()),
        [pa.array(texts[::-1]), pa.array([5, 6])],
    )
    return pa.UnionArray.from_dense(codes, offsets, children, names, [7, 3])


@pytest.mark.parametrize("mode", ["dense", "sparse"])
@pytest.mark.parametrize("texts", [("a", "bc"), ("a", None)])
def test_a_union_is_a_variant_and_comes_back(device, mode, texts):
    column = union(mode, texts)
    for given in (column, column[1:], pa.chunked_array([column[:1], column[1:]])):
        array = cf.upload(pa.table({"v": given}))
        name = "cf::variant<cf::span<char>, long long>"
        assert (f"cf::optional<{name}> v;" if None in texts else f" {name} v;") in cf.declare(
            array.dtype
        )
        assert array["v"].download() == given.to_pylist()
        back = array.to_arrow()
        back.validate(full=True)
        assert (back["v"].type, back["v"].to_pylist()) == (given.type, given.to_pylist())


@pytest.mark.parametrize("mode", ["dense", "sparse"])
def test_each_child_goes_to_the_alternative_that_suits_it(device, mode):
    lists = pa.ListArray.from_arrays([0, 1, None, 4], union(mode))
    assert cf.upload(lists, list[bool | int | str] | None).download() == lists.to_pylist()
    assert cf.upload(pa.array(["a"]), int | str).download() == ["a"]
    with raises(cf.DataError, "cannot be made from strings"):
        cf.upload(union(mode), int | float)
    with raises(cf.DataError, "[2]", "null"):
        cf.upload(union(mode, ("a", None)), int | str)


def test_a_union_that_leaves_its_children_is_refused(device):
    good = union("dense")
    buffers = [None, good.buffers()[1], pa.py_buffer(np.int32([0, 0, 9, 0]))]
    bad = pa.Array.from_buffers(good.type, 4, buffers, children=[good.field(0), good.field(1)])
    with raises(cf.DataError, "outside its children"):
        cf.upload(bad)


@pytest.mark.parametrize(("key", "keys"), [(str, ["é", "b", "", "ab"]), (int, [9, -1, 4, 0])])
def test_a_map_is_sorted_for_a_dict(device, key, keys):
    rows = [{k: [i] for i, k in enumerate(keys)}, None, {}, {keys[0]: []}]
    kind = pa.map_(pa.array(keys).type, pa.list_(pa.int64()))
    array = cf.upload(pa.array(rows, kind), dict[key, list[int]] | None)
    assert array.download() == rows
    back = array.to_arrow()
    assert (back.type, back.to_pylist()) == (
        kind,
        [row and sorted(row.items()) if row != {} else [] for row in rows],
    )
    with raises(cf.DataError, "[1]", "twice"):
        cf.upload(pa.array([[], [(keys[0], [])] * 2], kind), dict[key, list[int]])


def test_inferred_maps_and_tensors_stay_spans_and_arrays(device):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(STACK)
    maps = pa.array([[("b", 1), ("a", 2)], []], pa.map_(pa.string(), pa.int8()))
    header = cf.declare(cf.upload(pa.table({"m": maps, "t": tensors})).dtype)
    assert "cf::span<Row_m> m;" in header
    assert "float t[6];" in header


@pytest.mark.parametrize("stack", [STACK, STACK.transpose(0, 2, 1)], ids=["plain", "permuted"])
def test_tensors_keep_their_shape(device, stack):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(stack)
    fixed = Annotated[NDArray[np.float32], cf.Shape(*stack.shape[1:])]
    assert cf.upload(tensors, fixed).download().tolist() == stack.tolist()
    for given in (tensors, pa.array(stack.tolist()), cf.upload(tensors, Matrix).to_arrow()):
        array = cf.upload(given[1:], Matrix)
        for same in (array, array.take([0])):
            assert same.download()[0].tolist() == same[0].download().tolist() == stack[1].tolist()


def test_an_ndspan_is_a_tensor_of_variable_shape(device):
    back = cf.upload([STACK[0], None, np.ones((0, 4))], Matrix | None).to_arrow()
    back.validate(full=True)
    assert getattr(back, "storage", back).to_pylist() == [
        {"data": list(range(6)), "shape": [2, 3]},
        None,
        {"data": [], "shape": [0, 4]},
    ]
    again = cf.upload(back, Matrix | None).download()
    assert [m if m is None else m.shape for m in again] == [(2, 3), None, (0, 4)]


@pytest.mark.parametrize("has_fixed_shape", [True, False])
def test_tensors_go_to_the_alternative_of_their_shape(device, has_fixed_shape):
    stack = STACK.transpose(0, 2, 1)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(stack)
    if not has_fixed_shape:
        column = cf.upload([None, *stack], Matrix | None).to_arrow()
    two, three = (Annotated[NDArray[np.float32], cf.Shape(None, n)] for n in (2, 3))
    back = cf.upload(column, str | three | two | None).download()
    assert [each.tolist() for each in back[-2:]] == stack.tolist()


def test_lists_of_entries_go_to_the_map_of_a_variant(device):
    listed = pa.array([[{"key": 2, "value": 5}, {"key": 1, "value": 6}], []])
    ragged = cf.Ragged(cf.Columns(key=np.array([2, 1]), value=np.array([5, 6])), [0, 2, 2])
    for column in (listed, ragged):
        assert cf.upload(column, str | dict[int, int]).download() == [{1: 6, 2: 5}, {}]


def test_lists_that_are_no_tensor_are_refused(device):
    with raises(cf.DataError, "[1]", "one length"):
        cf.upload(pa.array([[[1]], [[1], [2, 3]]]), Matrix)
    with raises(cf.DataError, "[0]", "is 4, but it has 1"):
        cf.upload(pa.array([{"data": [1], "shape": [2, 2]}], TENSOR), Matrix)


TENSOR = pa.struct({"data": pa.list_(pa.float32()), "shape": pa.list_(pa.int32(), 2)})


@dataclass
class Place:
    x: float


@dataclass
class Reading:
    id: int
    value: int | float | str | None
    tags: dict[str, int]
    grid: Matrix
    place: Place


def test_a_frame_gives_its_objects_as_they_are(device):
    frame = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "value": pd.Series([1, 2.5, np.nan], dtype=object),
            "tags": [{"b": 1, "a": 2}, {"c": 3}, {}],
            "grid": [STACK[0], STACK[1].T, STACK[0, :1]],
            "place": [Place(1), Place(2), Place(3)],
        }
    )
    rows = cf.upload(frame, Reading).download()
    assert [repr(row.value) for row in rows] == ["1", "2.5", "None"]
    for name in ("id", "tags", "place"):
        assert [getattr(row, name) for row in rows] == frame[name].tolist()
    assert [row.grid.tolist() for row in rows] == [grid.tolist() for grid in frame["grid"]]
    with raises(cf.DataError, "[1].value", "no alternative"):
        cf.upload(frame.assign(value=[1, [], "a"]), Reading)
