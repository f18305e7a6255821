"""Arrow's buffers as columns. Numbers and text are not copied, and nulls may hide anything."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cuferry._errors import DataError
from cuferry._packing.inputs.categories import Labels, Target, labels_of_data
from cuferry._packing.inputs.columns import (
    Blank,
    Choices,
    Chunked,
    Content,
    Fixed,
    Flags,
    Lists,
    Lost,
    Nullable,
    Scaled,
    Table,
    Tensor,
    inner_columns,
    select,
)
from cuferry._packing.inputs.frames import without_objects
from cuferry._packing.inputs.libraries import is_a
from cuferry._packing.inputs.producers import import_chunks, range_index
from cuferry._packing.plan.errors import BadValue, describe
from cuferry._schema.arrow_types import unit_of
from cuferry._schema.layouts import Layout
from cuferry._schema.names import member_names, unused_name
from cuferry._schema.units import DECIMAL, Unit

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
BYTES_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
VIEW_TYPES = (pa.string_view(), pa.binary_view())
LIST_VIEW_TYPES = (pa.ListViewType, pa.LargeListViewType)
LIST_TYPES = (pa.ListType, pa.LargeListType, pa.MapType, *LIST_VIEW_TYPES)

DEEPEST_TYPE = 48  # each level may add an optional, and C types may nest 100 deep
MANY_CHUNKS = 64
SMALL_CHUNK_BYTES = 1 << 18  # that are copied in the time that it takes to plan for one chunk

_TENSORS = ("arrow.fixed_shape_tensor", "arrow.variable_shape_tensor")
_VIEW = np.dtype([("length", "i4"), ("prefix", "i4"), ("buffer", "i4"), ("offset", "i4")])
_LONGEST_INLINE = 12


class Imported(NamedTuple):
    column: Any
    chunks: Any  # a pyarrow.ChunkedArray
    metadata: dict[bytes, bytes] | None  # of a table
    coded: dict[str, Labels]  # the categorical columns that were read as their codes


def read(
    value: Any, layout: Layout | None = None, codes: bool | Collection[str] = False
) -> Imported:
    """`layout` is the type that it is for, if that is known."""
    value, objects = without_objects(value, layout)
    try:
        chunks, metadata = import_chunks(value)
        chunks.validate()
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise BadValue(f"Arrow cannot read {describe(value)}: {error}") from None
    check_depth(chunks.type)
    chunks = _without_small_chunks(chunks)
    coded = labels_of_data(chunks, codes) if codes else {}
    columns = [_column(chunk, Target.of(layout, coded)) for chunk in chunks.chunks if len(chunk)]
    if is_a(value, "pandas", "DataFrame", "Series"):
        for column in columns:
            _mark_guessed_scales(column, value)
    _add_objects(columns, objects)
    if index := range_index(metadata):
        _add_index(columns, *index)
    column = Chunked(columns) if len(columns) > 1 else columns[0] if columns else _none(chunks.type)
    return Imported(column, chunks, metadata, coded)


def _mark_guessed_scales(column: Any, source: Any) -> None:
    """Arrow chooses the scale of a pandas column of objects by the values that it holds."""
    if is_a(source, "pandas", "DataFrame"):
        kinds = zip(column.columns.values(), source.dtypes, strict=False)
        waiting = [inner for inner, dtype in kinds if dtype == np.dtype(object)]
    else:
        waiting = [column] if source.dtype == np.dtype(object) else []
    for inner in waiting:
        if isinstance(inner, Scaled) and inner.unit.quantity == DECIMAL:
            inner.unit = inner.unit._replace(is_guessed=True)
        waiting += inner_columns(inner)


def _add_objects(tables: list[Any], objects: dict[str, list[Any]]) -> None:
    for name, items in objects.items():
        start = 0
        for table in tables:
            table.columns[name] = items[start : start + len(table)]
            start += len(table)


def _add_index(tables: list[Any], title: str, labels: range) -> None:
    """It stays a range until a member takes it."""
    is_whole = len(labels) == sum(map(len, tables))
    for table in tables:
        if isinstance(table, Table) and title not in table.titles:
            name = unused_name(_member_names((title,))[0], table.columns)
            table.columns[name] = labels[: len(table)] if is_whole else Lost(len(table))
            table.titles, table.range_index = (*table.titles, title), title
        labels = labels[len(table) :]


def check_depth(kind: Any) -> None:
    level = [kind]
    for _ in range(DEEPEST_TYPE + 1):
        if not (level := [inner for outer in level for inner in _inner_types(outer)]):
            return
    raise DataError(f"Arrow data may be nested {DEEPEST_TYPE} levels deep, and this is deeper.")


def _inner_types(kind: Any) -> list[Any]:
    if isinstance(kind, pa.BaseExtensionType):
        return [kind.storage_type]
    if isinstance(kind, pa.DictionaryType):
        return [kind.value_type]
    return [kind.field(index).type for index in range(kind.num_fields)]


def _without_small_chunks(chunks: Any) -> Any:
    if chunks.num_chunks > MANY_CHUNKS:
        with contextlib.suppress(pa.ArrowException):  # then they go, or are refused, one by one
            if chunks.get_total_buffer_size() < SMALL_CHUNK_BYTES * chunks.num_chunks:
                chunks.validate(full=True)  # which Arrow takes for granted
                return pa.chunked_array([pa.concat_arrays(chunks.chunks)])
    return chunks


def number_dtype(kind: Any) -> np.dtype[Any] | None:
    """What numbers, and the integers behind times and short decimals, are stored as, or None."""
    if kind.num_fields:
        return None
    is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
    if is_time or (pa.types.is_decimal(kind) and kind.byte_width <= 8):
        return np.dtype(f"i{kind.byte_width}")
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return None


def offset_dtype(kind: Any) -> type[np.signedinteger[Any]]:
    is_large = isinstance(kind, pa.LargeListType | pa.LargeListViewType)
    return np.int64 if is_large or kind in (pa.large_string(), pa.large_binary()) else np.int32


def no_c_form(kind: Any, path: str) -> str:
    where = f"the column `{path.removeprefix('.')}`" if path else "the data"
    return (
        f"{where} has the Arrow type {kind}, which has no C form. Cast it, say to float64, or "
        "leave it out."
    )


def _column(array: Any, target: Target) -> Any:
    kind, rows = array.type, len(array)
    if not rows:  # it need not have any buffers
        return _none(kind)
    if (labels := target.labels()) and labels.apply_to(kind):
        return labels.column(array, target.path)
    if isinstance(kind, pa.BaseExtensionType):
        column = _column(array.storage, target)
        if kind.extension_name in _TENSORS:
            (column.values if isinstance(column, Nullable) else column).tensor = _tensor(kind)
        return _with_unit(column, unit_of(kind))
    if pa.types.is_union(kind) and kind.num_fields:
        return _union(array, target)
    if pa.types.is_null(kind):
        return _nulls(rows)
    if pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends.to_numpy(), array.offset + np.arange(rows), "right")
        return _decoded(array.values, runs, None, target)
    bitmap = array.buffers()[0] if array.null_count else None
    valid = None if bitmap is None else _bits(bitmap, array.offset, rows)
    return Nullable.of(_values(array, valid, target), valid)


def _tensor(kind: Any) -> Tensor:
    """pyarrow shows the permutation of a tensor of variable shape only in the type's text."""
    listed = re.search(r"permutation=\[([\d, ]+)\]", str(kind))
    permutation = list(map(int, listed[1].split(","))) if listed else []
    return Tensor(tuple(getattr(kind, "shape", ())), permutation)


