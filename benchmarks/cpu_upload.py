"""The ragged workload into the CPU back end, whatever the default device."""

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, require


def run(rows: int):
    pyarrow = require("pyarrow")
    work = Workload(rows, device="cpu")
    objects = work.objects
    ours = work.time_rows(objects)
    theirs = median_time(
        lambda: peers.flatten_with_arrow(pyarrow, [row.values for row in objects]), work.verify_flat
    )
    yield Figure("CPU back end, from dataclasses", ours, "pyarrow.array", theirs)
