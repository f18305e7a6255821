"""The fastest ways to do the same without cuferry."""

from itertools import chain

import numpy as np

from benchmarks.timing import wait


def send(cupy, arrays: list[np.ndarray]) -> list:
    sent = [cupy.asarray(array) for array in arrays]
    wait()
    return sent


def arrived(route):
    result = route()
    wait()
    return result


def flatten_with_arrow(pyarrow, rows: list, depth: int = 1) -> list[np.ndarray]:
    """The offsets of each level, then the values. Giving the type saves Arrow a pass."""
    arrow_type = pyarrow.uint64()
    for _ in range(depth):
        arrow_type = pyarrow.large_list(arrow_type)
    array, flat = pyarrow.array(rows, arrow_type), []
    for _ in range(depth):
        flat.append(array.offsets.to_numpy())
        array = array.values
    return [*flat, array.to_numpy()]


def offsets_of(rows: list) -> np.ndarray:
    offsets = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows)), out=offsets[1:])
    return offsets


def flatten_arrays(rows: list[np.ndarray]) -> list[np.ndarray]:
    return [offsets_of(rows), np.concatenate(rows)]


def flatten_lists(rows: list[list[int]]) -> list[np.ndarray]:
    offsets = offsets_of(rows)
    return [offsets, np.fromiter(chain.from_iterable(rows), np.uint64, offsets[-1])]