def _union(array: Any, target: Target) -> Any:
    """A union has no nulls of its own, so a row is null where its child is."""
    kind, rows, first, buffers = array.type, len(array), array.offset, array.buffers()
    positions = np.full(256, -1, np.int8)
    positions[kind.type_codes] = range(kind.num_fields)
    indices = positions[_numbers(buffers[1], np.uint8)[first : first + rows]]
    offsets = _numbers(buffers[2], np.int32)[first : first + rows] if kind.mode == "dense" else None
    children = [_column(array.field(i), target.member(field.name)) for i, field in enumerate(kind)]
    within = np.arange(rows) if offsets is None else offsets
    sizes = np.array([*map(len, children), 0])
    if ((within < 0) | (within >= sizes[indices])).any():
        raise BadValue("a row of an Arrow union lies outside its children.")
    valid = np.ones(rows, np.bool_)
    for index, child in enumerate(children):
        if isinstance(child, Nullable):
            children[index], chosen = child.values, indices == index
            valid[chosen] = child.valid[within[chosen]]
    is_by_position = all(field.name == f"_{i}" for i, field in enumerate(kind))  # as we export them
    return Nullable.of(
        Choices(indices, children, offsets, is_by_position), None if valid.all() else valid
    )


def _with_unit(column: Any, unit: Unit | None) -> Any:
    if isinstance(column, Nullable):
        return Nullable(_with_unit(column.values, unit), column.valid)
    return Scaled(column, unit) if unit and isinstance(column, np.ndarray) else column


def _none(kind: Any) -> Blank:
    """No rows. Columns must still be fields."""
    if not pa.types.is_struct(kind):
        return Blank(0)
    return _table(0, kind, [Blank(0)] * kind.num_fields)


def _table(rows: int, kind: Any, columns: list[Any]) -> Table:
    titles = tuple(kind.names)
    return Table(rows, dict(zip(_member_names(titles), columns, strict=True)), titles)


_member_names = functools.lru_cache(maxsize=256)(member_names)


def _nulls(rows: int) -> Nullable:
    return Nullable(Blank(rows), np.zeros(rows, np.bool_))


