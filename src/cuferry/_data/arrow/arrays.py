"""Arrow arrays over NumPy's memory.

Each `kind` is the type that the data had when it was uploaded, or None. It is restored as far as
the values still fit it: a kernel may have lengthened rows or filled nulls.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cuferry._packing.inputs.arrow import LIST_VIEW_TYPES, VIEW_TYPES, offset_dtype
from cuferry._packing.inputs.columns import Flags, Integers
from cuferry._packing.reading.columns import copy_numbers
from cuferry._schema.arrow_types import Record, stored_type

_LARGEST_OFFSET = 2**31 - 1  # of the types that are not "large"
_LARGE_STRINGS = (pa.large_binary(), pa.large_string())


def allocate(count: int, dtype: Any) -> NDArray[Any]:
    """From Arrow's pool, whose pages are reused and so need not be faulted in again."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype, count)


def from_buffers(
    kind: Any, rows: int, valid: Flags | None, *buffers: NDArray[Any], children: Any = None
) -> Any:
    bitmap = None if valid is None or valid.all() else pa.py_buffer(_bits(valid))
    own = [bitmap, *map(pa.py_buffer, buffers)]
    return pa.Array.from_buffers(kind, rows, own, children=children)


def _bits(flags: Flags) -> NDArray[np.uint8]:
    return np.packbits(flags, bitorder="little")


def numbers(values: NDArray[Any], valid: Flags | None, kind: Any) -> Any:
    rows = len(values)
    if values.dtype.kind == "b":
        if kind == pa.null() and valid is not None and not valid.any():
            return pa.nulls(rows)
        return from_buffers(pa.bool_(), rows, valid, _bits(values))
    if values.dtype.kind == "c":
        parts = {"real": numbers(values.real, None, None), "imag": numbers(values.imag, None, None)}
        return structs(parts, rows, valid, None)
    if values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    if not (values.flags.c_contiguous and values.flags.aligned):
        values, column = allocate(rows, values.dtype), values
        copy_numbers(values, column)
    return from_buffers(kind or pa.from_numpy_dtype(values.dtype), rows, valid, values)


def strings(
    data: NDArray[np.uint8], offsets: Integers, valid: Flags | None, kind: Any, *, text: bool
) -> Any:
    """Views come out plain, for `encoded` to convert."""
    offsets = _in_width(offsets, kind)
    plain = (pa.binary(), pa.string()) if offsets.itemsize == 4 else _LARGE_STRINGS
    return from_buffers(plain[text], len(offsets) - 1, valid, offsets, data)


def _in_width(offsets: Integers, kind: Any) -> Integers:
    dtype = np.int64 if offsets[-1] > _LARGEST_OFFSET else offset_dtype(kind)
    return offsets.astype(dtype, copy=False)


def _item(kind: Any, values: Any) -> Any:
    has_item = kind is not None and kind.num_fields
    return _field(kind.field(0), values) if has_item else pa.field("item", values.type)


def _field(recorded: Any, values: Any) -> Any:
    return recorded.with_type(values.type).with_nullable(recorded.nullable or values.null_count > 0)


def lists(values: Any, offsets: Integers, valid: Flags | None, kind: Any) -> Any:
    offsets, rows, item = _in_width(offsets, kind), len(offsets) - 1, _item(kind, values)
    is_large, buffers = offsets.itemsize == 8, [offsets]
    if isinstance(kind, pa.FixedSizeListType | pa.FixedSizeBinaryType) and not len(values):
        if isinstance(kind, pa.FixedSizeListType):  # of no elements, which C cannot embed
            return fixed_lists(values, 0, rows, valid, kind)
        return from_buffers(kind, rows, valid, np.empty(0, np.uint8))
    if isinstance(kind, LIST_VIEW_TYPES):
        kind = pa.large_list_view(item) if is_large else pa.list_view(item)
        buffers.append(np.diff(offsets))
    elif isinstance(kind, pa.MapType) and not (is_large or _has_null_keys(values)):
        kind = kind if item.type == kind.field(0).type else _map_of(item.type, kind.keys_sorted)
    else:
        kind = pa.large_list(item) if is_large else pa.list_(item)
    return from_buffers(kind, rows, valid, *buffers, children=[values])


def _has_null_keys(entries: Any) -> bool:
    return bool(entries.null_count or entries.field(0).null_count)


def _map_of(entry: Any, keys_sorted: bool) -> Any:
    return pa.map_(entry.field(0), entry.field(1), keys_sorted)


def fixed_lists(values: Any, width: int, rows: int, valid: Flags | None, kind: Any) -> Any:
    return from_buffers(pa.list_(_item(kind, values), width), rows, valid, children=[values])


def structs(members: Mapping[Any, Any], rows: int, valid: Flags | None, kind: Any) -> Any:
    children = list(members.values())
    if kind is None:
        fields = [pa.field(name, values.type) for name, values in members.items()]
    else:
        fields = list(map(_field, kind, children))
    return from_buffers(pa.struct(fields), rows, valid, children=children)


