"""Which alternative of a variant the rows of a column go to."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, cast

import numpy as np

from cuferry._errors import ConversionError
from cuferry._packing.inputs.columns import (
    Choices,
    Columns,
    Fixed,
    Flags,
    Lists,
    Nullable,
    Ragged,
    Scaled,
    Table,
    Tensor,
    both,
    select,
    unsuitable,
)
from cuferry._packing.plan.node import Kind, Node
from cuferry._schema.fitting import extremes
from cuferry._schema.layouts import Field, Layout
from cuferry._schema.limits import LONGEST_TUPLE
from cuferry._schema.logical.variants import Choice
from cuferry._schema.templates import is_map
from cuferry._schema.units import DECIMAL

_LONGEST_EXAMPLE = LONGEST_TUPLE + 1  # items of a list, which is enough to tell it from a tuple


def by_tag(node: Node, column: Any, mask: Flags | None) -> Choices | None:
    """A table with the fields of several structs, whose `Literal` text says which each row is."""
    if not isinstance(column, Table):
        return None
    tags = [_tag(each.layout, column) for each in node.members]
    if len(names := [tag.name for tag in tags if tag]) < 2:
        return None
    indices, children = np.full(len(column), -1, np.int8), []
    for index, (member, tag) in enumerate(zip(node.members, tags, strict=True)):
        if tag:
            indices[(indices < 0) & _is_in(column.columns[tag.name], tag.literals)] = index
        own = member.element if member.kind == Kind.POINTER else member
        fields = {m.name for m in own.members} if tag else set()
        rows = both(mask, indices == index)
        # Another struct's column stays if it has a value here, and is then refused by name.
        kept = {
            title: (name, values)
            for title, (name, values) in zip(column.titles, column.columns.items(), strict=True)
            if name in fields or not isinstance(values, Nullable) or values.valid[rows].any()
        }
        children.append(Table(len(column), dict(kept.values()), tuple(kept)))
    if (unknown := both(mask, indices < 0)).any():
        reason = f"its `{names[0]}` is that of no alternative of `{node.layout.name}`."
        raise ConversionError(reason, int(unknown.argmax()))
    return Choices(indices, children, is_by_position=True)


def _tag(layout: Layout, table: Table) -> Field | None:
    for field in getattr(getattr(layout, "target", layout), "fields", ()):
        column = table.columns.get(field.name) if field.literals else None
        column = column.values if isinstance(column, Nullable) else column
        if isinstance(column, Lists) and column.content == "text":
            return cast(Field, field)
    return None


def _is_in(text: Lists | Nullable, choices: tuple[str, ...]) -> Flags:
    import pyarrow as pa
    import pyarrow.compute as pc

    from cuferry._packing.inputs.categories import as_strings

    valid, lists = (text.valid, text.values) if isinstance(text, Nullable) else (None, text)
    found = pc.is_in(as_strings(lists.emptied_unless(valid)), pa.array(choices, pa.large_string()))
    return both(valid, found.to_numpy(zero_copy_only=False))


def alternative_for(node: Node, column: Any, rows: Flags, position: int = 0) -> int:
    """Where those rows of a column go. `position` is the column's own, in an Arrow union."""
    assert isinstance(node.logical, Choice)
    used = column if rows.all() else select(column, np.flatnonzero(rows))  # only Arrow leaves gaps
    # If no alternative holds all the numbers, the one for their type names the first misfit.
    for ends in ([0, 1], [None]):
        examples = [_example(used, end) for end in ends]
        with contextlib.suppress(ConversionError):
            return node.logical.best_for(*examples, preferred=position)
    maps = [index for index, each in enumerate(node.members) if is_map(each.layout)]
    if len(maps) == 1 and isinstance(used, Lists | Ragged) and isinstance(used.values, Columns):
        return maps[0]  # lists of entries that are not marked as such
    raise unsuitable(node, column)


def _example(column: Any, end: int | None) -> Any:
    """A Python value like those in the column: with its least integers, its greatest, or zeros."""
    match column:
        case np.ndarray():
            number = extremes(column[:0] if end is None else column)[end or 0]
            return np.full(column.shape[1:], number, column.dtype)[()]
        case Nullable():
            valid = np.flatnonzero(column.valid)
            return _example(select(column.values, valid) if len(valid) else column.values, end)
        case Scaled():
            return Decimal() if column.unit.quantity == DECIMAL else _example(column.counts, end)
        case Lists(content="text"):  # its first string may name an enum's member, or a `Literal`
            first = column.select(slice(1)).flattened() if len(column) else b""
            return bytes(first).decode(errors="replace")
        case Lists(content="bytes"):
            return b""
        case Lists(values=Table(holds_entries=True)):
            entries = column.flattened()
            return dict([[_example(c, end) for c in entries.columns.values()]][: len(entries)])
        case Table(titles=("data", "shape"), tensor=tensor) if tensor:
            numbers = _example(column.columns["data"], end)
            return _arranged(np.resize(numbers, ()), _longest_shape(column), tensor)
        case Fixed(tensor=Tensor() as tensor):
            return _arranged(_example(column.values, end), tensor.shape, tensor)
        case Lists() | Fixed() | Ragged():
            used = column.flattened() if isinstance(column, Lists) else ()
            values = used if len(used) else column.values
            count = column.width if isinstance(column, Fixed) else 1
            if isinstance(column, Lists) and len(used):
                count = min(int(column.lengths().max()), _LONGEST_EXAMPLE)
            return [_example(values, end)] * count if len(values) else []
        case Columns():
            fields = {name: _example(inner, end) for name, inner in column.columns.items()}
            is_tuple = list(fields) == [f"_{index}" for index in range(len(fields))]
            return tuple(fields.values()) if is_tuple else fields
        case Choices():
            index = column.indices[0]
            return _example(
                select(column.aligned(index), np.flatnonzero(column.indices == index)), end
            )
    return next(iter(column), None)


def _arranged(number: Any, shape: Sequence[int], tensor: Tensor) -> Any:
    return np.broadcast_to(number, [shape[axis] for axis in tensor.permutation] or shape)


def _longest_shape(tensors: Table) -> list[int]:
    """Ones stand for a shape that does not describe its data, which is refused later by its row."""
    data, shapes = tensors.columns["data"], tensors.columns["shape"]
    data, shapes = (c.values if isinstance(c, Nullable) else c for c in (data, shapes))
    if len(data) and isinstance(shapes.values, np.ndarray):
        lengths = data.lengths()
        shape = shapes.values[lengths.argmax() * shapes.width :][: shapes.width].tolist()
        if min(shape, default=0) >= 0 and math.prod(shape) == lengths.max():
            return list(shape)
    return [1] * int(shapes.width)
