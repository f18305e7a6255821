"""Columns arrive whole by the ring, the lanes and straight from pinned memory."""

from dataclasses import dataclass

import numpy as np
import pytest
from module.support import raises
from numpy.typing import NDArray

import cuferry as cf


@dataclass
class Row:
    small: NDArray[np.int8]
    tag: np.int16
    values: NDArray[np.int64]


def check_routes(rows, memory):
    def column(array):
        return (
            cf.upload(array, memory="pinned", device="cuda").view()
            if memory == "pinned"
            else array.copy()
        )

    offsets = np.arange(rows + 1) * 9 + 1
    expected = np.arange(offsets[-1] + 5)
    values, tags = column(expected), column(np.arange(rows) % 999)
    columns = cf.Columns(
        small=cf.Ragged(expected % 100, offsets), tag=tags, values=cf.Ragged(values, offsets)
    )
    found = cf.upload(columns, Row, device="cuda")
    tags[-1] = 1 << 15
    with raises(cf.DataError, f"[{rows - 1}].tag"):
        cf.upload(columns, Row, device="cuda")
    values[:] = 0
    assert np.array_equal(found["values"].values.download(), expected[1:-5])
    assert np.array_equal(found["small"].values.download(), expected[1:-5] % 100)
    assert np.array_equal(found["tag"].download(), np.arange(rows) % 999)


sizes = pytest.mark.parametrize("rows", [3, 2_001, 50_003, 700_001])
sources = pytest.mark.parametrize("memory", ["pageable", "pinned"])


@sizes
@sources
def test_on_the_fake_driver(fake, rows, memory):
    check_routes(rows, memory)


@sizes
@sources
@pytest.mark.gpu
def test_on_a_gpu(rows, memory):
    check_routes(rows, memory)


def test_pinned_values_cross_in_one_copy(fake):
    values = cf.upload(np.arange(1 << 20), memory="pinned", device="cuda").view()
    fake.calls()
    cf.upload(cf.Ragged(values, np.array([0, 1, len(values)])), device="cuda")
    assert [call[0] for call in fake.calls()].count("cuMemcpyHtoDAsync") == 2
