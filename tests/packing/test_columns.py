"""Rows given column by column, ragged output, and ragged columns as two flat arrays."""

from dataclasses import dataclass

import numpy as np
import pytest
from module.support import fetch, live_allocations, raises
from numpy.typing import NDArray
from packing import rows as shared

import cuferry as cf

module = shared.module


@dataclass
class Hit:
    energy: np.float32
    channels: NDArray[np.int16]


@dataclass
class Event:
    number: int
    hits: list[Hit]


def cells_of(module, lists):
    return cf.upload([{"neighbours": x} for x in lists], module.types["Cell"])


@pytest.mark.parametrize(
    ("offsets", "lists"),
    [([0, 0, 2, 2, 5, 5], [[], [1, 2], [], [3, 4, 5], []]), ([1, 3, 4], [[2, 3], [4]]), ([0], [])],
    ids=["empty rows", "a window of the values", "no rows"],
)
@pytest.mark.parametrize("offset_type", [np.int64, np.uint32])
def test_columns_give_the_same_rows_as_objects(module, memory, offsets, lists, offset_type):
    column = cf.Ragged(np.arange(1, 6), np.array(offsets, offset_type))
    cells = cf.upload(cf.Columns(neighbours=column), module.types["Cell"], memory=memory)
    module.add_up.forall(len(cells))(cells, len(cells))
    assert fetch(cells) == [{"count": len(x), "neighbours": x, "total": sum(x)} for x in lists]


def test_columns_and_ragged_nest(device):
    hits = cf.Columns(energy=np.array([1.0, 2, 3]), channels=cf.Ragged([7, 8, 9], [0, 2, 2, 3]))
    events = cf.upload(
        cf.Columns(number=np.array([10, 20]), hits=cf.Ragged(hits, [0, 1, 3])), Event
    )
    assert fetch(events) == [
        {"number": 10, "hits": [{"energy": 1, "channels": [7, 8]}]},
        {"number": 20, "hits": [{"energy": 2, "channels": []}, {"energy": 3, "channels": [9]}]},
    ]
    twice = cf.Ragged(cf.Ragged(np.arange(3), [0, 1, 3]), [0, 0, 2])
    assert cf.upload(twice, list[list[int]]).download() == [[], [[0], [1, 2]]]


def test_many_rows_from_columns_come_back_flat(module):
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 9, 400_000))])
    values = rng.integers(0, 2**64, offsets[-1], np.uint64)
    cells = cf.upload(cf.Columns(neighbours=cf.Ragged(values, offsets)), module.types["Cell"])
    np.testing.assert_array_equal(cells["count"].download(), np.diff(offsets))
    np.testing.assert_array_equal(cells["neighbours"].offsets.download(), offsets)
    np.testing.assert_array_equal(cells["neighbours"].values.download(), values)


@pytest.mark.parametrize("offsets", [[0, 3, 2], [0, 4], [-1, 2], [], [0.0, 2.5]], ids=str)
def test_bad_offsets_are_refused(module, offsets):
    with raises(cf.DataError, "offsets"):
        cf.upload(cf.Columns(neighbours=cf.Ragged([1, 2, 3], offsets)), module.types["Cell"])


def test_columns_must_be_fields_of_one_length(module):
    cell, column = module.types["Cell"], cf.Ragged([1, 2, 3], [0, 1, 3])
    with raises(cf.DataError, "totl"):
        cf.upload(cf.Columns(totl=np.zeros(2)), cell)
    with raises(cf.DataError, "total"):
        cf.upload(cf.Columns(neighbours=column, total=np.zeros(3)), cell)
    with raises(cf.DataError, "[1]", "count"):
        cf.upload(cf.Columns(neighbours=column, count=np.array([1, 1])), cell)
    with raises(cf.DataError, "count", "300"):
        cf.upload(cf.Columns(values=cf.Ragged(np.arange(300), [0, 300])), module.types["Narrow"])


def test_values_are_the_rows_own_memory(module):
    cells = cells_of(module, [[1, 2], [], [3]])
    values, offsets = cells["neighbours"].values, cells["neighbours"].offsets
    assert (fetch(values), fetch(offsets)) == ([1, 2, 3], [0, 2, 2, 3])
    assert offsets.download().dtype == np.int64
    distance = cf.upload([-1], np.int64)
    module.first_addresses[1, 1](cells, values, distance)
    assert fetch(distance) == [0]
    values.update([4, 5, 6])
    assert fetch(cells["neighbours"]) == [[4, 5], [], [6]]


def test_the_offsets_of_a_slice_start_at_zero(module):
    column = cells_of(module, [[1], [2, 3], [4], [5]])[1:3]["neighbours"]
    assert (fetch(column.values), fetch(column.offsets)) == ([2, 3, 4], [0, 2, 3])


