"""An array as Arrow data. Elements that lie back to back go from the bus into Arrow's buffers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, assert_never

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cuferry._data import copies, download
from cuferry._data.arrow import arrays
from cuferry._data.selection import Selection
from cuferry._errors import CapacityError, ConversionError, DataError
from cuferry._packing.inputs.columns import Flags, Integers, both, indices_in, offsets_from
from cuferry._packing.plan import rules
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._packing.reading.columns import Targets, bit_field
from cuferry._packing.reading.reader import Reader
from cuferry._schema.arrow_types import record_of, stored_type
from cuferry._schema.layouts import Struct
from cuferry._schema.logical.categories import Codes
from cuferry._schema.logical.ndspans import NdSpan
from cuferry._schema.scalars import CHAR
from cuferry._schema.templates import is_map
from cuferry._schema.traversal import derived_targets, parts, reachable

_REMEDY = "Use download(), or take the columns that you need: array[name].to_arrow()."


class _Cells(NamedTuple):
    """One member of many elements, on the host."""

    rows: NDArray[np.uint8]  # the bytes of each, from the member's first on
    path: Callable[[int], str]  # to the one in a row
    mask: Flags | None = None  # False for those that lie under a null, and may hold anything

    def member(self, node: Node) -> _Cells:
        return _Cells(
            self.rows[:, node.offset :], lambda i: f"{self.path(i)}.{node.name}", self.mask
        )

    def select(self, rows: Integers) -> _Cells:
        mask = None if self.mask is None else self.mask[rows]
        return _Cells(self.rows[rows], lambda i: self.path(int(rows[i])), mask)

    def error(self, row: int, reason: str) -> str:
        path = self.path(row).removeprefix(".")
        return f"{path}: {reason}" if path else reason


def to_arrow(selection: Selection) -> Any:
    if selection.origin is not None and selection.layout == CHAR:
        selection = selection.origin  # one string, not its characters
    node = download.movable_node(selection.layout)
    _refuse_types(node)
    exporter = _Exporter(download.reader_for(selection, node))
    label = selection.label
    data = _rows(selection, node)
    cells = _Cells(data, lambda i: f"[{i}]{label}" if selection.shape else label)
    array = exporter.array(node, cells)
    exporter.refuse_sharing(selection)
    if node.kind == Kind.STRUCT and isinstance(array, pa.StructArray):
        return arrays.table(array, record_of(node.layout))
    for axis in range(len(selection.shape) - 1, 0, -1):
        rows = math.prod(selection.shape[:axis])
        array = arrays.fixed_lists(array, selection.shape[axis], rows, None, None)
    return array


def _rows(selection: Selection, node: Node) -> NDArray[np.uint8]:
    for run in download.rows_of(selection, node):  # they all share one buffer, in order
        return run.buffer[:, run.host - copies.address_of(run.buffer) :]
    return np.empty((0, node.size), np.uint8)


def _refuse_types(root: Node) -> None:
    for node in plan_for(root.layout).nodes:
        layout = node.layout
        if isinstance(layout, Struct) and layout in reachable(parts(layout)):
            raise DataError(
                f"`{layout.name}` is linked data: its pointers lead to more of its own type, and "
                f"an Arrow type cannot be recursive. {_REMEDY}"
            )
        if node.kind == Kind.POINTER and not node.element:
            raise DataError(f"{node.key} is a `void*`, which has no Arrow type. {_REMEDY}")
        if node.is_function or derived_targets(layout):
            what = "a function" if node.is_function else "objects of several classes"
            raise DataError(f"{node.key} points to {what}, which Arrow has no type for. {_REMEDY}")
        if node.refusal:
            raise DataError(node.refusal)


class _Exporter:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.followed: list[tuple[Node, Targets]] = []

    def array(self, node: Node, cells: _Cells, valid: Flags | None = None) -> Any:
        """Rows that are not `valid` become nulls."""
        record = record_of(node.layout)
        kind = record and stored_type(record.type)
        match node.kind:
            case Kind.OPTIONAL:
                valid = both(cells.mask, cells.rows[:, node.element.size] != 0)
                return self.array(node.element, cells._replace(mask=valid), valid)
            case Kind.NUMBER if isinstance(node.logical, Codes):
                return _categorical(node, cells, valid, record)
            case Kind.NUMBER:
                array = _numbers(node, cells.rows, valid, kind)
            case Kind.VARIANT:
                array = self._variants(node, cells, kind)
            case Kind.STRUCT if isinstance(node.logical, NdSpan):
                array = self._tensors(node, node.logical, cells, valid)
            case Kind.STRUCT:
                members = {m.c_name: self.array(m, cells.member(m)) for m in node.members}
                array = arrays.structs(members, len(cells.rows), valid, kind)
            case Kind.ARRAY:
                array = self._fixed_array(node, cells, valid, kind)
            case Kind.POINTER:
                array = self._pointers(node, cells, valid, kind)
            case Kind.OPAQUE:
                raise DataError(node.refusal)
            case _:
                assert_never(node.kind)
        return arrays.encoded(array, record.type, record.categories) if record else array

    def _fixed_array(self, node: Node, cells: _Cells, valid: Flags | None, kind: Any) -> Any:
        rows, width = len(cells.rows), node.count
        items = np.ascontiguousarray(cells.rows[:, : node.size]).reshape(-1, node.element.size)
        if node.form == Form.AS_STR and node.key not in self.reader.hints:
            if cells.mask is not None:
                items = items.reshape(rows, width) * cells.mask[:, None]
            data, offsets = _until_nul(items.reshape(-1), np.arange(rows + 1) * width)
            return _checked_text(arrays.strings(data, offsets, valid, None, text=True), cells)
        if isinstance(kind, pa.FixedSizeBinaryType):  # as wide decimals are
            return arrays.from_buffers(kind, rows, valid, items)
        mask = None if cells.mask is None else np.repeat(cells.mask, width)
        inner = _Cells(items, lambda i: f"{cells.path(i // width)}[{i % width}]", mask)
        return arrays.fixed_lists(self.array(node.element, inner), width, rows, valid, kind)

    def _variants(self, node: Node, cells: _Cells, kind: Any) -> Any:
        """A union has no nulls of its own, so a row under one is a null of the first child."""
        is_held = both(cells.mask, np.ones(len(cells.rows), np.bool_))
        indices = cells.rows[:, node.index_offset] * is_held
        if (damaged := indices >= len(node.members)).any():
            row = int(damaged.argmax())
            raise DataError(cells.error(row, rules.bad_index(node, indices[row])))
        children = []
        for index, alternative in enumerate(node.members):
            mask = is_held & (indices == index)
            if kind and kind.mode == "sparse":
                own = cells._replace(mask=mask)
            else:
                own = cells._replace(mask=mask).select(np.flatnonzero(indices == index))
            children.append(self.array(alternative, own, own.mask))
        return arrays.unions(indices, children, kind)

    def _tensors(self, node: Node, logical: NdSpan, cells: _Cells, valid: Flags | None) -> Any:
        data, *axes = node.members
        is_held = both(cells.mask, np.ones(len(cells.rows), np.bool_))
        shapes, strides = (
            cells.rows[:, m.offset : m.offset + m.size].copy().view(m.dtype) * is_held[:, None]
            for m in axes
        )
        targets = self._targets(data, cells.member(data))
        items, offsets = targets.fetch(arrays.allocate), targets.offsets
        values = self._elements(
            data, cells.member(data), items.reshape(-1, data.element.size), offsets
        )
        is_null = np.zeros(len(shapes), np.bool_) if targets.valid is None else ~targets.valid
        packed = np.ones_like(strides)
        packed[:, :-1] = np.cumprod(shapes[:, :0:-1], 1)[:, ::-1]
        is_odd = shapes.all(1) & (is_null | (strides != packed).any(1))
        if is_odd.any() or (np.diff(offsets) != shapes.prod(1)).any():  # a kernel made its own
            parts = [np.empty(0, np.int64)]
            for row, (shape, steps) in enumerate(
                zip(shapes.tolist(), strides.tolist(), strict=True)
            ):
                try:
                    positions = logical.positions(offsets[row + 1] - offsets[row], shape, steps)
                except ConversionError as error:
                    raise DataError(cells.error(row, error.reason)) from None
                parts.append(offsets[row] + positions.reshape(-1))
            values, offsets = (
                values.take(np.concatenate(parts)),
                offsets_from(shapes.prod(1).astype(np.int64)),
            )
        shapes[~shapes.any(1)] = logical.empty_shape((0,) * logical.rank)
        return arrays.tensors(arrays.lists(values, offsets, None, None), shapes, valid)

    def _targets(self, node: Node, cells: _Cells) -> Targets:
        try:
            targets = Targets(self.reader, node, cells.rows, cells.mask, arrays.allocate)
        except BadValue as bad:
            message = cells.error(bad.place, bad.reason)
            raise (
                CapacityError(message, bad.needed) if bad.needed else DataError(message)
            ) from None
        self.followed.append((node, targets))
        return targets

    def _pointers(self, node: Node, cells: _Cells, valid: Flags | None, kind: Any) -> Any:
        targets = self._targets(node, cells)
        data, offsets = targets.fetch(arrays.allocate), targets.offsets
        if targets.valid is not None:
            valid = both(valid, targets.valid)
        is_c_string = node.extent < Extent.SPAN and node.element.layout == CHAR
        if node.form == Form.AS_STR or (is_c_string and not targets.has_sequences):
            if node.extent == Extent.BY_ADDRESS:
                data, offsets = _until_nul(data, offsets)
            return _checked_text(arrays.strings(data, offsets, valid, kind, text=True), cells)
        if node.form == Form.AS_BYTES:
            return arrays.strings(data, offsets, valid, kind, text=False)
        items = data.reshape(-1, node.element.size)
        if node.extent == Extent.SINGLE or (targets.has_singles and not targets.has_sequences):
            return self._referred(node.element, cells, items, np.diff(offsets) > 0)
        values = self._elements(node, cells, items, offsets)
        if is_map(node.layout):
            return arrays.maps(values, offsets, valid)
        return arrays.lists(values, offsets, valid, kind)

    def _elements(
        self, node: Node, cells: _Cells, items: NDArray[np.uint8], offsets: Integers
    ) -> Any:
        def path(index: int) -> str:
            row = int(np.searchsorted(offsets, index, "right")) - 1
            return f"{cells.path(row)}[{index - offsets[row]}]"

        return self.array(node.element, _Cells(items, path))

    def _referred(self, node: Node, cells: _Cells, items: NDArray[np.uint8], valid: Flags) -> Any:
        """Pointers to one struct each are structs that may be null."""
        rows = np.zeros((len(valid), node.size), np.uint8)
        rows[valid] = items
        return self.array(node, _Cells(rows, cells.path, valid), valid)

    def refuse_sharing(self, selection: Selection) -> None:
        """A struct that is referred to, and reached in a second way, would become two."""
        for node, targets in self.followed:
            if not targets.has_singles:
                continue
            own = targets.ranges()
            own = own[np.argsort(own[:, 0])]
            others = [other.ranges() for _, other in self.followed if other is not targets]
            if selection.is_contiguous:
                nbytes = selection.count * selection.layout.size
                others.append(np.array([[selection.address, selection.address + nbytes]]))
            if (own[1:, 0] < own[:-1, 1]).any() or any(_overlap(own, other) for other in others):
                raise DataError(
                    f"{node.key} is linked data: it refers to a {node.element.layout.name} that is "
                    f"shared, and Arrow holds every value on its own. {_REMEDY}"
                )


def _overlap(ordered: NDArray[np.int64], others: NDArray[np.int64]) -> bool:
    """Each is a table of starts and stops."""
    ended = np.searchsorted(ordered[:, 1], others[:, 0], "right")
    return bool((np.searchsorted(ordered[:, 0], others[:, 1]) > ended).any())


def _numbers(node: Node, rows: NDArray[np.uint8], valid: Flags | None, kind: Any) -> Any:
    if node.bit_width:
        values = bit_field(node, rows).astype(node.dtype)
    elif node.dtype == np.bool_:
        values = rows[:, 0] != 0
    else:
        values = rows[:, : node.size].view(node.dtype)[:, 0]
    return arrays.numbers(values, valid, kind)


def _categorical(node: Node, cells: _Cells, valid: Flags | None, record: Any) -> Any:
    codes = cells.rows[:, : node.size].view(node.dtype)[:, 0]
    if (wrong := both(cells.mask, (codes < 0) | (codes >= len(record.categories)))).any():
        row, count = int(wrong.argmax()), len(record.categories)
        raise DataError(
            cells.error(row, f"its code is {codes[row]}, but there are {count} categories.")
        )
    indices = arrays.numbers(codes, cells.mask if valid is None else valid, None)
    categories = arrays.encoded(record.categories, record.type.value_type)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=record.type.ordered)


def _until_nul(data: NDArray[np.uint8], offsets: Integers) -> tuple[NDArray[np.uint8], Integers]:
    nuls = np.append(np.flatnonzero(data == 0), len(data))
    starts = offsets[:-1]
    lengths = np.minimum(nuls[np.searchsorted(nuls, starts)], offsets[1:]) - starts
    return data if len(nuls) == 1 else data[indices_in(starts, lengths)], offsets_from(lengths)


def _checked_text(strings: Any, cells: _Cells) -> Any:
    if _is_utf8(strings):
        return strings
    low, high = 0, len(strings)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _is_utf8(strings[low:middle]) else (low, middle)
    raise DataError(cells.error(low, "the text is not UTF-8. For other bytes use `unsigned char`."))


def _is_utf8(strings: Any) -> bool:
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
