"""Columns for maps, N-D spans and users' vectors, in the form of their storage."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._packing.columns.rows import RowWriter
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
    Scaled,
    Table,
    both,
    offsets_from,
    select,
    unsuitable,
)
from cuferry._packing.plan import rules
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Node
from cuferry._schema.logical.maps import SortedMap
from cuferry._schema.logical.ndspans import NdSpan
from cuferry._schema.scalars import CHAR
from cuferry._schema.templates import components


def _on_host(writer: RowWriter, node: Node, column: Any) -> Any:
    column = containers.as_column(node, column)
    array = writer.device.recognise(column)
    return column if array is None else writer.device.fetch(array)


def _without_nulls(column: Any, node: Node) -> Any:
    if isinstance(column, Nullable) and not column.valid.all():
        raise BadValue(f"a `{node.layout.name}` cannot hold a null there. Fill the nulls.")
    return column.values if isinstance(column, Nullable) else column


# Users' vectors and tuples.


def by_position(
    node: Node, column: NDArray[Any] | Fixed | Lists, mask: Flags | None
) -> dict[str, Any] | None:
    """The members of a `vec3` or a tuple, from rows with an item for each."""
    if not (vector := components(node.layout)) and not node.by_position:
        return None
    count = vector[1] if vector else len(node.members)
    if isinstance(column, Lists):
        if column.content != "items":
            return None
        column = column.emptied_unless(mask)
        if len(wrong := np.flatnonzero(both(mask, (lengths := column.lengths()) != count))):
            reason = rules.bad_count_of_members(node, lengths[wrong[0]])
            raise ConversionError(reason, int(wrong[0]))
        if not lengths.any():
            return {member.name: Blank(len(column)) for member in node.members}
        starts = column.starts * (lengths > 0)  # a null takes the first values, which it ignores
        indices = (starts[:, None] + np.arange(count)).reshape(-1)
        column = Fixed(select(column.values, indices), count, len(column))
    if isinstance(column, np.ndarray) and column.ndim != 2:
        return None
    if (width := column.width if isinstance(column, Fixed) else column.shape[1]) != count:
        raise BadValue(rules.bad_count_of_members(node, width))
    if not node.by_position:
        return {node.members[0].name: column}
    return {
        member.name: column[:, index]
        if isinstance(column, np.ndarray)
        else select(column.values, slice(index, None, count))
        for index, member in enumerate(node.members)
    }


# Maps.


def in_key_order(writer: RowWriter, node: Node, lists: Lists) -> Lists | None:
    """None if the entries are not given by column."""
    entries = lists.values
    if (
        isinstance(entries, Table)
        and len(entries.titles) == 2
        and (entries.holds_entries or set(entries.titles) != {"key", "value"})
    ):
        entries = Blank(
            len(entries), dict(zip(("key", "value"), entries.columns.values(), strict=True))
        )
    if not isinstance(entries, Columns):
        return None
    lengths = lists.lengths()
    has_keys = "key" in entries.columns
    if not lengths.any() or (type(entries) is Blank and not has_keys):  # a kernel will write them
        return lists
    if not has_keys:
        raise BadValue("the entries of a map need a column `key`.")
    entries = Lists(entries, lists.starts, lists.stops, lists.offsets).flattened()
    keys = _ranks(node, _on_host(writer, node.element.members[0], entries.columns["key"]))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    shares_row = rows[1:] == rows[:-1]
    if (misplaced := shares_row & (keys[1:] <= keys[:-1])).any():
        order = np.lexsort((keys, rows))
        if (repeated := shares_row & (keys[order][1:] == keys[order][:-1])).any():
            raise ConversionError("it has one key twice.", int(rows[repeated.argmax()]))
        is_arrow = isinstance(lists.values, Table)
        if not is_arrow and any(type(each) is not np.ndarray for each in entries.columns.values()):
            reason = "its keys are out of order. Sort them, or give NumPy or Arrow columns."
            raise ConversionError(reason, int(rows[misplaced.argmax()]))
        entries = entries.select(order)
    return Lists.from_offsets(entries, offsets_from(lengths))


def _ranks(node: Node, keys: Any) -> NDArray[Any]:
    """Numbers that are in the order of the keys."""
    assert isinstance(node.logical, SortedMap)
    keys = _without_nulls(keys, node)
    if isinstance(keys, Lists) and keys.content != "items":  # only Arrow has these
        import pyarrow.compute as pc

        from cuferry._packing.inputs.categories import as_strings, enum_numbers

        if node.logical.enum:
            return np.asarray(enum_numbers(node.element.members[0].layout, keys, None))
        return np.asarray(pc.rank(as_strings(keys), tiebreaker="dense"))
    keys = keys.counts if isinstance(keys, Scaled) else keys
    if isinstance(keys, np.ndarray) and keys.ndim == 1 and keys.dtype.kind in "iub":
        is_wrapped = keys.dtype == np.uint8 and node.element.members[0].layout == CHAR
        return keys.view(np.int8) if is_wrapped else keys  # a `char` takes any byte, and is signed
    if not isinstance(keys, list | tuple | range | np.ndarray):
        raise unsuitable(node.element.members[0], keys)
    if enum := node.logical.enum:
        keys = list(map(enum.to_storage, keys))
    try:
        return np.asarray(np.unique(np.fromiter(keys, object, len(keys)), return_inverse=True)[1])
    except (TypeError, ValueError):
        raise unsuitable(node.element.members[0], keys) from None


# N-D spans.


def tensor_members(writer: RowWriter, node: Node, column: Any) -> dict[str, Any]:
    """From Arrow's tensors, columns of `data` and `shape`, or lists with a level for each axis."""
    logical, tensor = node.logical, getattr(column, "tensor", None)
    assert isinstance(logical, NdSpan)
    if isinstance(column, Columns):
        if set(column.columns) != {"data", "shape"}:
            raise unsuitable(node, column)
        data, shape = column.columns["data"], _shapes(writer, node, column.columns["shape"])
    elif tensor:
        data, shape = column, np.tile(np.array(tensor.shape, np.int64), (len(column), 1))
    else:
        data, shape = _levels(writer, node, logical, column)
    if shape.shape[1] != logical.rank:
        raise BadValue(f"expected arrays of {logical.rank} axes, but got {shape.shape[1]}.")
    strides = np.ones_like(shape)
    strides[:, :-1] = np.cumprod(shape[:, :0:-1], 1)[:, ::-1]
    if tensor and tensor.permutation:
        shape, strides = shape[:, tensor.permutation], strides[:, tensor.permutation]
    fixed = np.array(logical.extents)
    if (wrong := both(writer.mask, ((fixed > 0) & (shape != fixed)).any(1))).any():
        row = int(wrong.argmax())
        raise ConversionError(logical.bad_shape(tuple(shape[row].tolist())), row)
    return {"data": data, "shape": shape, "strides": strides}


