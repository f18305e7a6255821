"""A generated kernel reads and changes every leaf of random types, as plain Python does."""

import copy

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from packing.random_types import Checksum, fields_of, kernel_source, records

import cuferry as cf
from cuferry._data import kernels


def typed(value):
    """`value` in a form in which equal also means of the same types."""
    if (fields := fields_of(value)) is not None:
        return type(value), {name: typed(item) for name, item in fields.items()}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, list | tuple):
        return type(value)(map(typed, value))
    return type(value), value


@settings(phases=[Phase.generate])  # every step of shrinking would cost a compile
@given(record=records(), data=st.data())
def test_every_leaf_is_read_and_changed(device, record, data):
    rows = data.draw(st.lists(record.values(), min_size=2, max_size=4))
    memory = data.draw(st.sampled_from(["device", "pinned"]))
    separate = data.draw(st.booleans())
    source = kernel_source(record)
    note(cf.declare(record.annotation) + source)
    checksums = [Checksum() for _ in rows]
    expected = [record.visit(row, checksum) for row, checksum in zip(rows, checksums, strict=True)]

    module = cf.Module(source, types=[record.annotation])
    array, out = cf.upload(rows, memory=memory, separate=separate), cf.zeros(len(rows), np.uint64)
    module.visit[1, len(rows)](array, out)

    assert out.download().tolist() == [checksum.value for checksum in checksums]
    for same in [array, array.to("cpu", "device"), array.compact()]:
        assert typed(same.download()) == typed(expected)
    assert typed(array[1:].download()) == typed(expected[1:])
    assert typed(array["m0"][1].download()) == typed(expected[1].m0)


@settings(phases=[Phase.generate])
@given(record=records(depth=2), data=st.data())
def test_every_copy_holds_the_same_values(device, record, data):
    rows = data.draw(st.lists(record.values(), min_size=2, max_size=4))
    note(cf.declare(record.annotation))
    array = cf.upload(rows)
    expected = array.download()  # in which vector types are arrays
    order = [len(rows) - 1, 0, 0]

    for small_bytes in (kernels.SMALL_BYTES, 0):  # on the host, then by kernels
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "SMALL_BYTES", small_bytes)
            assert typed(array.take(order).download()) == typed([expected[i] for i in order])
            assert typed(array.to(memory="pinned").download()) == typed(expected)
    assert typed(copy.deepcopy(array).download()) == typed(expected)
    assert typed(cf.upload(array.to_arrow(), record.annotation).download()) == typed(expected)
    vector = cf.Vector(record.annotation)
    vector.extend(rows)
    vector.reserve(100)
    assert typed(vector.download()) == typed(expected)
    array.update(expected)
    assert typed(array.download()) == typed(expected)
    blank = cf.zeros(2, record.annotation)
    assert typed(blank.take([1]).download()) == typed(blank.download()[1:])
