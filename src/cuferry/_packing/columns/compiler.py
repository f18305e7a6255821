"""Matches columns to the members of a type, and writes the program that assembles the rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, assert_never, cast

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._packing.columns import alternatives, forms
from cuferry._packing.columns.pointers import PointerColumn
from cuferry._packing.columns.rows import Extents, RowWriter
from cuferry._packing.columns.titles import by_member
from cuferry._packing.inputs import containers
from cuferry._packing.inputs.columns import (
    BadRow,
    Blank,
    Choices,
    Chunked,
    Column,
    Columns,
    Fixed,
    Integers,
    Lists,
    Nullable,
    Ragged,
    Scaled,
    Spaced,
    Table,
    both,
    select,
    unsuitable,
)
from cuferry._packing.inputs.device import DeviceColumn
from cuferry._packing.plan import rules
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Extent, Form, Kind, Node
from cuferry._schema import units
from cuferry._schema.layouts import Enum, Operand
from cuferry._schema.logical.decimals import Decimals
from cuferry._schema.logical.ndspans import NdSpan
from cuferry._schema.scalars import scalar_of


class ColumnCompiler(RowWriter):
    def emit(
        self, node: Node, offset: int, column: Any, *, on_host: bool = False
    ) -> Extents | None:
        """Returns the lengths, if `node` is a pointer that is not left null."""
        with self._blaming(node, offset):
            if node.refusal and not isinstance(column, Blank):
                raise BadValue(node.refusal)
            column = containers.as_column(node, column)
            if (array := self.device.recognise(column)) is not None:
                rules.require_same_meaning(node.layout, array.layout)
                is_plain = not (node.has_pointers or node.has_code or node.bit_width)
                if is_plain and not (on_host or self.is_spaced):
                    self._copy_on_device(node, offset, array)
                    return None
                column = self.device.fetch(array)
            return self._emit(node, offset, column)

    @contextlib.contextmanager
    def _blaming(self, node: Node, offset: int) -> Iterator[None]:
        """Gives a BadValue that has no place that of this column."""
        try:
            yield
        except ConversionError as error:
            bad = BadValue(error.reason, node, self.place_of(offset, error.row or 0))
            bad.whole_column = error.row is None
            raise bad from None
        except BadValue as bad:
            if not bad.place:
                row = bad.row if isinstance(bad, BadRow) else 0
                bad.node, bad.place = node, self.place_of(offset, row)
                bad.whole_column = not isinstance(bad, BadRow)
            raise

    def _emit(self, node: Node, offset: int, column: Any) -> Extents | None:
        if isinstance(column, range) and max(map(abs, (column.start, column.stop))) < 2**63:
            column = np.arange(column.start, column.stop, column.step)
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
        if isinstance(column, np.ndarray) and column.dtype.kind in "Mm" and column.ndim == 1:
            column = _times(node, column)
        match node.kind, column:
            case Kind.OPTIONAL, _:
                return self._optional(node, offset, column)
            case Kind.VARIANT, Column() if not isinstance(column, Nullable):
                return self._variants(node, offset, column)
            case _, np.ndarray():
                return self._array(node, offset, column)
            case Kind.POINTER, _:
                return self._pointers(node, offset, column)
            case _, Nullable():
                self.refuse_nulls(node, offset, column.valid)
                return self.emit(node, offset, column.values)
            case _, Scaled():
                return self._scaled(node, offset, column.counts, column.unit)
            case Kind.NUMBER, Lists(content="text") if isinstance(node.layout, Enum):
                from cuferry._packing.inputs.categories import enum_numbers

                return self._array(node, offset, enum_numbers(node.layout, column, self.mask))
        is_decimal = isinstance(node.logical, Decimals)  # whose words are no array to the user
        match node.kind:
            case Kind.STRUCT if isinstance(node.logical, NdSpan):
                self._struct(node, offset, forms.tensor_members(self, node, column))
            case Kind.STRUCT if isinstance(column, Fixed | Lists) and (
                members := forms.by_position(node, column, self.mask)
            ):
                self._struct(node, offset, members)
            case Kind.STRUCT if isinstance(column, Columns):
                self._struct(node, offset, by_member(node, column))
            case Kind.NUMBER if isinstance(column, Table) and column.titles == ("real", "imag"):
                self._complex(node, offset, column)
            case Kind.ARRAY if isinstance(column, Fixed | Lists) and not is_decimal:
                self._fixed_array(node, offset, column)
            case Kind.STRUCT | Kind.NUMBER | Kind.ARRAY | Kind.OPAQUE:
                raise unsuitable(node, column)
            case Kind.OPTIONAL | Kind.VARIANT | Kind.POINTER:
                raise AssertionError("these are emitted above")
            case _:
                assert_never(node.kind)
        return None

    def _variants(self, node: Node, offset: int, column: Any) -> Extents | None:
        """A column that is no union, and has no tags, goes to one alternative."""
        column = alternatives.by_tag(node, column, self.mask) or column
        is_union = isinstance(column, Choices)
        choices = column if is_union else Choices(np.zeros(self.rows, np.int8), [column])
        # A type that was inferred from a union has an alternative for each child.
        is_inferred = node.layout.arrow_type and len(choices.children) == len(node.members)
        is_own = (choices.is_by_position and len(choices.children) <= len(node.members)) or (
            is_union and is_inferred
        )
        indices = np.zeros((self.rows, 1), np.uint8)
        for position in range(len(choices.children)):
            if (chosen := both(self.mask, choices.indices == position)).any():
                child = choices.aligned(position)
                index = (
                    position
                    if is_own
                    else alternatives.alternative_for(node, child, chosen, position)
                )
                indices[chosen] = index
                inner = self if chosen.all() else self.within(chosen)
                inner.emit(node.members[index], offset, child)
        byte = plan_for(scalar_of(np.uint8)).root
        self.program.add_numbers(byte, offset + node.index_offset, self.mask, indices)
        return None

    def _pointers(self, node: Node, offset: int, column: Column) -> Extents | None:
        pointers = PointerColumn(self, node, offset)
        if node.extent >= Extent.SPAN and (found := pointers.device_offsets(column)):
            pointers.emit_on_device(cast(Ragged, column).values, *found, fill=False)
            return None
        return pointers.emit(column)

    def _scaled(
        self, node: Node, offset: int, counts: NDArray[Any], unit: units.Unit | None
    ) -> Extents | None:
        """Integers that count `unit`, or the member's own."""
        if self.mask is not None and unit != (node.logical and node.logical.unit):
            counts = np.ascontiguousarray((counts.T * self.mask).T)
        if node.logical and node.logical.unit:
            self._add_numbers(node, offset, node.logical.column_to_storage(counts, unit))
            return None
        assert unit is not None
        is_real = node.kind == Kind.NUMBER and node.dtype.kind not in "biu"
        return self._array(node, offset, units.as_plain_numbers(counts, unit, real=is_real))

    def _add_numbers(self, node: Node, offset: int, numbers: NDArray[Any]) -> None:
        leaf = node
        while leaf.kind == Kind.ARRAY:
            leaf = leaf.element
        self.program.add_numbers(leaf, offset, self.mask, numbers.reshape(self.rows, node.leaves))

    def _chunks(self, node: Node, offset: int, column: Chunked) -> Extents | None:
        programs, found = self.program.add_chunks(column.bounds), []
        for program, chunk, start in zip(programs, column.chunks, column.bounds, strict=False):
            mask = None if self.mask is None else self.mask[start : start + len(chunk)]
            found.append(ColumnCompiler(self.context, program, mask).emit(node, offset, chunk))
        if node.kind != Kind.POINTER or node.extent != Extent.COUNTED:
            return None
        parts = [e or Extents.null(len(c)) for e, c in zip(found, column.chunks, strict=True)]
        return Extents(*map(np.concatenate, zip(*parts, strict=True)))

    def _array(self, node: Node, offset: int, column: NDArray[Any]) -> Extents | None:
        if node.kind == Kind.STRUCT and column.dtype.names and column.ndim == 1:
            fields = by_member(node, Blank(self.rows, {n: column[n] for n in column.dtype.names}))
            rules.require_fields(node, fields)
            self._struct(node, offset, fields)
            return None
        if node.kind == Kind.VARIANT and containers.as_numbers(column) is not None:
            return self._variants(node, offset, column)
        if node.kind == Kind.STRUCT and column.dtype != object:
            if isinstance(node.logical, NdSpan):
                self._struct(node, offset, forms.tensor_members(self, node, column))
                return None
            if members := forms.by_position(node, column, self.mask):
                self._struct(node, offset, members)
                return None
        if column.dtype.kind == "S" and node.kind == Kind.ARRAY and node.form == Form.AS_STR:
            column = np.ascontiguousarray(column)[..., None].view(np.int8)
        numbers = containers.as_numbers(column) if node.dense else None
        if numbers is not None and numbers.shape[1:] == node.shape:
            self._add_numbers(node, offset, numbers)
            return None
        if node.logical and node.logical.unit and column.ndim == 1 and column.dtype.kind in "iu":
            return self._scaled(node, offset, cast(Any, containers.as_numbers(column)), None)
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
        self.context.refuse_capacities_by_column(node)
        if isinstance(column, Fixed) and column.tensor and column.width != node.count:
            self.emit(node, offset, forms.with_axes(node, column, self.mask))
            return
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
        lengths = lists.lengths()
        if lists.content != "items":
            self.check_strings(node, offset, lists)
        if lists.content != "text":
            self.walker.note_sequence(node)
        if (wrong := both(self.mask, (lengths < node.fewest) | (lengths > node.count))).any():
            self.refuse_rows(wrong, node, offset, rules.bad_count(node, lengths[wrong.argmax()]))
        return lengths

    def _copy_on_device(self, node: Node, offset: int, array: Any) -> None:
        self.device.check_column(array, node.layout)
        place, stride = self.place_of(offset), self.program.element.size
        self.context.device_columns.append(DeviceColumn(array, node.layout, place, stride))

    def _blank(self, node: Node, offset: int) -> Extents | None:
        """Zeros, except that pointers with a capacity get their room."""
        if not self.walker.has_capacity(node):
            return None
        match node.kind:
            case Kind.POINTER:
                empty = Lists.from_offsets(Blank(0), np.zeros(self.rows + 1, np.int64))
                return PointerColumn(self, node, offset).emit(empty)
            case Kind.STRUCT:
                self._struct(node, offset, {})
            case Kind.ARRAY:
                self._blank_array(node, offset)
            case Kind.VARIANT:
                self._blank(node.members[0], offset)
            case Kind.NUMBER | Kind.OPTIONAL | Kind.OPAQUE:
                pass
            case _:
                assert_never(node.kind)
        return None

    def _blank_array(self, node: Node, offset: int) -> None:
        if self.mask is None and not self.program.is_chunk:
            self.walk(node, offset, [()] * self.rows)  # which takes capacities row by row
            return
        self.context.refuse_capacities_by_column(node)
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
                return self.walk(node, offset, containers.with_none(column))
            present, column = ~np.ma.getmaskarray(column), np.ma.filled(column, 0)
        flag = offset + node.element.size
        self.program.add_numbers(
            plan_for(scalar_of(np.bool_)).root, flag, self.mask, present[:, None]
        )
        return inner.emit(node.element, offset, column)

    def _struct(self, node: Node, offset: int, columns: dict[str, Any]) -> None:
        if unknown := rules.unknown_key(node, columns):
            raise BadValue(unknown)
        given = {m: columns[n] for m in node.members for n in (m.c_name, m.name) if n in columns}
        self._refuse_overlap([member for member in given if member.in_union])
        if node.counted and self._counted_on_device(node, offset, given):
            return
        operands = {
            pointer.offset + step.distance
            for pointer in node.counted
            for step in pointer.layout.length.steps
            if isinstance(step, Operand)
        }
        extents = {
            member: self.emit(
                member,
                offset + member.offset,
                given[member],
                on_host=any(0 <= at - member.offset < member.size for at in operands),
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


def _times(node: Node, column: NDArray[Any]) -> Any:
    """NumPy's times as Arrow's would be, for a member that has a unit."""
    value = node.element if node.kind == Kind.OPTIONAL else node
    if not (value.logical and value.logical.unit):
        return column
    times = np.asarray(column)
    missing = np.isnat(times) | (np.ma.getmask(column) if containers.is_masked(column) else False)
    return Nullable.of(Scaled(*units.numpy_times(times)), ~missing if missing.any() else None)


def _as_block(column: Any) -> NDArray[Any] | None:
    """Nested fixed lists of numbers with no nulls, as one array with an axis for each."""
    if not isinstance(column, Fixed):
        return column if isinstance(column, np.ndarray) else None
    inner = _as_block(column.values)
    return None if inner is None else inner.reshape(column.rows, column.width, *inner.shape[1:])
