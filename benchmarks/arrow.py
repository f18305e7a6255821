"""The ragged workload from an Arrow table, and back to one."""

import cuferry as cf
from benchmarks.figures import Figure
from benchmarks.ragged import Workload
from benchmarks.timing import median_time, on_gpu, require, uploaded
from benchmarks.upload import time_pinned_copy


def run(rows: int):
    pa, work = require("pyarrow"), Workload(rows)
    table = pa.table({"values": pa.ListArray.from_arrays(work.offsets, work.values)})

    columns = work.time_columns()
    given = median_time(lambda: uploaded(table, work.Row), work.verify)
    yield Figure("upload from Arrow", given, "upload from columns", columns)
    inferred = median_time(
        lambda: uploaded(table), lambda array: work.verify_lists(array.to_arrow())
    )
    yield Figure("the same, type inferred", inferred, "upload from columns", columns)
    batches = pa.Table.from_batches(table.to_batches(1 << 16))
    chunked = median_time(lambda: uploaded(batches, work.Row), work.verify)
    yield Figure("the same, in chunks of 65,536", chunked, "upload from columns", columns)

    parts = cf.Columns(values=cf.Ragged(cf.upload(work.values), cf.upload(work.offsets)))
    yield Figure(
        "rows from device parts", median_time(lambda: uploaded(parts, work.Row), work.verify)
    )

    ours = median_time(uploaded(table, work.Row).to_arrow, work.verify_table)
    if not on_gpu():
        yield Figure("download to Arrow", ours)
    cupy = require("cupy")
    yield Figure("download to Arrow", ours, "CuPy's get", work.time_get(cupy))
    limit = time_pinned_copy(cupy, work.nbytes)
    yield Figure("upload from Arrow", given, "One pinned copy", limit)
