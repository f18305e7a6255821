"""Variants, maps and N-D spans that are damaged or refused: no wrong value, and no leak."""

import ctypes
import gc
import sys
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray
from robustness.fuzzing import fuzz
from robustness.test_scribbled_arenas import EXTREMES

import cuferry as cf
from cuferry._data import kernels

Matrix = Annotated[NDArray[np.int32], cf.Shape(None, None)]


@dataclass
class Row:
    value: int | bytes | list[int] | tuple[int, Matrix]
    table: dict[int, int | Matrix]
    words: Annotated[list[bytes], cf.Shape(None, 2)]


GRID = np.arange(6, dtype=np.int32).reshape(2, 3)
ROWS = [
    Row(7, {1: GRID, 5: 2}, [[b"a", b"bc"]]),
    Row([1, 2, 3], {}, []),
    Row((4, GRID.T), {3: GRID[:1]}, [[b"", b"d"]] * 2),
    Row(b"text", {0: 0}, []),
]


def plain(value):
    """A kernel may have made an array repeat its elements."""
    if isinstance(value, np.ndarray):
        return value.shape, value[:9, :9].tolist()
    if isinstance(value, Row | dict):
        return {key: plain(item) for key, item in getattr(value, "__dict__", value).items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def look(array):
    for row in array.view():
        repr((row.value, row.table.items(), row.words))


COPIES = [lambda a: a.to(), lambda a: a.compact(), lambda a: a.take([0, 1, 2, 3])]
READS = [str, look, lambda a: a.to_arrow().validate(full=True), lambda a: a.update(ROWS)]


@pytest.mark.parametrize("small_bytes", [kernels.SMALL_BYTES, 0], ids=["host", "kernels"])
def test_damage_is_refused_or_copied_faithfully(device, seeds, small_bytes, monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_BYTES", small_bytes)

    def case(random):
        array = cf.upload(ROWS, memory="pinned")
        regions = [r for r in array._selection.arena.contents.regions if r.element.size > 8]
        for _ in range(random.choice([1, 1, 2])):
            start, nbytes, *_ = random.choice(regions)
            word = ctypes.c_uint64.from_address(start + random.randrange(0, nbytes, 8))
            word.value = random.choice([*EXTREMES, *[0, 1, 2, word.value + 1] * 3]) % 2**64
        try:
            random.choice(READS)(array)
            expected = plain(array.download())
            copy = random.choice(COPIES)(array)
        except (cf.DataError, cf.CapacityError):
            return "refused"
        assert plain(copy.download()) == expected
        return "right"

    assert len(fuzz(seeds(300), case)) == 2


def test_round_trips_and_refusals_leak_no_references(device):
    text, items = "a" * int("40"), [1, 2]
    dtype = dict[str, tuple[str, ...] | list[int] | tuple[str, int]]
    value = {text: (text, 1), "b": items, "c": (text,) * 3}
    watched = text, items, value, *value.values()
    before = list(map(sys.getrefcount, watched))
    for _ in range(5):
        back = cf.upload([value] * 300, dtype).download()
        with pytest.raises(cf.DataError):
            cf.upload([value, {"a": (text, 1.5)}], dtype)
    gc.collect()
    assert list(map(sys.getrefcount, watched)) == before
    row = back.pop()
    assert row == value
    # Each is held by its container, and by the call.
    counts = sys.getrefcount(row[text]), sys.getrefcount(row["c"][0])
    assert counts == (2, 2)
