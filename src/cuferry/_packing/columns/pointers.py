"""Columns of pointers: their values go to a pool, and each row is told where its own lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cuferry._packing.columns import forms
from cuferry._packing.columns.context import RaggedOrigin
from cuferry._packing.columns.rows import Extents, RowWriter
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import (
    Blank,
    Columns,
    Fixed,
    Flags,
    Integers,
    Lists,
    Nullable,
    Ragged,
    Spaced,
    offsets_from,
    rows_between,
    unsuitable,
)
from cuferry._packing.inputs.device import DeviceHeaders
from cuferry._packing.objects.walk import EMPTY_PLACE
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._schema.layouts import POINTER_SIZE
from cuferry._schema.limits import MOST_BYTES
from cuferry._schema.templates import is_map


class PointerColumn:
    def __init__(self, writer: RowWriter, node: Node, offset: int) -> None:
        self.writer, self.node, self.offset = writer, node, offset
        self.context, self.walker, self.program = writer.context, writer.walker, writer.program
        self.mask = writer.mask  # the rows whose pointers are not null
        self.is_single = False

    def emit(self, column: Any) -> Extents:
        node, valid = self.node, None
        if isinstance(column, Nullable):
            valid, column = column.valid, column.values
            if node.extent >= Extent.SPAN:
                self.writer.refuse_nulls(node, self.offset, valid)
            self.mask = self.writer.within(valid).mask
            if self.mask is not None and not self.mask.any() and not self.walker.has_capacity(node):
                return Extents.null(len(column))
        lists = self._as_lists(column).emptied_unless(self.mask)
        if self.walker.has_capacity(node):  # a null is an empty sequence then, as None is
            self.mask, valid = self.writer.mask, None
        if not is_map(node.layout):
            self._emit_lists(lists)
        elif (ordered := forms.in_key_order(self.writer, node, lists)) is not None:
            self._emit_lists(ordered)
        elif isinstance(lists.values, list | tuple):
            self._row_by_row(lists)
        else:
            raise unsuitable(node, column)
        if valid is None:
            return Extents(lists.starts, lists.stops)
        return Extents(lists.starts, lists.stops - ~valid)

    def device_offsets(self, column: Any) -> tuple[Any, int, int] | None:
        """The offsets and their ends, if the device can make these pointers by itself.

        Rows that need room, a NUL or a record of their addresses are laid out by the host.
        """
        node, device = self.node, self.context.device
        if not isinstance(column, Ragged) or (offsets := device.recognise(column.offsets)) is None:
            return None
        if (
            not node.element
            or node.extent < Extent.COUNTED
            or node.form == Form.AS_STR
            or is_map(node.layout)
            or self.walker.has_capacity(node)
            or self.context.separate
            or self.writer.is_spaced
            or not self._is_on_device(column.values)
        ):
            return None
        if device.recognise(column.values) is None and self.walker.pool_for(node).records_sequences:
            return None
        low, high = device.ends_of(offsets) or (0, 0)
        return (offsets, low, high) if 0 <= low < high <= len(column.values) else None

    def _is_on_device(self, column: Any) -> bool:
        if isinstance(column, Columns):
            return bool(column.columns) and all(map(self._is_on_device, column.columns.values()))
        if isinstance(column, Ragged):
            return self._is_on_device(column.values)
        return self.context.device.recognise(column) is not None

    def emit_on_device(self, flat: Any, offsets: Any, low: int, high: int, fill: bool) -> None:
        """`fill` says that the pointer's counter was not given."""
        node, device = self.node, self.context.device
        if (array := device.recognise(flat)) is not None:
            base = self._borrow(array, low)
        else:
            base = self._append(rows_between(flat, low, high), lambda: device.fetch(offsets))
        self.walker.note_sequence(node)
        place, stride = self.writer.place_of(self.offset), self.program.element.size
        device.headers.append(
            DeviceHeaders(offsets, low, high, node, place, stride, base, array is not None, fill)
        )

    def _as_lists(self, column: Any) -> Lists:
        node = self.node
        if not node.element:
            raise unsuitable(node, column)
        if isinstance(column, Columns) and node.extent < Extent.SPAN:
            self.is_single = node.element.kind == Kind.STRUCT
            if self.is_single:
                return Fixed(column, 1, len(column)).as_lists()
        if node.extent == Extent.SINGLE:
            raise BadValue(
                f"`{node.layout.name}` does not lead to a sequence, so it takes no Ragged or lists."
            )
        match column:
            case Ragged():
                return Lists.from_offsets(
                    containers.as_column(node.element, column.values), self._offsets(column.offsets)
                )
            case Fixed():
                return column.as_lists()
            case Lists():
                return column
            case Blank() if not column.columns:
                return Fixed(Blank(0), 0, len(column)).as_lists()
        raise unsuitable(node, column)

    def _offsets(self, given: Any) -> Integers:
        if type(given) is np.ndarray and given.dtype == np.int32 and given.ndim == 1:
            return np.ascontiguousarray(given)
        return self.context.host_integers(given, "Ragged's offsets")

    def _emit_lists(self, lists: Lists) -> None:
        node, offsets = self.node, lists.offsets
        if offsets is not None and not 0 <= offsets[0] <= offsets[-1] <= len(lists.values):
            raise BadValue(
                f"the offsets run from {offsets[0]} to {offsets[-1]}, but there are "
                f"{len(lists.values)} values."
            )
        if lists.content != "items":
            self.writer.check_strings(node, self.offset, lists)
        if (array := self.context.device.recognise(lists.values)) is not None:
            assert offsets is not None
            self.walker.take_capacities(node, len(lists))  # borrowed memory keeps its own room
            base = self._borrow(array, int(offsets[0]))
            if node.extent == Extent.BY_ADDRESS:
                ends = (offsets - offsets[0]).astype(np.int64, copy=False) * node.element.size
                rows = np.stack([ends[:-1] + (base if len(array) else 0), np.diff(ends)], 1)
                self.context.classifier.borrowed_sequences.append(rows[rows[:, 1] > 0])
            self._point(lists, offsets, base, None)
        elif self._needs_exact_places(lists):
            self._row_by_row(lists)
        else:
            self._place(lists)

    def _point(self, lists: Lists, slots: Integers, base: int, capacities: Extents | None) -> None:
        """Row `i` lies at `slots[i]`, and the first of them at `base`."""
        node, offset, program, mask = self.node, self.offset, self.program, self.mask
        needs_own_address = (
            node.extent == Extent.BY_ADDRESS
            or self.context.separate
            or (node.extent == Extent.COUNTED and self.walker.has_capacity(node))
        )
        if not self.is_single:
            self.walker.note_sequence(node)
        program.add_pointers(node, offset, mask, slots, base, EMPTY_PLACE * needs_own_address)
        if node.extent >= Extent.SPAN:
            program.add_sizes(node, offset + POINTER_SIZE, mask, lists.starts, lists.stops)
        if node.extent == Extent.VECTOR:
            capacities = capacities or Extents(lists.starts, lists.stops)
            program.add_sizes(node, offset + 2 * POINTER_SIZE, mask, *capacities)

    def _borrow(self, array: Any, low: int) -> int:
        """The address of element `low`."""
        node = self.node
        borrowed = self.context.device.borrow(array, node.element.layout, node.layout.const)
        if borrowed.elements != len(array):
            raise BadValue(f"each of Ragged's values must be one `{node.element.layout.name}`.")
        return borrowed.address + low * node.element.size if len(array) else EMPTY_PLACE

    def _place(self, lists: Lists) -> None:
        """Appends the values to their pool, with a NUL or spare room after each row if need be."""
        node, size = self.node, self.node.element.size
        pool = self.walker.pool_for(node, lists.content == "text")
        wanted = self._capacities()
        ends_in_nul = lists.content == "text" or (
            node.terminates_bytes if lists.content == "bytes" else node.form == Form.AS_STR
        )
        capacities = None
        if lists.offsets is not None and wanted is None and not ends_in_nul:
            slots = offsets = lists.offsets  # the usual case, which takes no pass over them here
            sequence = self._sequence(rows_between(lists.values, int(slots[0]), int(slots[-1])))
        else:
            lengths = lists.lengths()
            sizes = lengths if wanted is None else np.maximum(lengths, wanted)
            if wanted is not None:
                capacities = Extents(np.zeros_like(sizes), sizes)
                if sizes.sum(dtype=float) * size >= MOST_BYTES:
                    raise BadValue("the rows would be far larger than any memory.")
            if ends_in_nul:
                sizes = np.add(sizes, 1 if self.mask is None else self.mask, dtype=np.int64)
            slots = offsets_from(sizes)
            if lists.content == "items":
                offsets = offsets_from(lengths)
                sequence = self._sequence(lists.flattened())
                if slots[-1] > offsets[-1]:
                    sequence = Spaced(sequence, offsets[:-1], lengths, slots)
            else:  # any byte fits, so no place is needed for an error, and no gathering first
                offsets = slots
                sequence = Spaced(lists.values, lists.starts, lengths, slots)
        if pool.records_sequences and not (self.is_single and not self.context.separate):
            ends = (slots - slots[0]).astype(np.int64, copy=False) * size
            lengths = lists.lengths().astype(np.int64, copy=False) * size
            rows = np.stack([pool.nbytes + ends[:-1], lengths, np.diff(ends)], 1)
            pool.record_sequences(rows[rows[:, 2] > 0])
        base = self._append(sequence, lambda: offsets, lists.content == "text")
        self._point(lists, slots, base, capacities)

    def _append(self, sequence: Any, offsets: Callable[[], Integers], text: bool = False) -> int:
        """Returns the place of the first element."""
        pool, owner = self.walker.pool_for(self.node, text), self.writer.place_of(self.offset)
        base, stride = pool.next_place, self.program.element.size
        origin = RaggedOrigin(base, offsets, self.node.element, owner, stride, not self.is_single)
        self.context.ragged_origins.append(origin)
        self.walker.append(pool, sequence, owner)
        return base

    def _sequence(self, flat: Any) -> Any:
        element = self.node.element
        if type(flat) is np.ndarray and flat.ndim == 1 and flat.dtype is element.dtype:
            return flat
        sequence = containers.as_sequence(element, flat) if len(flat) else Blank(0)
        if sequence is None or len(sequence) != len(flat):
            raise BadValue(
                f"each of Ragged's values must be one `{element.layout.name}`, but they are "
                f"{describe(flat)}."
            )
        return sequence

    def _capacities(self) -> Integers | None:
        """Rows under a null take no capacity."""
        mask: Flags | None = self.mask
        rows = self.writer.rows if mask is None else int(np.count_nonzero(mask))
        taken = self.walker.take_capacities(self.node, rows)
        if taken is None or mask is None:
            return taken
        wanted = np.zeros(len(mask), np.int64)
        wanted[mask] = taken
        return wanted

    def _needs_exact_places(self, lists: Lists) -> bool:
        """Python objects may refer to each other, and `Spaced` does not say where they lie."""
        return (
            self.walker.has_capacity(self.node)
            and _holds_objects(lists.values)
            and any(node.referenced for node in self.context.plan.nodes)
        )

    def _row_by_row(self, lists: Lists) -> None:
        lists.lengths()
        ends = zip(lists.starts.tolist(), lists.stops.tolist(), strict=True)
        rows = [rows_between(lists.values, start, stop) for start, stop in ends]
        self.writer.walk(self.node, self.offset, rows)


def _holds_objects(column: Any) -> bool:
    if isinstance(column, Columns):
        return any(map(_holds_objects, column.columns.values()))
    return isinstance(column, list | tuple) or getattr(column, "dtype", None) == np.dtype(object)
