"""Ten times the data, against our own time. The default size needs about 12 GB of host memory."""

from benchmarks import tree
from benchmarks.figures import Figure
from benchmarks.ragged import Workload


def time_columns(rows: int) -> float:
    return Workload(rows).time_columns()


def time_dataclasses(rows: int) -> float:
    work = Workload(rows)
    return work.time_rows(work.objects)


def time_tree(nodes: int) -> float:
    return tree.time_upload(tree.build(nodes), nodes)


def run(rows: int):
    for name, time in [
        ("rows from columns", time_columns),
        ("dataclasses", time_dataclasses),
        ("tree nodes", time_tree),
    ]:
        small, large = time(rows), time(10 * rows)
        yield Figure(f"{10 * rows:,} {name}", large, f"{rows:,} of them", small)