def maps(entries: Any, offsets: Integers, valid: Flags | None) -> Any:
    kind = pa.map_(*(field.type for field in entries.type))
    return lists(
        structs(dict(enumerate(entries.flatten())), len(entries), None, kind.field(0).type),
        offsets,
        valid,
        kind,
    )


def unions(indices: NDArray[Any], children: list[Any], kind: Any) -> Any:
    """The children of a sparse one have every row, and those of a dense one only their own."""
    if kind is None:
        kind = pa.dense_union([pa.field(f"_{i}", child.type) for i, child in enumerate(children)])
    buffers = [np.array(kind.type_codes, np.int8)[indices]]
    if kind.mode == "dense":
        buffers.append(np.empty(len(indices), np.int32))
        for index, child in enumerate(children):
            buffers[1][indices == index] = np.arange(len(child))
    kind = pa.union(list(map(_field, kind, children)), kind.mode, kind.type_codes)
    return from_buffers(kind, len(indices), None, *buffers, children=children)


def tensors(data: Any, shapes: NDArray[Any], valid: Flags | None) -> Any:
    """Arrow's tensors of variable shape, or their storage if its library lacks that type."""
    rows, rank = shapes.shape
    fits = shapes.max(initial=0) <= _LARGEST_OFFSET
    extents = numbers(shapes.astype(np.int32 if fits else np.uint64).reshape(-1), None, None)
    members = {"data": data, "shape": fixed_lists(extents, rank, rows, None, None)}
    storage = structs(members, rows, valid, None)
    if not (fits and pa.types.is_list(data.type) and pa.types.is_primitive(data.type.value_type)):
        return storage
    # pyarrow has no function that makes the type, but it knows a field that names it.
    name = {"ARROW:extension:name": "arrow.variable_shape_tensor", "ARROW:extension:metadata": "{}"}
    schema = pa.schema([pa.field("", storage.type, metadata=name)])
    return encoded(storage, pa.ipc.read_schema(schema.serialize()).types[0])


def table(rows: Any, record: Record | None) -> Any:
    found = pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])
    return found.replace_schema_metadata(record.metadata) if record and record.metadata else found


def encoded(values: Any, kind: Any, categories: Any = None) -> Any:
    """The inverse of `stored_type`, for the values."""
    if isinstance(kind, pa.BaseExtensionType):
        storage = encoded(values, kind.storage_type)
        fits = storage.type == kind.storage_type
        return pa.ExtensionArray.from_storage(kind, storage) if fits else storage
    if isinstance(kind, pa.DictionaryType):
        return _dictionary(values, kind, categories)
    if isinstance(kind, pa.RunEndEncodedType):
        return _runs(values, kind)
    return values.cast(kind) if kind in VIEW_TYPES and values.nbytes <= _LARGEST_OFFSET else values


def _dictionary(values: Any, kind: Any, categories: Any) -> Any:
    """The categories keep their order, and values that kernels brought in follow them."""
    valid = values.is_valid().to_numpy(zero_copy_only=False)
    known = values[:0] if categories is None else categories.drop_null().cast(values.type)
    both = pa.concat_arrays([known, values])
    present = np.flatnonzero(np.concatenate([np.ones(len(known), np.bool_), valid]))
    numbers = np.zeros(len(both), np.int64)
    numbers[present], firsts = _numbered(both if valid.all() else both.take(present))
    indices, categories = pa.array(numbers[len(known) :], mask=~valid), both.take(present[firsts])
    index_type = kind.index_type
    if len(categories) - 1 > _largest(index_type):
        index_type = pa.int32() if len(categories) <= _LARGEST_OFFSET else pa.int64()
    return pa.DictionaryArray.from_arrays(
        indices.cast(index_type), encoded(categories, kind.value_type), ordered=kind.ordered
    )


def _numbered(values: Any) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Numbers equal values alike, in the order of their first rows; and gives those rows."""
    if pa.types.is_struct(values.type):  # such as pandas' intervals
        numbers = np.zeros(len(values), np.int64)
        for field in values.flatten():
            numbers, _ = _numbered(pa.array(numbers * len(values) + _numbered(field)[0]))
    elif (
        stored_type(values.type) != values.type
        or pa.types.is_nested(values.type)
        or pa.types.is_null(values.type)
    ):
        numbers = np.arange(len(values))
    else:
        if pa.types.is_decimal(values.type):  # Arrow cannot hash the short ones
            values = values.view(pa.binary(values.type.byte_width))
        numbers = values.dictionary_encode("encode").indices.to_numpy().astype(np.int64)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def _largest(integer: Any) -> int:
    return int(2 ** (integer.bit_width - pa.types.is_signed_integer(integer)) - 1)


def _runs(values: Any, kind: Any) -> Any:
    """Each value is a run of its own, which is valid for values of any type."""
    fits = len(values) <= _largest(kind.run_end_type)
    ends = pa.array(np.arange(1, len(values) + 1), kind.run_end_type if fits else pa.int64())
    return pa.RunEndEncodedArray.from_arrays(ends, encoded(values, kind.value_type))
