"""`zeros`: blank elements and sequences, for a kernel to fill."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterable
from typing import Any

from cuferry._backends.protocol import Memory
from cuferry._data import plain, sizing
from cuferry._data.array import Array
from cuferry._data.creation import destination
from cuferry._data.device import DeviceLike, StreamLike
from cuferry._data.kernels import NeedsHost
from cuferry._data.placement import Upload
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.blanks import blank_rows
from cuferry._packing.packer import as_paths
from cuferry._schema.annotations import layout_of
from cuferry._schema.limits import MOST_AXES, MOST_ELEMENTS
from cuferry._schema.traversal import refusal


def zeros(
    shape: int | tuple[int, ...],
    dtype: Any,
    *,
    lengths: Any = None,
    capacities: Any = None,
    memory: Memory = "device",
    device: DeviceLike | None = None,
    stream: StreamLike | None = None,
    oversubscribe: bool = False,
) -> Array:
    """Zeroed elements, for a kernel to fill.

    `lengths={"field": counts}` makes each row's sequence that long, and sets its length field.
    `capacities` has the same form, and gives the total room. `counts` is a number or an array.
    """
    is_usual = lengths is None and capacities is None and device is None and stream is None
    if is_usual and memory == "device" and (rows := plain.usual_zeros(shape, dtype)) is not None:
        return Array(rows)
    to, layout = destination(memory, device, stream, oversubscribe), layout_of(dtype)
    extents = _extents(shape)
    if not layout.size:
        raise DataError(refusal(layout) or f"`{layout.name}` has no size.")
    if len(extents) > MOST_AXES:
        raise ArgumentError(
            f"an Array may have {MOST_AXES} axes, but this one would have {len(extents)}."
        )
    if lengths is None and capacities is None:
        rows = plain.zeros(to.backend, to.memory, layout, extents, to.queue, oversubscribe)
        if rows is not None:
            return Array(rows)
    else:
        with contextlib.suppress(NeedsHost):
            counts, rooms = (
                sizing.counts_on_device({} if given is None else as_paths(given), to)
                for given in (lengths, capacities)
            )
            return Array(sizing.zeros(layout, extents, counts, rooms, to))
    job = Upload(layout, to, capacities=capacities)
    job.packer.add_rows(blank_rows(job.packer, math.prod(extents), lengths))
    return Array(job.place(extents))


def _extents(shape: Any) -> tuple[int, ...]:
    has_axes = isinstance(shape, Iterable) and getattr(shape, "shape", None) != ()
    try:
        extents = tuple(map(operator.index, shape if has_axes else [shape]))
    except TypeError:
        extents = (-1,)
    if any(extent < 0 for extent in extents) or math.prod(extents) >= MOST_ELEMENTS:
        raise ArgumentError(f"a shape is a count, or a tuple of counts, but got {shape!r}.")
    return extents
