"""The ragged workload back to the host, as one flat array and as dataclasses."""

from itertools import pairwise, repeat

import numpy as np

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import check, median_time, on_gpu, require, uploaded


def time_blank_objects(work: Workload) -> float:
    """What Python and NumPy take to make as many objects, in loops that are all C."""
    table = np.empty((work.rows, 1), np.uint64)
    return median_time(
        lambda: (list(map(object.__new__, repeat(work.Row, work.rows))), list(table)),
        lambda made: check(len(made[0]) == len(made[1]) == work.rows),
        collector=False,
    )


def run(rows: int):
    work = Workload(rows)
    array = uploaded(work.columns(), work.Row)

    def verify_values(values):
        check(np.array_equal(values, work.values))

    def verify_objects(objects):
        check([row.count for row in objects] == work.counts.tolist())
        work.verify_flat(peers.flatten_arrays([row.values for row in objects]))

    flat = median_time(lambda: array["values"].values.download(), verify_values)
    nested = median_time(array.download, verify_objects)
    if not on_gpu():
        yield Figure("download of values", flat)
        yield Figure("download to dataclasses", nested)
    offsets, values = peers.send(require("cupy"), [work.offsets, work.values])

    def get_and_slice():
        host, row = values.get(), work.Row
        return [row(count=b - a, values=host[a:b]) for a, b in pairwise(offsets.get().tolist())]

    theirs = median_time(values.get, verify_values)
    yield Figure("download of values", flat, "CuPy's get", theirs, at_least=3)
    theirs = median_time(get_and_slice, verify_objects)
    yield Figure("download to dataclasses", nested, "get, slicing", theirs, at_least=3)
    name = "the same, collector off"
    ours = median_time(array.download, verify_objects, collector=False)
    theirs = median_time(get_and_slice, verify_objects, collector=False)
    yield Figure(name, ours, "get, slicing", theirs)
    yield Figure(name, ours, "making blank rows and arrays", time_blank_objects(work))
