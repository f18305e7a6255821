"""Calls that find no memory to reuse, as when every result is kept."""

import cuferry as cf
from benchmarks import tree
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, on_gpu, require, uploaded


def run(rows: int):
    require("pyarrow")
    work, root = Workload(rows), tree.build(rows)
    columns, objects = work.columns(), work.objects
    array = uploaded(columns, work.Row)
    routes = {
        "upload from columns": (lambda: uploaded(columns, work.Row), work.verify),
        "upload from dataclasses": (lambda: uploaded(objects, work.Row), work.verify),
        "tree": (lambda: uploaded(root), tree.verifier(rows)),
        "download to Arrow": (array.to_arrow, work.verify_table),
    }
    for name, route in routes.items():
        cold = median_time(*route, prepare=cf.trim)
        yield Figure(f"{name}, after trim()", cold, "with memory to reuse", median_time(*route))
    if on_gpu():
        yield Figure(
            "download to Arrow, after trim()", cold, "CuPy's get", work.time_get(require("cupy"))
        )
