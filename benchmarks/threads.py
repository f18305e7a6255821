"""Our transfers on 2 threads, on 4 and on all. The peers use one, and are timed once."""

import os
from functools import partial

from benchmarks import peers, tree
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, require, uploaded


def on_each_count(name: str, time_ours, peer: str, theirs: float):
    cores = len(os.sched_getaffinity(0))
    for threads in sorted({min(count, cores) for count in (2, 4, cores)}):
        os.environ["CUFERRY_THREADS"] = str(threads)
        yield Figure(f"{name}, up to {threads} threads", time_ours(), peer, theirs)


def run(rows: int):
    cupy, pyarrow, work = require("cupy"), require("pyarrow"), Workload(rows)

    def time_sent(flatten, verify=work.verify_flat):
        return median_time(lambda: peers.send(cupy, flatten()), verify)

    theirs = time_sent(lambda: [work.offsets, work.values])
    yield from on_each_count("from columns", work.time_columns, "cupy.asarray", theirs)

    objects = work.objects
    theirs = time_sent(lambda: peers.flatten_with_arrow(pyarrow, [row.values for row in objects]))
    ours = partial(work.time_rows, objects)
    yield from on_each_count("from dataclasses", ours, "pyarrow.array, CuPy", theirs)

    array = uploaded(work.columns(), work.Row)
    theirs = work.time_get(cupy)
    ours = partial(median_time, array.to_arrow, work.verify_table)
    yield from on_each_count("to Arrow", ours, "CuPy's get", theirs)

    root = tree.build(rows)
    theirs = time_sent(partial(tree.number_tree, root), partial(tree.verify_numbering, rows))
    ours = partial(tree.time_upload, root, rows)
    yield from on_each_count("tree", ours, "numbering in Python, CuPy", theirs)
