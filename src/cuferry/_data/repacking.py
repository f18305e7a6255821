"""Copies of what is on a device. They are packed afresh if their room or allocations change."""

from __future__ import annotations

import dataclasses
from typing import Any

from cuferry._data import download
from cuferry._data.borrowing import elements_of
from cuferry._data.following import pointee
from cuferry._data.moving import move
from cuferry._data.placement import Destination, Upload
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import require_same_meaning
from cuferry._schema.layouts import Layout, Pointer


def upload_again(
    array: Selection, layout: Layout | None, to: Destination, capacities: Any, separate: bool
) -> Selection:
    """`upload` of a device array. `layout` is another name for its elements, never a conversion."""
    if capacities is None and not separate:
        copy = move(array, to.backend, to.memory, to.oversubscribe, to.queue)
    else:
        copy = repack(array, to, capacities=capacities, separate=separate)
    if layout is None or layout == copy.layout:
        return copy
    try:
        shape = elements_of(copy, layout)
        require_same_meaning(layout, copy.layout)
    except BadValue as bad:
        raise DataError(bad.reason) from None
    if not copy.is_contiguous:
        return copy
    return Selection.packed(copy.arena, layout, copy.address, shape, is_whole=True)


def repack(selection: Selection, to: Destination, **options: Any) -> Selection:
    """`options` are the packer's. Only what the elements lead to is copied."""
    source = selection.origin or selection
    rows: Any
    if plan_for(source.layout).root.numeric:
        numbers = download.to_numpy(source)
        rows = numbers.reshape(source.count, *numbers.shape[len(source.shape) :])
    else:
        rows = download.elements(source, exact=True)
    copy = pack_rows(source.layout, rows, source.shape, to, **options)
    return copy if source is selection else pointee(copy)


def pack_rows(
    member: Layout, rows: Any, shape: tuple[int, ...], to: Destination, **options: Any
) -> Selection:
    """Uploads values that were downloaded from elements, or a column, of that type."""
    layout = download.standalone(member)
    if isinstance(member, Pointer) and any(row is None for row in rows):
        layout = dataclasses.replace(member, length=None)  # a span cannot be null
    upload = Upload(layout, to, **options)
    upload.packer.add_rows(rows)
    return upload.place(shape)
