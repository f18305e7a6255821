"""Copies chosen elements, whatever their strides, to lie back to back on the same device."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cuferry._data.kernels import NO_FIELD, Integers, Job, Runs, word_for
from cuferry._data.selection import Selection

IN_ORDER = Integers(0, 0, NO_FIELD)


@dataclass
class Choice:
    """Positions along the first `axes` axes of an array, which count as one."""

    shape: tuple[int, ...]  # of the positions
    indices: Integers = IN_ORDER
    axes: int = 0

    def shape_from(self, source: Selection) -> tuple[int, ...]:
        return self.shape + source.shape[self.axes :]


EVERYTHING = Choice(())


def locate(job: Job, source: Selection, choice: Choice, before: int = 0, size: int = 0) -> Runs:
    """The chosen elements, or `size` bytes from `before` the start of each.

    An index out of range is refused in the job's status, and its run is null.
    """
    size, inner = size or source.layout.size, source.shape[choice.axes :]
    within = source.derive(shape=inner, strides=source.strides[choice.axes :]).axes()
    width = within.pop()[0] if within and within[-1][1] == size else 1
    outer = source.derive(shape=source.shape[: choice.axes], strides=source.strides[: choice.axes])
    axes, groups = outer.axes() + within or [(1, 0)], math.prod(extent for extent, _ in within)
    if not width * groups:  # the indices are still checked
        axes, width, groups = [(1, 0)], 0, 1
    items = math.prod(choice.shape) * groups
    runs = Runs(job.reserve(items), 0, 0, items, width, size)
    rows = source.address - before, job.put(axes), len(axes)
    job.launch("locate_rows", items, choice.indices, outer.count, groups, rows, runs, job.status)
    return runs


def gather(job: Job, source: Selection, runs: Runs, target: int, before: int = 0) -> None:
    word = word_for(source.address - before, runs.size, *source.strides)
    job.copy(runs, target, runs.items * runs.width, word)
