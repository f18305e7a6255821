"""A number is converted if its value survives, alone or in a host array of any form."""

from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from module.support import fetch, raises
from numpy.typing import NDArray

import cuferry as cf

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]

SURVIVORS = [
    (np.float32, 3, 3.0),
    (np.float64, -(2**40), -(2.0**40)),
    (np.float32, 0.1, float(np.float32(0.1))),
    (np.float16, 0.1, float(np.float16(0.1))),
    (np.float32, float("-inf"), float("-inf")),
    (np.int8, np.uint64(127), 127),
    (np.uint64, np.int8(3), 3),
    (np.int32, True, 1),
    (np.complex64, 2.5, 2.5 + 0j),
    (np.complex64, 1 - 2j, 1 - 2j),
]

CASUALTIES = [
    (np.int32, 2.9),
    (np.int32, 2.0),
    (np.uint32, -1),
    (np.uint64, -1),
    (np.int64, 2**63),
    (np.uint8, 256),
    (np.float32, 1e300),
    (np.float16, 70_000.0),
    (np.float64, 1j),
    (np.bool_, 2),
]


def row_type(dtype):
    return make_dataclass("Row", [("one", dtype), ("many", NDArray[dtype])])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_both_ends_of_their_range(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    back = cf.upload([low, high], dtype).download()
    assert (back.dtype, back.tolist()) == (dtype, [low, high])
    for outside in [low - 1, high + 1]:
        with raises(cf.DataError, "[1]", str(outside)):
            cf.upload([0, outside], dtype)


@pytest.mark.parametrize(("dtype", "given", "expected"), SURVIVORS)
def test_a_value_that_survives_is_converted(device, dtype, given, expected):
    row = row_type(dtype)
    rows = cf.upload([row(given, [given]), row(given, np.array([given]))])
    assert fetch(rows) == [{"one": expected, "many": [expected]}] * 2
    assert fetch(cf.upload(np.array([given]), dtype)) == [expected]


@pytest.mark.parametrize(("dtype", "given"), CASUALTIES)
def test_a_value_that_does_not_survive_gives_its_path(device, dtype, given):
    row, zero = row_type(dtype), dtype(0)
    with raises(cf.DataError, "[1].one"):
        cf.upload([row(zero, []), row(given, [])])
    with raises(cf.DataError, "[1].many[2]"):
        cf.upload([row(zero, []), row(zero, [zero, zero, given])])
    with raises(cf.DataError, "[1].many"):
        cf.upload([row(zero, []), row(zero, np.array([given]))])
    with raises(cf.DataError, "one"):
        cf.upload(cf.Columns(one=np.array([given])), row)


@pytest.mark.parametrize("given", ["3", None, [3], object()], ids=lambda v: type(v).__name__)
def test_what_is_no_number_is_refused(device, given):
    with raises(cf.DataError, "[0].one"):
        cf.upload([{"one": given}], row_type(np.float32))


def test_nan_and_negative_zero_survive(device):
    back = cf.upload([float("nan"), -0.0], np.float32).download()
    assert np.isnan(back[0])
    assert np.signbit(back[1])


@dataclass
class Samples:
    values: NDArray[np.int32]


def test_a_bad_value_deep_in_a_large_array_is_found(device):
    values = np.zeros(3_000_000, np.int64)
    values[2_500_001] = 2**31
    with raises(cf.DataError, "[1].values[2500001]"):
        cf.upload([Samples([]), Samples(values)])


def unaligned(values):
    return np.frombuffer(b"x" + values.tobytes(), values.dtype, offset=1)


FORMS = {
    "reversed": lambda a: a[::-1],
    "strided": lambda a: a[1::3],
    "big-endian": lambda a: a.astype(">i4"),
    "wider, big-endian and reversed": lambda a: a.astype(">i8")[::-2],
    "narrower": lambda a: a.astype(np.uint8),
    "broadcast": lambda a: np.broadcast_to(a[5], 9),
    "unaligned and read-only": unaligned,
}


@pytest.mark.parametrize("size", [24, 1_500_000])
@pytest.mark.parametrize("form", FORMS)
def test_a_host_array_gives_its_logical_values(device, form, size):
    values = FORMS[form](np.arange(size, dtype=np.int32))
    np.testing.assert_array_equal(cf.upload(values).download(), values)
    np.testing.assert_array_equal(cf.upload(values, np.int32).download(), values)
    np.testing.assert_array_equal(cf.upload(Samples(values)).download().values, values)
    column = cf.Ragged(values, [0, 2, len(values)])
    rows = cf.upload(cf.Columns(values=column), Samples)
    np.testing.assert_array_equal(rows["values"].values.download(), values)


def test_a_transposed_array_arrives_in_c_order(device):
    values = np.arange(24.0).reshape(2, 3, 4).transpose(2, 0, 1)
    np.testing.assert_array_equal(cf.upload(values).download().ravel(), values.ravel())


@pytest.mark.parametrize("dtype", [cf.bfloat16, np.float32, float, complex, int | np.float32])
def test_a_bfloat16_scalar_keeps_its_value(device, dtype):
    given = [cf.bfloat16(1.5), np.array(-3, cf.bfloat16)]
    assert list(cf.upload(given, dtype).download()) == [1.5, -3]