def with_axes(node: Node, column: Fixed, mask: Flags | None) -> NDArray[Any]:
    """Arrow's tensors of a fixed shape, for a fixed array."""
    assert column.tensor
    values = column.values.values if isinstance(column.values, Nullable) else column.values
    if not isinstance(values, np.ndarray):
        raise unsuitable(node, column)
    if isinstance(column.values, Nullable):
        held = np.ones(len(column), np.bool_) if mask is None else mask
        _without_nulls(Nullable(values, column.values.valid | ~held.repeat(column.width)), node)
    array = values.reshape(len(column), *column.tensor.shape)
    order = column.tensor.permutation or range(array.ndim - 1)
    array = array.transpose(0, *(axis + 1 for axis in order))
    if array.shape[1:] != node.shape:
        raise BadValue(f"expected tensors of shape {node.shape}, but got {array.shape[1:]}.")
    return np.ascontiguousarray(array)


def _shapes(writer: RowWriter, node: Node, column: Any) -> NDArray[np.int64]:
    column = _on_host(writer, node, column)
    column = column.values if isinstance(column, Nullable) else column  # as under a null tensor
    if isinstance(column, Fixed):
        values = column.values.values if isinstance(column.values, Nullable) else column.values
        column = np.reshape(values, (len(column), column.width))
    shapes = np.asarray(column)
    if shapes.ndim != 2 or shapes.dtype.kind not in "iu":
        raise BadValue("the shapes of N-D arrays must be integers, with a row for each array.")
    return shapes.astype(np.int64)


def _levels(
    writer: RowWriter, node: Node, logical: NdSpan, column: Any
) -> tuple[Lists, NDArray[np.int64]]:
    shape = np.tile(np.array(logical.extents, np.int64), (len(column), 1))
    counts: Integers = np.ones(len(column), np.int64)  # of each row's items at this level
    for axis in range(logical.rank):
        if not len(column) and not isinstance(column, np.ndarray | Fixed):
            break
        lists = _as_lists(writer, node, column)
        if isinstance(lists, Fixed):
            shape[:, axis], column = lists.width, lists.values
        else:
            lists = lists.emptied_unless(None if axis else writer.mask)
            lengths, starts = lists.lengths(), offsets_from(counts)
            shape[counts > 0, axis] = lengths[starts[:-1][counts > 0]]
            if (ragged := np.repeat(shape[:, axis], counts) != lengths).any():
                row = int(np.searchsorted(starts, ragged.argmax(), "right")) - 1
                raise ConversionError("its rows must be of one length.", row)
            column = lists.flattened()
        counts = counts * shape[:, axis]
    return Lists.from_offsets(column, offsets_from(counts)), shape


def _as_lists(writer: RowWriter, node: Node, column: Any) -> Lists | Fixed:
    match column := _without_nulls(_on_host(writer, node, column), node):
        case np.ndarray() if column.ndim > 1:
            rows, width, *rest = column.shape
            return Fixed(column.reshape(math.prod((rows, width)), *rest), width, rows)
        case Ragged():
            offsets = writer.context.host_integers(column.offsets, "Ragged's offsets")
            return Lists.from_offsets(_on_host(writer, node, column.values), offsets)
        case Lists(content="items") | Fixed():
            return column
    raise unsuitable(node, column)
