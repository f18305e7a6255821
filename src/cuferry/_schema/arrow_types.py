"""The Arrow type that a layout remembers, as text that compares and pickles like any other.

Importing this loads pyarrow.
"""

from __future__ import annotations

import base64
import dataclasses
import functools
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from cuferry._schema import units
from cuferry._schema.layouts import FixedArray, Layout, Optional, Scalar, Span, Struct, Variant
from cuferry._schema.units import Unit

_Recording = TypeVar("_Recording", bound=Scalar | FixedArray | Span | Struct | Variant)


# A stream loses the names within a map, and pyarrow cannot name a map's entries, so such types are
# kept as they came.
_with_own_names: dict[str, Any] = {}


class Record(NamedTuple):
    type: Any
    metadata: dict[bytes, bytes] | None  # of a table
    categories: Any  # the values of a dictionary in their order, or None


def remembering(layout: _Recording, record: Record) -> _Recording:
    try:
        text = _format(record)
        if str(_parse(text).type) != str(record.type):
            text = _format(record, str(record.type))
            _with_own_names.setdefault(text, record.type)
    except (pa.ArrowException, TypeError):  # streams garble a dictionary of an extension type
        if not isinstance(record.type, pa.StructType):
            return layout
        names_alone = pa.struct([field.with_type(pa.bool_()) for field in record.type])
        text = _format(record._replace(type=names_alone))
    return dataclasses.replace(layout, arrow_type=text)


def _format(record: Record, title: str = "") -> str:
    """An Arrow stream with no rows. Its second column is a library's type for the categories."""
    kind, categories, extension = record.type, record.categories, []
    if isinstance(kind, pa.DictionaryType) and isinstance(kind.value_type, pa.ExtensionType):
        extension = [pa.array([], kind.value_type)]
        kind = pa.dictionary(kind.index_type, kind.value_type.storage_type, kind.ordered)
        categories = None if categories is None else categories.storage
    sink = pa.BufferOutputStream()
    schema = pa.schema([(title, kind), *(("", e.type) for e in extension)], record.metadata)
    with pa.ipc.new_stream(sink, schema) as stream:
        if categories is not None:
            indices = pa.array([], kind.index_type)
            column = pa.DictionaryArray.from_arrays(indices, categories, ordered=kind.ordered)
            stream.write_batch(pa.record_batch([column, *extension], schema))
    return base64.b64encode(sink.getvalue()).decode()


def record_of(layout: Layout) -> Record | None:
    if isinstance(layout, Optional):
        return record_of(layout.value)
    text = getattr(layout, "arrow_type", "")
    return _parse(text) if text else None


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> Record:
    stream = pa.ipc.open_stream(base64.b64decode(text))
    categories = next((batch.column(0).dictionary for batch in stream), None)
    kind, *extension = stream.schema.types
    if extension:
        kind = pa.dictionary(kind.index_type, extension[0], kind.ordered)
    return Record(_with_own_names.get(text, kind), stream.schema.metadata, categories)


def stored_type(kind: Any) -> Any:
    """The type of the values themselves, under any extension, dictionary or runs."""
    while True:
        if isinstance(kind, pa.BaseExtensionType):
            kind = kind.storage_type
        elif isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
            kind = kind.value_type
        else:
            return kind


def unit_of(kind: Any) -> Unit | None:
    """What the integers behind a type count, if they are more than plain numbers."""
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return unit_of(kind.value_type)
    if isinstance(kind, pa.ExtensionType) and pa.types.is_signed_integer(kind.storage_type):
        # Only its own library knows what it counts, as with pandas' periods.
        name = f"{kind.extension_name} {kind.__arrow_ext_serialize__().decode(errors='replace')}"
        return Unit(name, Fraction(1), name.rstrip())
    if isinstance(kind, pa.BaseExtensionType):
        return unit_of(kind.storage_type)
    if pa.types.is_decimal(kind):
        return units.decimal_unit(kind.precision, kind.scale)
    if pa.types.is_date(kind):
        return units.time_unit(units.TIME_STAMP, "D" if pa.types.is_date32(kind) else "ms")
    if pa.types.is_timestamp(kind):
        return units.time_unit(units.TIME_STAMP, kind.unit)
    if pa.types.is_time(kind):
        return units.time_unit(units.TIME_OF_DAY, kind.unit)
    return units.time_unit(units.DURATION, kind.unit) if pa.types.is_duration(kind) else None
