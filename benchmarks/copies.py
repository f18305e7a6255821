"""Deep copies of ragged rows within one device, beside a flat copy of as many bytes there."""

from functools import partial

import numpy as np

import cuferry as cf
from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload, sizes_up_to
from benchmarks.timing import check, median_time, on_gpu, require, uploaded


def time_flat_copy(work: Workload) -> float:
    """By the driver on a GPU, into memory that is already there."""
    library = require("cupy") if on_gpu() else np
    source, target = (library.full(work.nbytes, value, np.uint8) for value in (7, 0))
    if on_gpu():
        copy = partial(target.data.copy_from_device_async, source.data, work.nbytes)
    else:
        copy = partial(np.copyto, target, source)
    return median_time(
        partial(peers.arrived, copy), lambda _: check(bool((target == 7).all())), work.batch
    )


def compare(work: Workload):
    rows, random = uploaded(work.columns(), work.Row), np.random.default_rng(1)
    order, mask = random.permutation(work.rows), random.random(work.rows) < 0.5
    indices, flags, counts = cf.upload(order), cf.upload(mask), cf.upload(work.counts)

    def verify_blank(blank):
        check(np.array_equal(blank["values"].offsets.download(), work.offsets))
        check(not blank["values"].values.download().any())

    routes = {
        "to()": (rows.to, work.verify),
        "compact()": (rows.compact, work.verify),
        "take of all rows, shuffled": (lambda: rows.take(indices), partial(work.verify, at=order)),
        "a mask that keeps half": (lambda: rows[flags], partial(work.verify, at=mask)),
        "zeros with lengths on the device": (
            lambda: cf.zeros(work.rows, work.Row, lengths={"values": counts}),
            verify_blank,
        ),
    }
    flat = time_flat_copy(work)
    for name, (route, verify) in routes.items():
        ours = median_time(partial(peers.arrived, route), verify, work.batch)
        yield Figure(name, ours, "A flat copy", flat, rows=work.rows)


def run(rows: int):
    for count in sizes_up_to(rows):
        yield from compare(Workload(count))
