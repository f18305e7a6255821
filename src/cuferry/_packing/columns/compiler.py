"""Matches columns to the members of a type, and writes the program that assembles the rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from cuferry._packing.columns.pointers import Extents, PointerColumn, RaggedOrigin
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import (
    BadRow,
    Blank,
    Chunked,
    Column,
    Columns,
    Fixed,
    Flags,
    Integers,
    Lists,
    Nullable,
    Ragged,
    Spaced,
    Table,
    both,
    select,
    unsuitable,
)
from cuferry._packing.inputs.device import DeviceColumn
from cuferry._packing.inputs.libraries import as_column
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._packing.storage.program import ColumnProgram
from cuferry._schema.layouts import Operand

if TYPE_CHECKING:
    from cuferry._packing.packer import Packer

__all__ = ["ColumnCompiler", "RaggedOrigin"]


class ColumnCompiler:
    """Rows outside `mask` lie under a null: they stay zero, whatever their columns hold."""

    def __init__(self, packer: Packer, program: ColumnProgram, mask: Flags | None = None) -> None:
        self.packer, self.walker, self.device = packer, packer.walker, packer.device
        self.program, self.mask = program, mask
        self.is_spaced = False  # so places do not say where rows lie

    @property
    def rows(self) -> int:
        return self.program.count

    def within(self, valid: Flags | None) -> ColumnCompiler:
        if valid is None:
            return self
        return ColumnCompiler(self.packer, self.program, both(self.mask, valid))

    def place_of(self, offset: int, row: int = 0) -> int:
        return self.program.place + row * self.program.element.size + offset

    def refuse_rows(self, wrong: Flags, node: Node, offset: int, reason: str) -> None:
        if (wrong := both(self.mask, wrong)).any():
            raise BadValue(reason, node, self.place_of(offset, int(wrong.argmax())))

    def emit(
        self, node: Node, offset: int, column: Any, *, on_host: bool = False
    ) -> Extents | None:
        """Returns the lengths, if `node` is a pointer that is not left null."""
        with self._blaming(node, offset):
            if node.refusal and not isinstance(column, Blank):
                raise BadValue(node.refusal)
            column = as_column(column)
            if (array := self.device.recognise(column)) is not None:
                if not (on_host or self.is_spaced or node.has_pointers or node.bit_width):
                    self._copy_on_device(node, offset, array)
                    return None
                column = self.device.fetch(array)
            return self._emit(node, offset, column)

    @contextlib.contextmanager
    def _blaming(self, node: Node, offset: int) -> Iterator[None]:
        """Gives a BadValue that has no place that of this column."""
        try:
            yield
        except BadValue as bad:
            if not bad.place:
                row = bad.row if isinstance(bad, BadRow) else 0
                bad.node, bad.place = node, self.place_of(offset, row)
                bad.whole_column = not isinstance(bad, BadRow)
            raise

    def _emit(self, node: Node, offset: int, column: Any) -> Extents | None:
        if not isinstance(column, Column):
            array = containers.as_host_array(column)
            column = list(column) if array is None else array
        if len(column) != self.rows:
            raise BadValue(f"expected {self.rows} rows, but got {len(column)}.")
        match column:
            case list():
                return self.walk(node, offset, column)
            case Chunked():
                return self._chunks(node, offset, column)
            case Spaced():
                self.program.space_out(
                    len(column.values), column.starts, column.lengths, column.slots
                )
                self.is_spaced = True
                return self.emit(node, offset, column.values)
            case Blank() if not column.columns and not isinstance(column, Table):
                return self._blank(node, offset)
        if node.kind == Kind.OPTIONAL:
            return self._optional(node, offset, column)
        if node.kind == Kind.POINTER and isinstance(column, Column):
            pointers = PointerColumn(self, node, offset)
            if node.extent >= Extent.SPAN and (found := pointers.device_offsets(column)):
                pointers.emit_on_device(cast(Ragged, column).values, *found, fill=False)
                return None
            return pointers.emit(column)
        match column:
            case Nullable():
                self.refuse_nulls(node, offset, column.valid)
                return self.emit(node, offset, column.values)
            case np.ndarray():
                return self._array(node, offset, column)
            case Columns() if node.kind == Kind.STRUCT:
                self._struct(node, offset, _by_member(node, column))
            case Table(titles=["real", "imag"]) if node.kind == Kind.NUMBER:
                self._complex(node, offset, column)
            case Fixed() | Lists() if node.kind == Kind.ARRAY:
                self._fixed_array(node, offset, column)
            case _:
                raise unsuitable(node, column)
        return None

    def refuse_nulls(self, node: Node, offset: int, valid: Flags) -> None:
        reason = (
            f"it is null, which `{node.layout.name}` cannot be. Fill the nulls, or make the type "
            "optional."
        )
        self.refuse_rows(~valid, node, offset, reason)

    def _chunks(self, node: Node, offset: int, column: Chunked) -> Extents | None:
        programs, found = self.program.add_chunks(column.bounds), []
        for program, chunk, start in zip(programs, column.chunks, column.bounds, strict=False):
            mask = None if self.mask is None else self.mask[start : start + len(chunk)]
            found.append(ColumnCompiler(self.packer, program, mask).emit(node, offset, chunk))
        if node.kind != Kind.POINTER or node.extent != Extent.COUNTED:
            return None
        parts = [e or Extents.null(len(c)) for e, c in zip(found, column.chunks, strict=True)]
        return Extents(*map(np.concatenate, zip(*parts, strict=True)))

    def _array(self, node: Node, offset: int, column: NDArray[Any]) -> Extents | None:
        if node.kind == Kind.STRUCT and column.dtype.names and column.ndim == 1:
            containers.require_fields(node, column.dtype.names)
            self._struct(node, offset, {n: column[n] for n in column.dtype.names})
            return None
        if column.dtype.kind == "S" and node.kind == Kind.ARRAY and node.form == Form.AS_STR:
            column = np.ascontiguousarray(column)[..., None].view(np.int8)
        numbers = containers.as_numbers(column) if node.dense else None
        if numbers is not None and numbers.shape[1:] == node.shape:
            leaf = node
            while leaf.kind == Kind.ARRAY:
                leaf = leaf.element
            numbers = numbers.reshape(self.rows, node.leaves)
            self.program.add_numbers(leaf, offset, self.mask, numbers)
            return None
        if node.kind == Kind.POINTER and column.ndim > 1 and node.element and node.element.dense:
            flat = containers.as_sequence(node.element, column)
            if isinstance(flat, np.ndarray) and flat.shape[1:] == node.element.shape:
                return self.emit(node, offset, Fixed(flat, len(flat) // self.rows, self.rows))
        if numbers is not None and numbers.ndim != len(node.shape) + 1:
            raise BadValue(
                f"expected an array of shape {(self.rows, *node.shape)}, but got {column.shape}."
            )
        if column.ndim == 1 and column.dtype.kind in "biufc" and self.rows:
            raise unsuitable(node, column)
        return self.walk(node, offset, column.tolist() if column.dtype.kind in "SUT" else [*column])

    def _complex(self, node: Node, offset: int, parts: Table) -> None:
        """Arrow has no complex numbers, so `to_arrow` gives their two parts."""
        numbers = np.zeros(self.rows, np.complex128)
        for part, target in zip(parts.columns.values(), (numbers.real, numbers.imag), strict=True):
            if isinstance(part, Nullable):
                self.refuse_nulls(node, offset, part.valid)
                part = part.values
            if isinstance(part, np.ndarray):
                target[:] = part
            elif not isinstance(part, Blank) or part.columns:
                raise unsuitable(node, parts)
        self.emit(node, offset, numbers)

    def _fixed_array(self, node: Node, offset: int, column: Fixed | Lists) -> None:
        element = node.element
        self.packer.refuse_capacities_by_column(node)
        if isinstance(column, Fixed) and column.width == node.count:
            self.walker.note_sequence(node)
            numbers = _as_block(column) if node.dense else None
            if numbers is not None and numbers.shape[1:] == node.shape:
                self.emit(node, offset, numbers)
                return
            for index in range(node.count):
                items = select(column.values, slice(index, None, node.count))
                self.emit(element, offset + index * element.size, items)
            return
        lists = (column.as_lists() if isinstance(column, Fixed) else column).emptied_unless(
            self.mask
        )
        lengths = self._lengths_that_fit(node, offset, lists)
        for index in range(int(lengths.max(initial=0))):
            items = select(lists.values, (lists.starts + index) * (lengths > index))
            self.within(lengths > index).emit(element, offset + index * element.size, items)
        for index in range(node.count) if self.walker.has_capacity(node) else ():
            self.within(lengths <= index)._blank(element, offset + index * element.size)

    def _lengths_that_fit(self, node: Node, offset: int, lists: Lists) -> Integers:
        """Rows may be shorter than a fixed array, whose other elements stay zero."""
        lengths, is_text = lists.lengths(), lists.content == "text"
        if lists.content != "items":
            self.check_bytes(node, offset, lists, ends_at_nul=is_text)
        if not is_text:
            self.walker.note_sequence(node)
        most = node.count - is_text
        wrong = both(self.mask, lengths != most if node.layout.vector_name else lengths > most)
        if wrong.any():
            room = f"holds {most} bytes and a NUL" if is_text else f"has {most} elements"
            reason = f"`{node.layout.name}` {room}, but got {lengths[wrong.argmax()]}."
            self.refuse_rows(wrong, node, offset, reason)
        return lengths

    def check_bytes(self, node: Node, offset: int, lists: Lists, *, ends_at_nul: bool) -> None:
        """Strings go only into `char`, and binary data into any type of one byte."""
        element = node.element
        if not (element.kind == Kind.NUMBER and element.size == 1) or (
            lists.content == "text" and getattr(element.layout, "kind", "") != "char"
        ):
            raise unsuitable(node, lists)
        if ends_at_nul and not (characters := lists.flattened()).all():
            row = np.searchsorted(np.cumsum(lists.lengths()), characters.argmin(), "right")
            reason = f"`{node.layout.name}` would end at the NUL in this text."
            raise BadValue(reason, node, self.place_of(offset, int(row)))

    def walk(self, node: Node, offset: int, column: list[Any]) -> Extents:
        """Only Arrow has masks and chunks, and it never needs this."""
        assert not column or (self.mask is None and not self.program.is_chunk)
        lengths = self.walker.pack_column(self.program, node, offset, column)
        return Extents(np.zeros_like(lengths), lengths)

    def _copy_on_device(self, node: Node, offset: int, array: Any) -> None:
        self.device.check_column(array, node.layout)
        place, stride = self.place_of(offset), self.program.element.size
        self.packer.device_columns.append(DeviceColumn(array, node.layout, place, stride))

    def _blank(self, node: Node, offset: int) -> Extents | None:
        """Zeros, except that pointers with a capacity get their room."""
        if not self.walker.has_capacity(node):
            return None
        if node.kind == Kind.POINTER:
            empty = Lists.from_offsets(Blank(0), np.zeros(self.rows + 1, np.int64))
            return PointerColumn(self, node, offset).emit(empty)
        if node.kind == Kind.STRUCT:
            self._struct(node, offset, {})
        elif node.kind == Kind.ARRAY:
            self._blank_array(node, offset)
        return None

    def _blank_array(self, node: Node, offset: int) -> None:
        if self.mask is None and not self.program.is_chunk:
            self.walk(node, offset, [()] * self.rows)  # which takes capacities row by row
            return
        self.packer.refuse_capacities_by_column(node)
        for index in range(node.count):
            self._blank(node.element, offset + index * node.element.size)

    def _optional(self, node: Node, offset: int, column: Any) -> Extents | None:
        present, inner = np.broadcast_to(True, (self.rows,)), self
        if isinstance(column, Nullable):
            present, inner, column = column.valid, self.within(column.valid), column.values
        elif isinstance(column, np.ndarray) and (
            containers.is_masked(column) or column.dtype == object
        ):
            if column.ndim > 1 or not node.element.dense or column.dtype == object:
                return self.walk(node, offset, column.tolist())
            present, column = ~np.ma.getmaskarray(column), np.ma.filled(column, 0)
        flag = offset + node.element.size
        self.program.add_numbers(self.packer.flag, flag, self.mask, present[:, None])
        return inner.emit(node.element, offset, column)

    def _struct(self, node: Node, offset: int, columns: dict[str, Any]) -> None:
        if unknown := containers.unknown_key(node, columns):
            raise BadValue(unknown)
        given = {m: columns[n] for m in node.members for n in (m.c_name, m.name) if n in columns}
        self._refuse_overlap([member for member in given if member.in_union])
        if node.counted and self._counted_on_device(node, offset, given):
            return
        operands = {
            step.field.name
            for pointer in node.counted
            for step in pointer.layout.length.steps
            if isinstance(step, Operand)
        }
        extents = {
            member: self.emit(
                member, offset + member.offset, given[member], on_host=member.c_name in operands
            )
            if member in given
            else self._blank(member, offset + member.offset)
            for member in node.members
        }
        known, checks = set(given), []
        for pointer in node.counted:
            lengths = extents[pointer]
            if lengths and pointer.counter and pointer.counter not in known:
                known.add(pointer.counter)
                self._add_length(pointer, offset, lengths, fill=True)
            elif lengths or (pointer.counter in given and not pointer.allows_null):
                checks.append((pointer, lengths or Extents.null(self.rows)))
        for pointer, lengths in checks:
            self._add_length(pointer, offset, lengths, fill=False)

    def _counted_on_device(self, node: Node, offset: int, given: dict[Node, Any]) -> bool:
        """Emits the struct, if the device can settle all its lengths. They may share counters."""
        found = {}
        for pointer in node.counted:
            counter, column = pointer.counter, PointerColumn(self, pointer, offset + pointer.offset)
            if pointer not in given:
                if self.walker.has_capacity(pointer) or (
                    counter in given and not pointer.allows_null
                ):
                    return False
            elif (
                counter
                and not counter.bit_width
                and (offsets := column.device_offsets(given[pointer]))
            ):
                found[pointer] = column, offsets
            else:
                return False
        if not found:
            return False
        known: set[Node | None] = set(given)
        for member in node.members:
            if member in found:
                column, offsets = found[member]
                with self._blaming(member, column.offset):
                    column.emit_on_device(
                        given[member].values, *offsets, member.counter not in known
                    )
                known.add(member.counter)
            elif member in given:
                self.emit(member, offset + member.offset, given[member])
            else:
                self._blank(member, offset + member.offset)
        return True

    def _add_length(self, pointer: Node, offset: int, lengths: Extents, *, fill: bool) -> None:
        self.program.add_length(pointer, offset + pointer.offset, self.mask, *lengths, fill=fill)

    def _refuse_overlap(self, members: list[Node]) -> None:
        members.sort(key=lambda member: member.offset)
        for a, b in zip(members, members[1:], strict=False):  # noqa: RUF007
            if a.offset + a.size > b.offset and not (a.bit_width and b.bit_width):
                raise BadValue(f"`{a.name}` and `{b.name}` share memory. Give only one of them.")


def _by_member(node: Node, columns: Columns) -> dict[str, Any]:
    """A table's column goes to the member with its title, or else with its safe name."""
    if not isinstance(columns, Table):
        return columns.columns
    members = {name for member in node.members for name in (member.name, member.c_name)}
    found: dict[str, Any] = {}
    for title, (name, column) in zip(columns.titles, columns.columns.items(), strict=True):
        key = name if name in members and (title not in members or title in found) else title
        if key in found:
            raise BadValue(f"two columns are named `{title}`. Rename one.")
        if key in members or not title.startswith("__index_level_"):  # pandas' row labels
            found[key] = column
    return found


def _as_block(column: Any) -> NDArray[Any] | None:
    """Nested fixed lists of numbers with no nulls, as one array with an axis for each."""
    if not isinstance(column, Fixed):
        return column if isinstance(column, np.ndarray) else None
    inner = _as_block(column.values)
    return None if inner is None else inner.reshape(column.rows, column.width, *inner.shape[1:])
