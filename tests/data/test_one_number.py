"""An array of shape () stands for its number. Any other refuses to."""

import enum
import sys
import weakref

import numpy as np
import pytest
from data import tracks
from data.tracks import make_tracks
from module.support import raises

import cuferry as cf

module = tracks.module


class Mode(enum.IntEnum):
    OFF = 0
    ON = 1


def test_truth_and_comparisons_wait_for_the_value(module):
    flag = cf.zeros((), np.float32)
    assert not flag
    assert (flag == 0, flag != 0, flag < 1, flag >= 1, np.int8(0) == flag) == (1, 0, 1, 0, 1)
    module.slow_write[1, 1, 0, cf.Stream()](flag, 2.5)
    assert flag
    assert (flag == 2.5, flag > 2, flag <= 2, np.float64(3) > flag, 0 in [flag]) == (1, 1, 0, 1, 0)


def test_conversions(device):
    values, count = cf.upload([0, -2.75], float), cf.upload(np.array(2**64 - 1, np.uint64))
    assert (float(values[1]), int(values[1]), f"{values[1]:.1f}") == (-2.75, -2, "-2.8")
    assert (int(count), complex(cf.upload(np.array(1 + 2j)))) == (2**64 - 1, 1 + 2j)
    assert f"{count}" == str(count)


def test_a_count_serves_as_an_index(module):
    two, values = cf.upload(np.array(2)), cf.upload([1, 2, 3], np.float32)
    module.twice.forall(two)(values, 2)
    assert (list(range(two)), cf.zeros(two, int).shape) == ([0, 1], (2,))
    assert (values[:two].download().tolist(), values[two].download()) == ([2, 4], 3)
    with raises(cf.ArgumentError, "index"):
        range(values[0])


def test_members_enums_optionals_and_text(device):
    rows, modes = cf.upload(make_tracks()), cf.upload([Mode.OFF, Mode.ON])
    assert [bool(row["id"]) for row in rows] == [False, True, True]
    assert (bool(modes[0]), modes[1] == Mode.ON) == (False, True)
    assert [bool(item) for item in cf.upload([None, 0, 3], int | None)] == [False, False, True]
    assert (rows[0]["name"] == "first", rows[0]["name"] != "first") == (True, False)
    assert (rows[1]["id"] == modes[1], rows[1]["id"] < rows[2]["id"]) == (True, True)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_longer_array_is_no_number(device, count):
    array, vector = cf.zeros(count, np.int32), cf.Vector(np.int32)
    for use in (lambda a: a == 0, lambda a: a != 0.5, lambda a: a > 1, lambda a: a == [0], float):
        for subject in (array, vector, cf.upload(make_tracks())[0]):
            with raises(cf.ArgumentError, "only one number"):
                use(subject)
    assert bool(array) == (count > 0)


def test_arrays_stay_hashable_and_distinct(device):
    arrays = [cf.zeros((), int), cf.zeros((), int), cf.zeros(2, int), cf.zeros(2, int)]
    arrays.append(cf.Vector(int))
    numbers = weakref.WeakKeyDictionary({array: number for number, array in enumerate(arrays)})
    assert [numbers[array] for array in arrays] == [0, 1, 2, 3, 4]
    assert [arrays.index(array) for array in arrays[2:]] == [2, 3, 4]
    assert all(array not in (None, "auto") for array in arrays)


def test_schedulers_learn_the_bytes(device):
    rows, vector = cf.upload([np.ones(1000)]), cf.Vector(np.int32, 500)
    assert 0 <= sys.getsizeof(rows) - 8016 < 100
    assert 0 <= sys.getsizeof(vector) - 2000 < 100
    pytest.importorskip("distributed")
    from dask.sizeof import sizeof

    assert cf.dask
    assert (sizeof(rows), sizeof(vector)) == (8016, 2000)


def test_it_compares_with_a_tensor_in_either_order(device):
    tensor, zero = pytest.importorskip("torch").tensor, cf.upload(np.int32(0))
    found = [zero == tensor(0), tensor(0) == zero, zero != tensor(0), tensor(1) > zero]
    assert list(map(bool, found)) == [True, True, False, True]


def test_a_bool_is_no_index(device):
    with raises(cf.ArgumentError, "an index"):
        cf.upload([1, 2])[cf.upload(np.True_)]


def test_what_has_no_order_is_an_argument_error(device):
    for number in (cf.upload([None], int | None)[0], cf.upload(np.complex64(1))):
        with raises(cf.ArgumentError, "compared"):
            sorted([number, 1])


@pytest.mark.parametrize(("value", "kind"), [("nan", ValueError), ("inf", OverflowError)])
def test_a_float_that_no_int_holds_is_a_data_error_of_pythons_kind(device, value, kind):
    with pytest.raises(kind, match="to an int") as caught:
        int(cf.upload(np.float32(value)))
    assert isinstance(caught.value, cf.DataError)
