"""Threads share the checks of a long ragged column, and miss no row that a kernel changed."""

import numpy as np
import pytest

import cuferry as cf

ROWS = 140_000
EDGES = [1, 1025, 1026, 4096, 65_536, 65_537, 65_538, ROWS - 2]
SOURCE = """
struct Row { int n; int* p; };
__global__ void change(Row* rows, int row, int n, int shift) {
    rows[row].n = n;
    rows[row].p += shift;
}
"""
LENGTHS = (np.arange(ROWS) + 1) % 4
OFFSETS = np.append(0, np.cumsum(LENGTHS))
VALUES = np.arange(OFFSETS[-1], dtype=np.int32)


@pytest.fixture
def module(device):
    return cf.Module(SOURCE, lengths={"Row.p": "n"})


@pytest.fixture
def rows(module):
    return cf.upload(cf.Columns(p=cf.Ragged(VALUES, OFFSETS)), module.types["Row"])


def test_unchanged_rows_come_back(rows):
    table = rows.to_arrow()
    assert np.array_equal(table["n"], LENGTHS)
    assert np.array_equal(table["p"].chunk(0).offsets, OFFSETS)
    assert np.array_equal(table["p"].chunk(0).values, VALUES)
    assert np.array_equal(rows["p"].offsets.download(), OFFSETS)
    assert np.array_equal(rows["p"].values.download(), VALUES)


@pytest.mark.parametrize("row", EDGES)
def test_a_moved_row_is_read_where_it_now_lies(module, rows, row):
    module.change[1, 1](rows, row, 2, -1)
    expected = np.concatenate(
        [VALUES[: OFFSETS[row]], VALUES[OFFSETS[row] - 1 :][:2], VALUES[OFFSETS[row + 1] :]]
    )
    lists = rows["p"].to_arrow()
    assert np.array_equal(lists.values, expected)
    assert np.array_equal(np.diff(lists.offsets), np.where(np.arange(ROWS) == row, 2, LENGTHS))
    with pytest.raises(cf.DataError, match="back to back"):
        _ = rows["p"].values


@pytest.mark.parametrize("row", EDGES)
@pytest.mark.parametrize("length", [-1, 10**6])
def test_a_wrong_length_is_named(module, rows, row, length):
    module.change[1, 1](rows, row, length, 0)
    for read in [rows.to_arrow, lambda: rows["p"].values]:
        with pytest.raises(cf.DataError, match=rf"^\[{row}\]\.p: "):
            read()
