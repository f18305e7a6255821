"""Overwrites an array in place. Nothing is written until the whole value is known to fit."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Collection, Mapping, Set
from datetime import date, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._data import copies, plain
from cuferry._data.arena import Arena
from cuferry._data.download import download, movable_node, reader_for, reading, rows_of, standalone
from cuferry._data.foreign import selection_of
from cuferry._data.placement import Destination, Upload, value_bytes
from cuferry._data.repointing import note_written
from cuferry._data.selection import Selection
from cuferry._errors import DataError
from cuferry._host.source import HostBytes
from cuferry._packing.inputs import containers, libraries
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Form, Kind, Node
from cuferry._packing.reading.overwrite import apply_patches, plan_overwrite
from cuferry._packing.reading.reader import Reader
from cuferry._packing.storage.regions import merge
from cuferry._schema.fitting import fit
from cuferry._schema.layouts import FixedArray, Layout, Struct
from cuferry._schema.logical import other_meaning
from cuferry._schema.scalars import scalar_of
from cuferry._schema.templates import components
from cuferry._schema.traversal import difference

PACKED_ON_HOST = 1 << 16  # bytes; more are packed on the device, with no second copy here
NEARBY = 1 << 16  # bytes between writes that are cheaper to read and write back than to skip


def update(target: Selection, value: Any) -> None:
    if target.origin is not None:
        target = target.origin
    node, arena = movable_node(target.layout), target.arena
    if arena.read_only:
        raise DataError(f"{target.describe()} is read-only.")
    if target.holds_keys:
        raise DataError(
            "the keys of a map cannot be assigned, since they must stay in order. Update its "
            "values, or give the whole map a new mapping of the same size."
        )
    if plain.try_update(target, value):
        return
    to = Destination(arena.backend, "device", arena.backend.default_queue)
    source = selection_of(value, to.backend, to.queue)
    if source is not None and not source.shape and not _needs_arrow(target.layout, source.layout):
        value, source = download(source, exact=True), None
    if source is None and node.dense and node.shape and _is_one_number(value):
        target = target.flattened_to_leaves()
        node = plan_for(target.layout).root
    if source is None and target.shape and _is_one_element(node, value):
        _fill(target, value, to)
        return
    upload = Upload(standalone(target.layout), to, default_capacities=False, name=target.label)
    if source is not None and _needs_arrow(target.layout, source.layout):
        count = upload.packer.add_rows(_as_arrow(source, target.shape))
    else:
        if source is not None and (node.has_pointers or len(target.shape) != 1):
            value = download(source, exact=True)
        add = upload.packer.add_rows if target.shape else upload.packer.add_one
        count = add(_flattened(value, target))
    if count != target.count:
        raise DataError(
            f"update: the array has {target.count} elements, but the value has {count}."
        )
    if node.has_pointers:
        _overwrite_linked(target, node, upload)
    else:
        _overwrite_flat(target, upload)
    if (plan := upload.packer.plan).has_code:
        note_written(arena.closure() if node.has_pointers else [arena], plan)


def _overwrite_flat(target: Selection, upload: Upload) -> None:
    """By way of a temporary, since a number that does not fit is found only as it is sent."""
    arena, queue, nbytes = target.arena, upload.destination.queue, upload.packer.image.arena_bytes
    if nbytes <= PACKED_ON_HOST and target.is_contiguous and not upload.packer.device_columns:
        buffer, address, _ = upload.in_host_memory()
        source = HostBytes(address, target.count * target.layout.size, buffer)
        plain.write(arena, target.address, source, queue)
    else:
        packed = upload.place(target.shape).derive(layout=target.layout)
        copies.copy_elements(target, packed, queue)
    if not plain.is_private(arena):
        arena.wait(through_pointers=False)


def _needs_arrow(ours: Layout, theirs: Layout) -> bool:
    """Whether an array that came from other Arrow data must be matched as that data would be."""
    are_tables = all(isinstance(each, Struct) and each.arrow_type for each in (ours, theirs))
    return bool(other_meaning(ours, theirs) or (are_tables and difference(ours, theirs)))


def _as_arrow(source: Selection, shape: tuple[int, ...]) -> Any:
    """Arrow carries the units and titles by which the values are then converted and matched."""
    from cuferry._data.arrow.export import to_arrow

    if not source.shape:  # one value for every element
        return to_arrow(source).take(np.zeros(math.prod(shape), np.int64))
    if source.shape != shape:
        raise DataError(f"update: the array has shape {shape}, but the value has {source.shape}.")
    rows = to_arrow(source)
    for _ in () if isinstance(source.layout, Struct) else shape[1:]:
        rows = rows.flatten()
    return rows


def _is_one_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.shape
    times = np.datetime64 | date | time | timedelta
    return isinstance(value, numbers.Number | np.bool_ | enum.Enum | times)


def _is_one_element(node: Node, value: Any) -> bool:
    """Whether `value` is one number, or one fixed array of them, for every element."""
    while node.kind == Kind.OPTIONAL:
        node = node.element
    if node.converts_uploads and node.logical and node.logical.unit:
        return _is_one_number(value)
    if node.kind == Kind.VARIANT and not node.has_pointers:
        return _is_one_number(value)
    if type(value) is node.python_class and components(node.layout):
        return not isinstance(value, Mapping)  # which may hold columns
    is_row = type(value) is list or (type(value) is np.ndarray and value.ndim == 1)
    is_vector = is_row and components(node.layout) and len(value)
    is_positional = type(value) is tuple or (is_vector and isinstance(value[0], numbers.Number))
    if is_positional and node.kind == Kind.STRUCT and not node.has_pointers:
        return bool(fit(node.layout, value))
    if not node.dense or node.form == Form.AS_STR:
        return False
    for extent in node.shape:
        is_sequence = isinstance(value, list | tuple) or getattr(value, "shape", ()) != ()
        if not is_sequence or len(value) != extent or libraries.is_arrow(value):
            return False
        value = next(iter(value))
    return _is_one_number(value)


def _fill(target: Selection, value: Any, to: Destination) -> None:
    """The value is checked once, as a single element."""
    data, _ = value_bytes(target.layout, value, to, target.label)
    words = np.frombuffer(data, f"u{math.gcd(len(data), 8)}")
    upload = Upload(FixedArray(scalar_of(words.dtype), len(words)), to)
    upload.packer.add_rows(np.broadcast_to(words, (target.count, len(words))))
    _overwrite_flat(target, upload)


def _flattened(value: Any, target: Selection) -> Any:
    shape = target.shape
    if len(shape) < 2:
        return value
    try:
        value = containers.as_nested(value, target.layout)
        if (array := containers.as_host_array(value)) is None:
            for extent in shape[1:]:
                value = [
                    item for row in _items(value, target) for item in _items(row, target, extent)
                ]
            return value
    except BadValue as bad:
        raise DataError(bad.reason) from None
    if array.shape[: len(shape)] != shape:
        raise DataError(f"update: the array has shape {shape}, but the value has {array.shape}.")
    return array.reshape(-1, *array.shape[len(shape) :])


def _items(value: Any, target: Selection, count: int | None = None) -> Any:
    """Along one axis."""
    items = containers.as_nested(value, target.layout)
    if libraries.is_arrow(items):
        items = containers.as_host_array(items)
    is_sequence = isinstance(items, Collection) and not isinstance(items, Set | Mapping)
    if not is_sequence or count not in (None, len(items)):
        raise DataError(f"update: the value does not have the array's shape, {target.shape}.")
    return items


def _overwrite_linked(target: Selection, node: Node, upload: Upload) -> None:
    if upload.borrower.kept or upload.packer.device_columns:
        raise DataError(
            "update keeps every pointer, so the new value cannot borrow device arrays. Update the "
            "columns and their .values one by one, or upload the value."
        )
    buffer, address, contents = upload.in_host_memory()
    new = Reader(merge([contents]), lambda start, n: copies.host_bytes(start, n, buffer))
    new_node = upload.packer.plan.root

    def overwrite(near: list[Arena] | None) -> None:
        old, patches, at = reader_for(target, node, near), [np.empty((0, 3), np.int64)], address
        for rows in rows_of(target, node):
            patches.append(plan_overwrite(old, rows, new, new_node, at))
            at += rows.count * new_node.size
        _apply(target.arena, np.concatenate(patches), near)

    reading(target, overwrite)


def _apply(arena: Arena, patches: NDArray[np.int64], near: list[Arena] | None) -> None:
    """Writes that lie close together in one region go as one."""
    if not len(patches):
        return
    patches = patches[np.argsort(patches[:, 0], kind="stable")]
    reach = np.maximum.accumulate(patches[:, 0] + patches[:, 2])
    starts = [region.address for region in arena.reachable_contents(near).regions]
    region = np.searchsorted(starts, patches[:, 0], "right")
    breaks = (
        np.flatnonzero((patches[1:, 0] > reach[:-1] + NEARBY) | (region[1:] != region[:-1])) + 1
    )
    groups = np.split(patches, breaks)
    holders = list(map(arena.holders(near), (int(group[0, 0]) for group in groups)))
    if any(holder.read_only for holder in holders):
        raise DataError("update: the array borrows memory that is read-only.")
    for group, holder, end in zip(groups, holders, reach[[*breaks - 1, -1]].tolist(), strict=True):
        start, source, _ = group[0].tolist()
        if len(group) > 1:
            data = copies.read(holder, start, end - start)
            source = copies.address_of(data)
            apply_patches(group, source, start)
        holder.cached_rows.clear()
        holder.backend.write(start, HostBytes(source, end - start), holder.memory)
