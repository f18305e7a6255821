"""Columns arrive whole by the ring, the lanes and straight from pinned memory."""

import itertools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from backends.cuda.driving import allocate
from module.support import raises
from numpy.typing import NDArray

import cuferry as cf
from cuferry._host.source import HostBytes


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
    calls = [call[0] for call in fake.calls()]
    assert (calls.count("cuMemcpyHtoDAsync"), calls.count("cuStreamSynchronize")) == (2, 1)


@dataclass
class Three:
    a: NDArray[np.int32]
    b: NDArray[np.int32]
    c: NDArray[np.int32]


def check_mixed_sources(rows):
    """Staged parts lie before, between and after pinned ones, and hold pageable arrays."""
    offsets = np.arange(rows + 1) * 7
    given = {name: np.arange(7 * rows, dtype=np.int32) * (i + 2) for i, name in enumerate("abc")}
    pinned = {k: cf.upload(v, memory="pinned", device="cuda").view() for k, v in given.items()}
    for sources in itertools.product([given, pinned], repeat=3):
        columns = {k: cf.Ragged(s[k], offsets) for k, s in zip("abc", sources, strict=True)}
        found = cf.upload(cf.Columns(**columns), Three, device="cuda")
        for name, values in given.items():
            assert np.array_equal(found[name].values.download(), values)
            assert np.array_equal(found[name].offsets.download(), offsets)


mixed_sizes = pytest.mark.parametrize("rows", [877, 879, 2_341, 9_001, 70_001])


@mixed_sizes
def test_pinned_and_pageable_members_on_the_fake_driver(fake, rows):
    check_mixed_sources(rows)


@mixed_sizes
@pytest.mark.gpu
def test_pinned_and_pageable_members_on_a_gpu(rows):
    check_mixed_sources(rows)


def test_a_failure_while_bytes_cross_still_waits_for_them(fake, backend):
    def interrupt():
        fake.calls()
        raise KeyboardInterrupt

    address = allocate(backend, 100).address
    for _ in range(20):  # more than there are lanes
        with pytest.raises(KeyboardInterrupt):
            backend.write(address, HostBytes.of(bytes(100)), "device", interrupt)
        assert len(fake.calls("cuStreamSynchronize")) == 1


def test_a_dtype_is_read_again_once_its_fields_are_renamed(fake):
    dtype = np.dtype([("a", "i4"), ("b", "i4")])
    columns = cf.Columns(a=np.array([1], "i4"), b=np.array([2], "i4"))
    for names in ("a", "b"), ("b", "a"):
        dtype.names = names
        found = cf.upload(columns, dtype)
        assert found["a"]._selection.address - found._selection.address == 4 * names.index("a")


def test_a_class_may_have_an_attribute_called_names(fake):
    @dataclass
    class Named:
        names: ClassVar = np.array(["a", "b"])
        x: np.int32

    assert cf.upload(Named(3), Named).download() == Named(3)
    assert cf.zeros(2, Named).download() == [Named(0)] * 2
