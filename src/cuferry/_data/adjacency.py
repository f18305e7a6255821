"""Checks on a GPU that the rows of a long ragged column lie back to back, and sums them up."""

from __future__ import annotations

import numpy as np

from cuferry._data import plain
from cuferry._data.kernels import Job, NeedsHost, Seen
from cuferry._data.rules import Rules
from cuferry._data.selection import Selection
from cuferry._schema.scalars import scalar_of
from cuferry._schema.slots import slots_of

FEWEST_ROWS = 1 << 16  # fewer are fetched and checked sooner


def is_worthwhile(column: Selection) -> bool:
    return column.count >= FEWEST_ROWS and not column.arena.backend.is_host


def check(column: Selection) -> tuple[int, int, Selection]:
    """Where the values start, their number, and the offsets in device memory. Or NeedsHost."""
    arena, (slot,), count = column.arena, slots_of(column.layout), column.count
    arena.wait()
    contents = arena.reachable_contents()
    if slot.element is None or slot.extent != "counted":
        raise NeedsHost
    offsets = plain.allocate(arena.backend, "device", scalar_of(np.int64), (count + 1,))
    with Job(arena.backend) as job:
        job.keep(offsets)
        pointers = job.pointers(column.address, column.strides[0], count, slot.places)
        runs = job.runs(count, slot.element.size)._replace(offsets=offsets.address)
        rule = Rules(job, contents, contents.hints).rule_for(slot)
        job.launch("measure", count, pointers, rule, runs, job.status)
        job.scan(runs.offsets, count)
        for checks in (False, True):
            job.launch("check_adjacent", count, runs, checks, job.status)
        _, seen, total, start = job.accepted()
    stop = start + total * slot.element.size
    is_within = any(r.address <= start and stop <= r.address + r.nbytes for r in contents.regions)
    if seen & Seen.TEXT or not (total and is_within):
        raise NeedsHost
    return start, total, offsets