@pytest.mark.parametrize("lists", [[], [[], []]])
def test_a_column_with_no_values_is_flat_too(module, lists):
    column = cells_of(module, lists)["neighbours"]
    assert (fetch(column.values), fetch(column.offsets)) == ([], [0] * (len(lists) + 1))


@pytest.mark.parametrize("change", ["swap", "shrink"])
def test_rows_no_longer_back_to_back_need_compact(module, change):
    cells = cells_of(module, [[1, 2], [3], [4, 5]])
    assert fetch(cells["neighbours"].values) == [1, 2, 3, 4, 5]
    if change == "swap":
        module.swap_cells[1, 1](cells, 0, 1)
        values, offsets = [3, 1, 2, 4, 5], [0, 1, 3, 5]
    else:
        module.set_count[1, 1](cells[0], 1)
        values, offsets = [1, 3, 4, 5], [0, 1, 2, 4]
    with raises(cf.DataError, "compact"):
        _ = cells["neighbours"].values
    for column in [cells["neighbours"].compact(), cells.compact()["neighbours"]]:
        assert (fetch(column.values), fetch(column.offsets)) == (values, offsets)


def test_a_column_of_numbers_has_no_values(module):
    with raises(cf.Error):
        _ = cells_of(module, [[1]])["total"].values


@pytest.mark.parametrize("counts_on", ["device", "host"])
def test_one_kernel_counts_and_another_fills(module, memory, counts_on):
    n = 50
    counts = cf.zeros(n, np.uint32)
    module.count_divisors.forall(n)(counts, n)
    lengths = {"neighbours": counts if counts_on == "device" else counts.download()}
    cells = cf.zeros(n, module.types["Cell"], lengths=lengths, memory=memory)
    module.list_divisors.forall(n)(cells, n)
    divisors = [[d for d in range(1, i + 1) if i % d == 0] for i in range(n)]
    assert fetch(cells) == [{"count": len(x), "neighbours": x, "total": 0} for x in divisors]


def test_one_length_serves_every_row(module):
    cells = cf.zeros(2, module.types["Cell"], lengths={"neighbours": 3})
    assert fetch(cells) == [{"count": 3, "neighbours": [0, 0, 0], "total": 0}] * 2


def test_capacities_leave_room_behind_a_counted_pointer(module):
    cell = module.types["Cell"]
    zeroed = cf.zeros(2, cell, lengths={"neighbours": [1, 0]}, capacities={"neighbours": [3, 2]})
    given = cf.upload([{"neighbours": [0]}, {"neighbours": []}], cell, capacities={"neighbours": 3})
    for cells in [zeroed, given]:
        module.append[1, 2](cells, 7)
        module.append[1, 2](cells, 8)
        assert fetch(cells["neighbours"]) == [[0, 7, 8], [7, 8]]


@pytest.mark.parametrize("keyword", ["lengths", "capacities"])
@pytest.mark.parametrize(
    ("field", "counts"),
    [("neighbors", 1), ("total", 1), ("neighbours", [1, 2, 3]), ("neighbours", [1, -1])],
)
def test_bad_counts_are_refused_and_leak_nothing(module, keyword, field, counts):
    before = live_allocations()
    with raises((cf.ArgumentError, cf.DataError), field):
        cf.zeros(2, module.types["Cell"], **{keyword: {field: counts}})
    assert live_allocations() == before


@pytest.mark.parametrize("offsets", [[0, 2, 2, 5], [1, 1, 3, 4], [2, 2, 2, 2]])
@pytest.mark.parametrize("width", [np.int32, np.int64])
def test_plain_arrays_give_what_lists_give(device, offsets, width):
    module = cf.Module(
        """struct Row {
            char tag; unsigned level : 3; short count; float* values;
            cf::span<int> ids; float2 at[2]; double unset;
        };""",
        lengths={"Row.values": "count"},
    )
    numbers, at = np.arange(10)[::2], np.arange(12.0).reshape(3, 2, 2)

    def rows(form):
        ragged = cf.Ragged(form(numbers), form(np.array(offsets, width)))
        flat = form(np.array([1, 2, 3], np.uint8))
        columns = cf.Columns(ids=ragged, tag=flat, values=ragged, level=flat, at=form(at))
        return cf.upload(columns, module.types["Row"])

    found = rows(np.asarray).download()
    assert found == rows(np.ndarray.tolist).download()
    assert [row.count for row in found] == np.diff(offsets).tolist()
    assert found[2].ids.tolist() == numbers[offsets[2] : offsets[3]].tolist()
