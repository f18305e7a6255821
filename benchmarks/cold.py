"""Calls that find no memory to reuse, as when every result is kept."""

import cuferry as cf
from benchmarks import tree
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, require, uploaded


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
    cold = {}
    for name, route in routes.items():
        cold[name] = median_time(*route, prepare=cf.trim)
        warm = median_time(*route)
        yield Figure(f"{name}, after trim()", cold[name], "with memory to reuse", warm)
    theirs = work.time_get(require("cupy"))
    yield Figure("download to Arrow, after trim()", cold["download to Arrow"], "CuPy's get", theirs)
