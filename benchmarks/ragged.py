"""The main workload: rows of `{unsigned count; unsigned long* values;}`, 0 to 64 values each."""

from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks.timing import check, median_time, require, uploaded

ROW_BYTES = 16


def on_host(array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    return array.get() if hasattr(array, "get") else array.cpu().numpy()


def sizes_up_to(rows: int) -> list[int]:
    return [10**power for power in range(1, 10) if 10**power < rows] + [rows]


class Workload:
    def __init__(self, rows: int, counts: np.ndarray | None = None, device: str | None = None):
        self.device = device
        self.module = cf.Module.from_file(
            Path(__file__).with_suffix(".cu"),
            lengths={"Row.values": "count"},
            check=False,  # as on a GPU; it concerns the kernels, not the transfers
            device=device,
        )
        self.Row = self.module.types["Row"]
        rng = np.random.default_rng(0)
        self.rows = rows
        self.counts = rng.integers(0, 65, rows) if counts is None else counts
        self.offsets = np.concatenate([[0], np.cumsum(self.counts)])
        self.values = rng.integers(0, 2**40, self.offsets[-1], dtype=np.uint64)
        self.nbytes = self.values.nbytes + ROW_BYTES * rows
        self.batch = max(1, min(50, 50_000 // rows))  # calls in a sample

    @cached_property
    def objects(self) -> list:
        """One dataclass for each row. Each owns its array, as rows built one by one do."""
        return [self.Row(values=self.values[a:b].copy()) for a, b in pairwise(self.offsets)]

    @cached_property
    def sums(self) -> np.ndarray:
        running = np.zeros(len(self.values) + 1, np.uint64)
        np.cumsum(self.values, out=running[1:])
        return np.diff(running[self.offsets])

    def columns(self) -> cf.Columns:
        return cf.Columns(values=cf.Ragged(self.values, self.offsets))

    def time_columns(self) -> float:
        return median_time(
            lambda: uploaded(self.columns(), self.Row, self.device), self.verify, self.batch
        )

    def time_rows(self, rows: list) -> float:
        return median_time(lambda: uploaded(rows, self.Row, self.device), self.verify, self.batch)

    def time_get(self, cupy) -> float:
        """CuPy's download of as many bytes, into its pool of pinned memory."""
        flat = cupy.full(self.nbytes, 7, np.uint8)
        empty_pinned = require("cupyx").empty_pinned
        return median_time(
            lambda: flat.get(out=empty_pinned(self.nbytes, np.uint8)),
            lambda found: check((found == 7).all()),
        )

    def verify(self, rows: cf.Array, at=slice(None)) -> None:
        """A kernel must find the right values behind every pointer."""
        sums = cf.zeros(len(rows), np.uint64, device=self.device)
        self.module.sum_rows.forall(len(rows))(rows, sums, len(rows))
        check(np.array_equal(sums.download(), self.sums[at]))
        check(np.array_equal(rows["count"].download(), self.counts[at]))

    def verify_lists(self, table) -> None:
        lists = table["values"].chunk(0)
        self.verify_flat([lists.offsets.to_numpy(), lists.values.to_numpy()])

    def verify_table(self, table) -> None:
        self.verify_lists(table)
        check(np.array_equal(table["count"].to_numpy(), self.counts))

    def verify_flat(self, arrays: list) -> None:
        """A peer's offsets and values, as NumPy or CuPy arrays or as tensors."""
        offsets, values = map(on_host, arrays)
        check(
            np.array_equal(offsets, self.offsets)
            and np.array_equal(values.view(np.uint64), self.values)
        )
