"""From a selection to host values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cuferry._data import copies, nearby, plain
from cuferry._data.arena import Arena
from cuferry._data.selection import Selection
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import describe
from cuferry._packing.plan.node import Node
from cuferry._packing.reading.reader import Reader
from cuferry._packing.reading.rows import Rows
from cuferry._packing.reading.unpack import unpack
from cuferry._packing.storage.regions import Contents
from cuferry._schema.layouts import Layout, Operand, Pointer, Span
from cuferry._schema.scalars import record_dtype
from cuferry._schema.traversal import refusal

_Result = TypeVar("_Result")


def standalone(layout: Layout) -> Layout:
    """The type that a member's values have on their own, away from the field that counts them."""
    if isinstance(layout, Pointer) and layout.length and layout.target:
        return Span(layout.target, layout.const)
    return layout


def window(layout: Layout) -> tuple[int, int]:
    """How many bytes before an element its length fields start, and the width of it with them."""
    low, high = 0, layout.size
    for step in layout.length.steps if isinstance(layout, Pointer) and layout.length else ():
        if isinstance(step, Operand):
            size = -(-(step.field.bit_offset + step.field.bit_width) // 8) or step.field.layout.size
            low, high = min(low, step.distance), max(high, step.distance + size)
    return -low, high - low


def movable_node(layout: Layout) -> Node:
    node = plan_for(layout).root
    if node.refusal:
        raise DataError(node.refusal)
    return node


def reader_for(selection: Selection, node: Node, near: list[Arena] | None = None) -> Reader:
    """Waits for all the memory that the selection leads to, or only for the arenas of `near`."""
    arena = selection.arena
    arenas = near or arena.closure()
    arena.wait(arenas, through_pointers=node.has_pointers)
    # Through the staging path, which serves any space, unless the host can reach all of them.
    through = arena if all(a.memory == arena.memory for a in arenas) else None
    fetch = partial(copies.read, through or Arena(arena.backend, "device"))
    if node.has_pointers:
        contents = arena.reachable_contents(near)
    else:
        contents = Contents(hints=frozenset().union(*(a.contents.hints for a in arenas)))
    reader = Reader(contents, fetch, selection.key, arena.backend.in_kernel_heap)
    if selection.key in reader.hints:
        reader.hints.add(node.key)
    return reader


def reading(selection: Selection, read: Callable[[list[Arena] | None], _Result]) -> _Result:
    """Calls `read` with the arenas that are likely to suffice, and if that fails, for all."""
    if (near := nearby.arenas_near(selection)) is not None:
        with contextlib.suppress(DataError):
            return read(near)
    return read(None)


def rows_of(selection: Selection, node: Node) -> list[Rows]:
    before, width = window(selection.layout)
    data = copies.gather(selection, before, width)
    host, indexed, found = copies.address_of(data) + before, bool(selection.shape), []
    for address, count, stride in selection.runs():
        found.append(
            Rows(node, address, stride, count, data, host, width, indexed, selection.label)
        )
        host += count * width
    return found


def download(selection: Selection, exact: bool = False) -> Any:
    """`exact` is for a value that will be uploaded again. See `unpack`."""
    if (numbers := plain.try_download(selection)) is None:
        selection = selection.origin or selection
        if (node := movable_node(selection.layout)).numeric:
            numbers = _fetch(selection, selection.shape + node.shape, node.dtype)
    if numbers is not None:
        return numbers if numbers.ndim else numbers.item()
    items = elements(selection, exact)
    for extent, outer in _levels(selection.shape):
        items = [items[i * extent : (i + 1) * extent] for i in range(outer)]
    return items if selection.shape else items[0]


def elements(selection: Selection, exact: bool = False) -> list[Any]:
    """All of them in one list, whatever the shape."""
    node = movable_node(selection.layout)

    def read(near: list[Arena] | None) -> list[list[Any]]:
        reader = reader_for(selection, node, near)
        return [unpack(reader, rows, exact) for rows in rows_of(selection, node)]

    lists = reading(selection, read)
    return lists[0] if len(lists) == 1 else [item for items in lists for item in items]


def _levels(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """From the last axis to the second: its extent, and how many lists of that length there are."""
    return [(shape[axis], int(np.prod(shape[:axis]))) for axis in range(len(shape) - 1, 0, -1)]


def to_numpy(selection: Selection) -> NDArray[Any]:
    if reason := refusal(selection.layout):
        raise DataError(reason)
    return _fetch(selection, selection.shape, record_dtype(selection.layout))


def _fetch(selection: Selection, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    arena = selection.arena
    if selection.is_contiguous:
        data = copies.host_buffer(arena, selection.count * selection.layout.size)
        arena.read_into(selection.address, data)
    else:
        arena.wait(through_pointers=False)
        data = copies.gather(selection)
    return np.ndarray(shape, dtype, data)


def download_into(selection: Selection, out: object) -> NDArray[Any]:
    if (filled := plain.try_download(selection, out)) is not None:
        return filled
    node = movable_node(selection.layout)
    if not node.numeric or selection.origin is not None:
        raise ArgumentError(
            "download(out=) is for numbers, and this is "
            f"{(selection.origin or selection).describe()}. Take a column of them, or its .values."
        )
    shape = selection.shape + node.shape
    if not isinstance(out, np.ndarray) or hasattr(out, "mask"):
        raise ArgumentError(f"download: out must be a plain NumPy array, not {describe(out)}.")
    if (out.dtype, out.shape) != (node.dtype, shape):
        raise ArgumentError(
            f"download: out must have the type {node.dtype} and the shape {shape}, but has "
            f"{out.dtype} and {out.shape}."
        )
    if not out.flags.writeable:
        raise ArgumentError("download: out is read-only.")
    # It may be a live view of the very memory that is read.
    if out.flags.c_contiguous and selection.is_contiguous and not _overlaps(selection, out):
        plain.fill(selection.arena, selection.address, out)
    else:
        out[...] = _fetch(selection, shape, node.dtype)
    return out


def _overlaps(selection: Selection, out: NDArray[Any]) -> bool:
    if selection.arena.memory == "device" and not selection.arena.backend.is_host:
        return False
    return abs(copies.address_of(out) - selection.address) < out.nbytes
