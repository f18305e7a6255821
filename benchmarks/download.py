"""Ragged rows back to the host, as one flat array and as dataclasses."""

from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload, sizes_up_to
from benchmarks.timing import check, median_time, on_gpu, require, uploaded


def peer_times(work: Workload, time) -> tuple[dict[str, float], dict[str, float]]:
    """Into a new array from the library's pinned pool or a pageable one; into a kept pinned one."""
    cupy, cupyx, torch = require("cupy"), require("cupyx"), require("torch")
    array, tensor = cupy.asarray(work.values), torch.from_numpy(work.values.view(np.int64)).cuda()
    kept = cupyx.empty_like_pinned(work.values)
    kept_tensor = torch.empty(len(tensor), dtype=torch.int64, pin_memory=True)

    def from_torch_pool():
        return torch.empty(len(tensor), dtype=torch.int64, pin_memory=True).copy_(tensor)

    def from_cupy_pool():
        return array.get(out=cupyx.empty_pinned(array.shape, array.dtype))

    return (
        {
            "PyTorch": min(time(tensor.cpu), time(from_torch_pool)),
            "CuPy": min(time(array.get), time(from_cupy_pool)),
        },
        {
            "PyTorch": time(lambda: kept_tensor.copy_(tensor)),
            "CuPy": time(lambda: array.get(out=kept)),
        },
    )


def flat(work: Workload):
    rows = uploaded(work.columns(), work.Row)
    values = rows["values"].values

    def verify(found):
        check(np.array_equal(np.asarray(found).view(np.uint64), work.values))

    def after_a_kernel():
        """It may have changed the rows, so their pointers are checked again."""
        work.module.touch[1, 1](rows)
        return rows["values"].values.download()

    time = partial(median_time, verify=verify, batch=work.batch)
    new, kept = peer_times(work, time) if on_gpu() else ({"": None}, {"": None})
    out = (require("cupyx").empty_like_pinned if on_gpu() else np.empty_like)(work.values)
    for name, ours, theirs in [
        ("download of values", values.download, new),
        ("download of values into a kept pinned array", lambda: values.download(out=out), kept),
        ("a launch, then finding the values from the rows and their download", after_a_kernel, new),
    ]:
        seconds = time(ours)
        yield from (Figure(name, seconds, *peer, rows=work.rows) for peer in theirs.items())


def nested(work: Workload):
    rows = uploaded(work.columns(), work.Row)

    def verify(objects):
        check([row.count for row in objects] == work.counts.tolist())
        work.verify_flat(peers.flatten_arrays([row.values for row in objects]))

    ours = median_time(rows.download, verify, work.batch)
    figure = partial(Figure, "download to dataclasses", ours, rows=work.rows)
    if not on_gpu():
        yield figure()
        return
    offsets, values = peers.send(require("cupy"), [work.offsets, work.values])
    empty_like_pinned = require("cupyx").empty_like_pinned

    def get_and_slice():
        host, row = values.get(out=empty_like_pinned(work.values)), work.Row
        return [row(count=b - a, values=host[a:b]) for a, b in pairwise(offsets.get().tolist())]

    yield figure(
        "CuPy, slicing with the collector off",
        median_time(get_and_slice, verify, work.batch, collector=False),
    )


def run(rows: int):
    for count in sizes_up_to(rows):
        work = Workload(count)
        yield from flat(work)
        yield from nested(work)
