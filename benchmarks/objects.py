"""Ragged rows to the device from dataclasses, each with a NumPy array of its own."""

from functools import partial

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload, sizes_up_to
from benchmarks.timing import median_time, on_gpu, require


def compare(work: Workload):
    objects = work.objects
    figure = partial(Figure, "upload from dataclasses", work.time_rows(objects), rows=work.rows)
    if not on_gpu():
        yield figure()
        return
    cupy, pyarrow = require("cupy"), require("pyarrow")

    def send(flatten):
        return peers.send(cupy, flatten([row.values for row in objects]))

    for peer, flatten in [
        ("pyarrow.array, CuPy", partial(peers.flatten_with_arrow, pyarrow)),
        ("np.concatenate, CuPy", peers.flatten_arrays),
    ]:
        yield figure(peer, median_time(partial(send, flatten), work.verify_flat, work.batch))


def run(rows: int):
    for count in sizes_up_to(rows):
        yield from compare(Workload(count))
