"""`take` and masks: which rows they choose, and what they refuse."""

from functools import partial

import numpy as np
import pytest
from data.tracks import Point, make_tracks
from module.support import fetch, live_allocations, plain, raises

import cuferry as cf

ON = {"host": lambda values: values, "device": cf.upload}
TABLE = np.arange(5 * 4 * 6, dtype=np.int16).reshape(5, 4, 6)
PARTS = [
    np.s_[:],
    np.s_[::-1],
    np.s_[:, 1:3],
    np.s_[::2, ::-1, 1::2],
    np.s_[:, 2, 3],
    np.s_[:, :0],
]


@pytest.mark.parametrize("place", ON.values(), ids=ON)
@pytest.mark.parametrize("part", PARTS, ids=str)
def test_numbers_are_chosen_as_numpy_chooses_them(device, part, place):
    array, expected = cf.upload(TABLE)[part], TABLE[part]
    for indices in ([2, 0, 2, -1], [[0, 1], [-3, 1]], np.empty(0, int), 1):
        found = array.take(place(np.array(indices))).to_numpy()
        assert np.array_equal(found, expected.take(indices, 0))
    for axes in range(1, expected.ndim + 1):
        mask = np.random.default_rng(axes).random(expected.shape[:axes]) < 0.5
        assert np.array_equal(array[place(mask)].download(), expected[mask])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8", ">i4"])
def test_indices_of_any_integer_type_and_stride(device, dtype):
    array, indices = cf.upload(np.arange(128) * 2.5), np.array([127, 0, 5, 0, 9], dtype)
    for given in (indices[::-2], cf.upload(indices)[::-2], cf.upload(indices, device="cpu")[::-2]):
        assert fetch(array.take(given)) == [22.5, 12.5, 317.5]


def test_lists_ranges_and_vectors(device):
    array, chosen = cf.upload([10, 20, 30], int), cf.Vector(np.int32)
    chosen.extend([2, 1])
    assert fetch(array.take(chosen)) == fetch(array.take(range(2, 0, -1))) == [30, 20]
    assert fetch(array[[True, False, True]]) == [10, 30]
    assert (fetch(array.take([])), fetch(chosen.take([1])), fetch(chosen[[True, False]])) == (
        [],
        [1],
        [2],
    )


@pytest.mark.parametrize("name", ["torch", "cupy", "pandas", "pyarrow"])
def test_indices_and_masks_of_other_libraries(device, name):
    if (name, device) == ("cupy", "cpu"):
        pytest.skip("CuPy needs a GPU")
    library, array = pytest.importorskip(name), cf.upload([10, 20, 30], int)
    make = partial(library.tensor, device=device) if name == "torch" else library.array
    assert fetch(array.take(make([2, 0]))) == [30, 10]
    assert (fetch(array[make([False, True, True])]), fetch(array[:1][make([True])])) == (
        [20, 30],
        [10],
    )


def test_the_elements_of_one_fixed_array(device):
    point = cf.upload([[1, 2, 3]], cf.float3)[0]
    assert (fetch(point.take([2, 0])), fetch(point[[True, False, False]])) == ([3, 1], [1])


def test_the_result_is_a_copy_in_the_same_memory(device, memory):
    tracks = cf.upload(make_tracks(), memory=memory)
    taken = tracks.take([2, 0])
    tracks["samples"].values.update(0)
    assert (taken.memory, taken.device, taken.dtype) == (memory, device, tracks.dtype)
    assert fetch(taken) == plain(make_tracks()[::-2])
    assert fetch(tracks["start"][np.array([False, True, False])]) == [plain(Point(20, 1.5))]


@pytest.mark.parametrize("count", [63, 64, 65, 4096, 4097, 300_001])
def test_many_ragged_rows(device, count):
    random = np.random.default_rng(count)
    lengths = random.integers(0, 9, count) * (random.random(count) < 0.7)
    lengths[count // 2] = 50_000
    offsets = np.append(0, lengths.cumsum())
    rows = cf.upload(cf.Ragged(np.arange(offsets[-1], dtype=np.int32), offsets))
    order, mask = random.integers(0, count, count), random.random(count) < 0.5
    for found, chosen in [(rows.take(order), order), (rows[cf.upload(mask)], np.flatnonzero(mask))]:
        ends = np.append(0, lengths[chosen].cumsum())
        values = np.repeat(offsets[chosen] - ends[:-1], lengths[chosen]) + np.arange(ends[-1])
        assert np.array_equal(found.offsets.download(), ends)
        assert np.array_equal(found.values.download(), values)
        assert found.nbytes == 16 * len(chosen) + 4 * ends[-1]


@pytest.mark.parametrize("place", ON.values(), ids=ON)
@pytest.mark.parametrize("index", [3, -4, 2**40, np.uint64(2**64 - 1)])
def test_an_index_out_of_range_is_named(device, place, index):
    arrays, before = [cf.upload(make_tracks()), cf.zeros((3, 0), int)], live_allocations()
    for array in arrays:
        with raises(cf.OutOfRangeError, f"index {index}, at [1],", "3 elements"):
            array.take(place(np.array([0, index, 77], np.array(index).dtype)))
    assert live_allocations() == before


def test_no_index_fits_an_empty_array_or_is_too_long_to_read(device):
    with raises(cf.OutOfRangeError, "0 elements"):
        cf.zeros(0, int).take([0])
    with raises(cf.OutOfRangeError, str(2**70)):
        cf.zeros(3, int).take([0, 2**70])


def test_what_is_no_index_is_refused(device):
    array = cf.upload([1, 2, 3], int)
    for given in (
        [0.5],
        ["a"],
        None,
        [[0], [1, 2]],
        np.ma.array([0], mask=[1]),
        cf.zeros(1, float),
    ):
        with raises(cf.ArgumentError, "integers"):
            array.take(given)
    with raises(cf.ArgumentError, "array[mask]"):
        array.take([True, False, True])
    for given in ([0, 1, 2], cf.zeros(3, np.uint8)):
        with raises(cf.ArgumentError, ".take(indices)"):
            array[given]
    with raises(cf.OutOfRangeError, "(2,)", "(3,)"):
        array[[True, False]]
    with raises(cf.ArgumentError, "shape ()"):
        array[0].take([0])


def test_decimals_and_durations_are_no_indices(device):
    pa, array = pytest.importorskip("pyarrow"), cf.upload(np.arange(20))
    for kind in (pa.decimal128(5, 1), pa.decimal64(5, 1), pa.duration("ns")):
        numbers = cf.upload(pa.array([1], kind))
        with raises(cf.ArgumentError, "expects integers"):
            array.take(numbers)
        with raises(cf.ArgumentError, "an index"):
            array[numbers[0]]


def test_tensors_that_are_no_indices(device):
    tensor, array = pytest.importorskip("torch").tensor, cf.upload([1, 2])
    with raises(cf.ArgumentError, "expects integers"):
        array.take(tensor([1.0], requires_grad=True))
    with raises(cf.ArgumentError, "an index"):
        array[tensor(True)]
