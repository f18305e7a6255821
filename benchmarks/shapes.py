"""Other shapes of input, each against the fastest of its peers.

Shapes made of Python numbers use a fifth of the rows: each number is an object of 32 bytes.
"""

from itertools import chain

import numpy as np

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import check, median_time, on_gpu, require, uploaded


def against_fastest(name: str, ours: float, routes: dict, expected: list[np.ndarray]) -> Figure:
    """Each route flattens on the host; on a GPU, CuPy then sends what it made."""
    cupy = require("cupy") if on_gpu() else None

    def verify(arrays):
        for array, wanted in zip(arrays, expected, strict=True):
            check(np.array_equal(array.get() if cupy else array, wanted))

    def time_route(flatten):
        return median_time(lambda: peers.send(cupy, flatten()) if cupy else flatten(), verify)

    theirs, peer = min((time_route(flatten), peer) for peer, flatten in routes.items())
    return Figure(name, ours, f"{peer}, CuPy" if cupy else peer, theirs)


def lists(pyarrow, rows: int) -> Figure:
    work = Workload(rows // 5 + 1)
    objects = [work.Row(values=row.values.tolist()) for row in work.objects]
    routes = {
        "pyarrow.array": lambda: peers.flatten_with_arrow(pyarrow, [r.values for r in objects]),
        "np.fromiter": lambda: peers.flatten_lists([row.values for row in objects]),
    }
    name = f"{work.rows:,} rows of lists"
    return against_fastest(name, work.time_rows(objects), routes, [work.offsets, work.values])


def dicts(pyarrow, rows: int) -> Figure:
    work = Workload(rows)
    objects = [{"values": row.values} for row in work.objects]
    routes = {
        "pyarrow.array": lambda: peers.flatten_with_arrow(pyarrow, [r["values"] for r in objects]),
        "np.concatenate": lambda: peers.flatten_arrays([row["values"] for row in objects]),
    }
    name = f"{rows:,} dicts"
    return against_fastest(name, work.time_rows(objects), routes, [work.offsets, work.values])


def skewed(pyarrow, rows: int) -> Figure:
    counts = np.zeros(rows, np.int64)
    counts[:: rows // 8 + 1] = 4 * rows
    work = Workload(rows, counts)
    objects = work.objects
    routes = {
        "pyarrow.array": lambda: peers.flatten_with_arrow(pyarrow, [r.values for r in objects]),
        "np.concatenate": lambda: peers.flatten_arrays([row.values for row in objects]),
    }
    name = "8 huge rows among empty ones"
    return against_fastest(name, work.time_rows(objects), routes, [work.offsets, work.values])


def strings(pyarrow, rows: int) -> Figure:
    sizes = np.random.default_rng(0).integers(0, 6, rows).tolist()
    texts = [f"{index:x} " * size + "é" * (index % 10 == 0) for index, size in enumerate(sizes)]
    return texts_against_fastest(pyarrow, f"{rows:,} strings", texts)


def labels(pyarrow, rows: int) -> Figure:
    """Rows that share a few objects, whose reference counts all threads need."""
    kinds = [f"kind {index}" for index in range(20)]
    texts = [kinds[index] for index in np.random.default_rng(0).integers(0, len(kinds), rows)]
    return texts_against_fastest(pyarrow, f"{rows:,} strings of 20 kinds", texts)


def texts_against_fastest(pyarrow, name: str, texts: list[str]) -> Figure:
    def with_arrow():
        _, offsets, data = pyarrow.array(texts, pyarrow.large_string()).buffers()
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1)
        return [offsets, np.frombuffer(data, np.uint8, offsets[-1])]

    def with_join():
        encoded = [text.encode() for text in texts]
        return [peers.offsets_of(encoded), np.frombuffer(b"".join(encoded), np.uint8)]

    ours = median_time(lambda: uploaded(texts, str), lambda a: check(a.download() == texts))
    routes = {"pyarrow.array": with_arrow, "bytes.join": with_join}
    return against_fastest(name, ours, routes, with_join())


def three_levels(pyarrow, rows: int) -> Figure:
    rng = np.random.default_rng(0)
    sizes = rng.integers(0, 7, (rows // 5 + 1, 3)).tolist()
    nested = [[[list(range(i, i + c)) for _ in range(b)] for i in range(a)] for a, b, c in sizes]

    def with_numpy():
        middle = list(chain.from_iterable(nested))
        inner = list(chain.from_iterable(middle))
        return [peers.offsets_of(nested), peers.offsets_of(middle), *peers.flatten_lists(inner)]

    ours = median_time(
        lambda: uploaded(nested, list[list[list[np.uint64]]]),
        lambda array: check(array.download() == nested),
    )
    routes = {
        "pyarrow.array": lambda: peers.flatten_with_arrow(pyarrow, nested, depth=3),
        "np.fromiter": with_numpy,
    }
    return against_fastest(f"{len(nested):,} rows of three levels", ours, routes, with_numpy())


def run(rows: int):
    pyarrow = require("pyarrow")
    for shape in [lists, dicts, skewed, strings, labels, three_levels]:
        yield shape(pyarrow, rows)