def _bits(buffer: Any, first: int, count: int) -> Flags:
    byte, bit = divmod(first, 8)
    flags = np.unpackbits(_numbers(buffer, np.uint8)[byte:], count=bit + count, bitorder="little")
    return flags[bit:].view(np.bool_)


def _values(array: Any, valid: Flags | None, target: Target) -> Any:
    kind, rows, first = array.type, len(array), array.offset
    if pa.types.is_struct(kind):
        columns = [_column(array.field(i), target.member(f.name)) for i, f in enumerate(kind)]
        return _table(rows, kind, columns)
    if pa.types.is_fixed_size_list(kind):
        values = array.values.slice(first * kind.list_size, rows * kind.list_size)
        return Fixed(_column(values, target), kind.list_size, rows)
    buffers = array.buffers()

    def own(index: int, dtype: Any, extra: int = 0) -> NDArray[Any]:
        return _numbers(buffers[index], dtype)[first : first + rows + extra]

    if (dtype := number_dtype(kind)) is not None:
        return _with_unit(own(1, dtype), unit_of(kind))
    if pa.types.is_decimal(kind):
        words = kind.byte_width // 8
        counts = _numbers(buffers[1], np.uint64)[first * words : (first + rows) * words]
        return _with_unit(counts.reshape(rows, words), unit_of(kind))
    if pa.types.is_boolean(kind):
        return _bits(buffers[1], first, rows)
    if pa.types.is_dictionary(kind):
        return _decoded(array.dictionary, own(1, number_dtype(kind.index_type)), valid, target)
    if pa.types.is_fixed_size_binary(kind):
        width = kind.byte_width
        data = _numbers(buffers[1], np.uint8)[first * width : (first + rows) * width]
        return Fixed(data, width, rows)
    if isinstance(kind, LIST_VIEW_TYPES):
        starts = own(1, offset_dtype(kind))
        return Lists(_column(array.values, target), starts, starts + own(2, offset_dtype(kind)))
    if isinstance(kind, LIST_TYPES):
        values, offsets = array.values, own(1, offset_dtype(kind), 1)
        if values.null_count or number_dtype(values.type) is None:
            # Slices share these values, and each must cost only as much as its own part of them.
            low, high = int(offsets[0]), int(offsets[-1])
            values, offsets = values.slice(low, high - low), offsets - low if low else offsets
        elements = _column(values, target)
        if isinstance(kind, pa.MapType) and isinstance(elements, Table):
            elements.holds_entries = True
        return Lists.from_offsets(elements, offsets)
    if kind not in TEXT_TYPES + BYTES_TYPES:
        raise BadValue(no_c_form(kind, target.path))
    content: Content = "text" if kind in TEXT_TYPES else "bytes"
    if kind in VIEW_TYPES:
        return _views(own(1, _VIEW), buffers[2:], valid, content)
    data = _numbers(buffers[2], np.uint8)
    return Lists.from_offsets(data, own(1, offset_dtype(kind), 1), content)


def _numbers(buffer: Any, dtype: Any) -> NDArray[Any]:
    data = b"" if buffer is None else buffer
    return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)


def _decoded(dictionary: Any, indices: NDArray[Any], valid: Flags | None, target: Target) -> Any:
    if not len(dictionary):  # under a null parent, Arrow's builders write index 0 even then
        return _nulls(len(indices))
    if valid is not None:
        indices = indices * valid
    if indices.min() < 0 or indices.max() >= len(dictionary):
        raise BadValue(f"an index lies outside its Arrow dictionary of {len(dictionary)} values.")
    return select(_column(dictionary, target), indices)


def _views(views: NDArray[Any], buffers: list[Any], valid: Flags | None, content: Content) -> Lists:
    """Short strings lie in their views, and the others in any of several buffers."""
    lengths = views["length"] if valid is None else views["length"] * valid
    starts = views.ctypes.data + _VIEW.fields["prefix"][1] + np.arange(len(views)) * _VIEW.itemsize  # type: ignore[index]
    long = np.flatnonzero(lengths > _LONGEST_INLINE)
    table = np.array([(b.address, b.size) if b else (0, 0) for b in [*buffers, None]], np.int64)
    which = np.minimum(views["buffer"][long].view(np.uint32), len(buffers))
    offsets = views["offset"][long].astype(np.int64)
    if lengths.min() < 0 or ((offsets < 0) | (offsets + lengths[long] > table[which, 1])).any():
        raise BadValue("an Arrow string view lies outside its buffers.")
    starts[long] = table[which, 0] + offsets
    lowest = int(starts.min())
    starts -= lowest
    stops = starts + lengths
    span = pa.foreign_buffer(lowest, int(stops.max()), (views, buffers))  # read only where rows lie
    return Lists(_numbers(span, np.uint8), starts, stops, None, content)
