"""From pointers on a device to selections of what they lead to, which stays there."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._data import adjacency
from cuferry._data.arena import Arena
from cuferry._data.download import download, movable_node, reader_for, reading, rows_of
from cuferry._data.kernels import NeedsHost
from cuferry._data.selection import Selection
from cuferry._errors import ConversionError, DataError, UnknownNameError
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import bad_index
from cuferry._packing.reading.unpack import unpack
from cuferry._schema.layouts import Layout, Optional, Pointer, Span
from cuferry._schema.logical.ndspans import NdSpan, c_strides
from cuferry._schema.scalars import scalar_of
from cuferry._schema.templates import is_map, template_of
from cuferry._schema.traversal import derived_targets, difference

_MOST_CACHED = 64
_FORMS = ("bytes", "list")  # of sequences that do not come back as their elements' NumPy array


class Follower:
    """Follows pointers like `pointer`, one at a time. It surveys their memory only once."""

    def __init__(self, pointer: Selection, near: list[Arena] | None = None) -> None:
        self._node = movable_node(pointer.layout)
        self._reader = reader_for(pointer, self._node, near)
        self._holder_of = pointer.arena.holders(near)

    def pointee(self, pointer: Selection) -> Selection:
        node, (rows,) = self._node, rows_of(pointer, self._node)
        if node.is_polymorphic:  # a kernel may have built another class there since
            self._reader.forget()
        try:
            target = self._reader.target(node, rows.host, rows.address)
        except BadValue as bad:
            raise bad.error(rows.run_at) from None
        address, count, single, is_text, element = target or (0, 0, False, False, node.element)
        layout = element.layout if element else pointer.layout
        shape = () if single else (count,)
        found = _in_pool(self._holder_of(address), layout, address, shape, pointer)
        if target is None or is_text or getattr(pointer.layout, "form", "") in _FORMS:
            found.origin = pointer
        found.header = pointer if is_vector(pointer.layout) else None
        return found

    def download(self, pointer: Selection) -> Any:
        self._reader.forget()
        (rows,) = rows_of(pointer, self._node)
        return unpack(self._reader, rows)[0]


def pointee(pointer: Selection) -> Selection:
    """What the one pointer or span in a selection leads to now."""
    if template_of(pointer.layout) == "ndspan":
        return with_axes(pointer, pointee(pointer.column("data")))
    return reading(pointer, lambda near: Follower(pointer, near).pointee(pointer))


def with_axes(ndspan: Selection, data: Selection) -> Selection:
    """The elements of one `cf::ndspan`, given what its pointer leads to."""
    logical = movable_node(ndspan.layout).logical
    assert isinstance(logical, NdSpan)
    shape, strides = (tuple(download(ndspan.column(m)).tolist()) for m in ("shape", "strides"))
    try:
        logical.check(bool(data.address), shape, strides)
    except ConversionError as error:
        raise _error(ndspan, error.reason) from None
    pairs = zip(shape, strides, c_strides(shape), strict=True)  # no step is taken along one element
    steps = tuple(
        (own if n > 1 and all(shape) else usual) * data.layout.size for n, own, usual in pairs
    )
    found = data.derive(shape=logical.empty_shape(shape), strides=steps, label=ndspan.label)
    found.origin = None if data.address else ndspan
    return found


def held_by(variant: Selection) -> Selection:
    """The alternative that one variant holds now."""
    node = movable_node(variant.layout)
    byte = variant.derive(layout=scalar_of(np.uint8), address=variant.address + node.index_offset)
    if (index := download(byte)) >= len(node.members):
        raise _error(variant, bad_index(node, index))
    return variant.derive(layout=node.members[index].layout)


def _error(part: Selection, reason: str) -> DataError:
    return DataError(f"{part.label.removeprefix('.')}: {reason}" if part.label else reason)


def leads_on(layout: Layout) -> bool:
    """Whether one value of this type stands for elements that lie elsewhere."""
    if isinstance(layout, Pointer):
        return layout.target is not None
    return isinstance(layout, Span) or template_of(layout) == "ndspan"


def passed_as(array: Selection, element: Layout | None) -> Selection:
    """What a pointer to `element` leads to when it is given `array`: usually just its elements."""
    if is_vector(element) and array.header is not None:
        return array.header
    layout = array.layout
    held = layout.value if isinstance(layout, Optional) else layout
    is_one_sequence = not array.shape and (isinstance(layout, Pointer) or leads_on(held))
    if not (is_one_sequence and element and difference(element, layout)):
        return array
    if isinstance(layout, Optional):
        return passed_as(_present(array, layout), element)
    return pointee(array)


def _present(optional: Selection, layout: Optional) -> Selection:
    flag = optional.address + layout.value.size
    if not download(optional.derive(layout=scalar_of(np.uint8), address=flag)):
        raise BadValue(f"needs elements, but its `{layout.name}` is empty.")
    return optional.derive(layout=layout.value)


def is_vector(layout: Layout | None) -> bool:
    return isinstance(layout, Span) and layout.growable


def _in_pool(
    arena: Arena, layout: Layout, address: int, shape: tuple[int, ...], pointer: Selection
) -> Selection:
    rows = arena.contents.regions[0]
    in_rows = 0 <= address - rows.address < rows.nbytes
    found = Selection.packed(arena, layout, address, shape, label=pointer.label, in_rows=in_rows)
    found.holds_keys = pointer.holds_keys or is_map(pointer.layout)
    return found


def ragged_values(column: Selection) -> Selection:
    """The pointers are checked again only after something may have written them."""
    arena, key = column.arena, (column.address, column.shape, column.strides, id(column.layout))
    writes, (checked_at, found) = arena.row_writes, arena.cached_rows.get(key, (-1, ()))
    if checked_at == writes and not arena.exported:
        _, layout, address, shape = found
        return _in_pool(arena, layout, address, shape, column)
    values, _ = ragged_parts(column)
    # Views change the other spaces unseen.
    is_tracked = column.in_rows and arena.memory == "device" and arena.owner is None
    if is_tracked and values.arena is arena:
        if len(arena.cached_rows) >= _MOST_CACHED:
            arena.cached_rows.clear()
        found = column.layout, values.layout, values.address, values.shape
        arena.cached_rows[key] = writes, found
    return values


def ragged_parts(column: Selection) -> tuple[Selection, Selection | NDArray[np.int64]]:
    """The values of a ragged column where they lie, and its offsets on the device or the host."""
    column = column.column("data") if template_of(column.layout) == "ndspan" else column
    node = movable_node(column.layout)
    if not isinstance(column.layout, Pointer | Span) or not node.element or len(column.shape) > 1:
        raise UnknownNameError(  # an AttributeError, so that hasattr and debuggers carry on
            f".values and .offsets belong to a ragged column, and this is {column.describe()}. "
            'Take the column first: array["field"].values.'
        )
    if derived_targets(column.layout):
        raise UnknownNameError(
            f"{column.describe()} leads to objects of several classes, so it has no .values or "
            ".offsets. Take one object: array[i]."
        )
    if adjacency.is_worthwhile(column):
        with contextlib.suppress(NeedsHost):
            address, count, on_device = adjacency.check(column)
            holder = column.arena.holders()(address)
            return _in_pool(holder, node.element.layout, address, (count,), column), on_device
    reader = reader_for(column, node)
    start: int | None = 0
    offsets = np.zeros(1, np.int64)
    for rows in rows_of(column, node):
        try:
            start, offsets = reader.extents(node, rows)
        except BadValue as bad:
            raise bad.error(rows.run_at) from None
    if start is None:
        raise DataError(
            f"the rows of {column.key or 'this array'} do not lie back to back: a kernel moved or "
            "shortened them, or they have spare room or end in a NUL. Use .compact() for a "
            "repacked copy; strings can only be downloaded."
        )
    start, shape = start or column.address, (int(offsets[-1]),)
    arena = column.arena.holders()(start)
    return _in_pool(arena, node.element.layout, start, shape, column), offsets
