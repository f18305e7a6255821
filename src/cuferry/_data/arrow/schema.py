"""The C type of Arrow data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cuferry._errors import DataError
from cuferry._packing.inputs.arrow import (
    BYTES_TYPES,
    LIST_TYPES,
    TEXT_TYPES,
    Imported,
    check_depth,
    no_c_form,
    number_dtype,
)
from cuferry._packing.inputs.categories import Labels
from cuferry._packing.inputs.columns import (
    Choices,
    Chunked,
    Lists,
    Nullable,
    Table,
    has_nulls,
    select,
)
from cuferry._schema.annotations import arrange, layout_of
from cuferry._schema.arrow_types import Record, remembering
from cuferry._schema.layouts import (
    Field,
    FixedArray,
    Layout,
    Optional,
    Scalar,
    Span,
    Struct,
    Variant,
)
from cuferry._schema.limits import MOST_ALTERNATIVES
from cuferry._schema.logical.categories import Codes, CodesOfNumbers
from cuferry._schema.logical.decimals import decimal_layout
from cuferry._schema.names import member_names, unused_name
from cuferry._schema.scalars import dtype_of, scalar_of

ROW = "Row"
MOST_CATEGORY_BYTES = 1 << 14  # of an unordered dictionary whose order is worth remembering


def layout_for_schema(schema: Any) -> Struct:
    """The row type of any table with this schema: optional wherever the schema allows a null."""
    row = pa.field("", pa.struct(schema), nullable=False)
    check_depth(row.type)
    layout = _Inference({}).layout(row, _Sample(None, []), "", ROW, schema.metadata)
    assert isinstance(layout, Struct)
    return layout


def layout_for_data(data: Imported) -> Layout:
    """The element type of this data: optional only where a null occurs."""
    column, kind = data.column, data.chunks.type
    sample = _Sample(column.chunks if isinstance(column, Chunked) else [column], data.chunks.chunks)
    return _Inference(data.coded).layout(pa.field("", kind), sample, "", ROW, data.metadata)


class _Sample(NamedTuple):
    columns: Iterable[Any] | None  # the values that occur; None if only the schema is known
    arrays: list[Any]  # Arrow's own, for their dictionaries

    def without_nulls(self) -> tuple[bool, _Sample]:
        """Whether any value is null, and the other values."""
        if self.columns is None:
            return False, self
        found, rest = False, []
        for column in self.columns:
            if isinstance(column, Nullable):
                valid, column = column.valid, column.values
                if not valid.all():
                    found = True
                    column = select(column, np.flatnonzero(valid)) if has_nulls(column) else None
            if has_nulls(column):
                rest.append(column)
        return found, _Sample(rest, self.arrays)

    def member(self, index: int, name: str) -> _Sample:
        columns = self.columns and [c.columns[name] for c in self.columns if isinstance(c, Table)]
        return _Sample(columns, [array.field(index) for array in self.arrays])

    def alternative(self, index: int) -> _Sample:
        columns = self.columns and [
            select(c.aligned(index), np.flatnonzero(c.indices == index))
            for c in self.columns
            if isinstance(c, Choices) and (c.indices == index).any()
        ]
        return _Sample(columns, [array.field(index) for array in self.arrays])

    def elements(self) -> _Sample:
        columns = self.columns and [
            c.flattened() if isinstance(c, Lists) else c.values for c in self.columns
        ]
        return _Sample(columns, [array.values for array in self.arrays])


class _Inference:
    def __init__(self, coded: dict[str, Labels]) -> None:
        self.coded = coded
        self.taken: set[str] = set()

    def layout(
        self, field: Any, sample: _Sample, path: str, name: str, metadata: Any = None
    ) -> Layout:
        """`name` is for the first struct in it."""
        is_optional, sample = sample.without_nulls()
        is_optional |= sample.columns is None and field.nullable
        if path in self.coded and pa.types.is_dictionary(field.type):
            codes = _codes(field.type, self.coded[path].values)
            return Optional(codes) if is_optional else codes
        layout = self._value(field.type, sample, path, name)
        if metadata or field.type != _implied_type(layout) or not _has_usual_item(field.type):
            record = Record(field.type, metadata, _categories(field.type, sample.arrays))
            layout = remembering(layout, record)
        if isinstance(layout, Struct):
            layout = _interned(layout.name, tuple(layout.fields), layout.arrow_type)
        return Optional(layout) if is_optional or pa.types.is_null(field.type) else layout

    def _value(
        self, kind: Any, sample: _Sample, path: str, name: str
    ) -> Scalar | FixedArray | Span | Struct | Variant:
        if isinstance(kind, pa.BaseExtensionType):
            stored = sample._replace(arrays=[array.storage for array in sample.arrays])
            return self._value(kind.storage_type, stored, path, name)
        if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
            return self._value(kind.value_type, sample._replace(arrays=[]), path, name)
        if pa.types.is_decimal(kind):
            return decimal_layout(kind.byte_width, kind.precision, kind.scale)
        if (dtype := number_dtype(kind)) is not None:
            return scalar_of(dtype)
        if pa.types.is_boolean(kind) or pa.types.is_null(kind):
            return scalar_of(np.bool_)
        if kind in TEXT_TYPES + BYTES_TYPES:
            span = layout_of(str if kind in TEXT_TYPES else bytes)
            assert isinstance(span, Span)
            return span
        if pa.types.is_fixed_size_binary(kind):
            return _sequence(scalar_of(np.uint8), kind.byte_width)
        if isinstance(kind, (*LIST_TYPES, pa.FixedSizeListType)):
            element = self.layout(kind.field(0), sample.elements(), path, name)
            return _sequence(element, getattr(kind, "list_size", 0))
        if pa.types.is_union(kind) and 0 < kind.num_fields <= MOST_ALTERNATIVES:
            return self._variant(kind, sample, path, name)
        if not pa.types.is_struct(kind):
            raise DataError(no_c_form(kind, path))
        names = member_names([field.name for field in kind])
        name = unused_name(name, self.taken)
        self.taken |= {name, *names}  # a member would hide a struct of its name
        members = []
        for index, (field, member) in enumerate(zip(kind, names, strict=True)):
            inner = f"{path}.{field.name}", f"{name}_{member}"
            members.append(
                Field(member, self.layout(field, sample.member(index, member), *inner), 0)
            )
        return Struct(name, fields=members)

    def _variant(self, kind: Any, sample: _Sample, path: str, name: str) -> Variant:
        """A null in a child counts as the union's own."""
        alternatives, names = [], member_names([field.name for field in kind])
        for index, (field, member) in enumerate(zip(kind, names, strict=True)):
            field = field.with_nullable(pa.types.is_null(field.type))
            inner = f"{path}.{field.name}", f"{name}_{member.lstrip('_')}"
            alternatives.append(self.layout(field, sample.alternative(index), *inner))
        return Variant(tuple(alternatives))


def _codes(kind: Any, categories: Any) -> Scalar:
    """Chunks with categories of their own may together need a wider index."""
    index = number_dtype(kind.index_type)
    assert index is not None
    index = index if len(categories) - 1 <= np.iinfo(index).max else np.dtype(np.int64)
    kind = pa.dictionary(pa.from_numpy_dtype(index), kind.value_type, kind.ordered)
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    are_numbers = any(test(categories.type) for test in tests)
    is_ambiguous = are_numbers and categories.to_pylist() != list(range(len(categories)))
    logical = CodesOfNumbers if is_ambiguous else Codes
    layout = dataclasses.replace(scalar_of(index), logical=logical.spelling)
    return remembering(layout, Record(kind, None, categories))


@functools.lru_cache(maxsize=256)
def _interned(name: str, fields: tuple[Field, ...], arrow_type: str) -> Struct:
    """Like data gets the same struct, and with it the same class and plan."""
    return arrange(Struct(name, fields=list(fields), arrow_type=arrow_type))


def _sequence(element: Layout, count: int) -> FixedArray | Span:
    holds_numbers = isinstance(element, Scalar) or (
        isinstance(element, FixedArray) and element.form == "array"
    )
    form: Any = "array" if holds_numbers else "list"
    return FixedArray(element, count, form) if count else Span(element, form=form)


def _implied_type(layout: Layout) -> Any:
    """What a simple layout goes to Arrow as if it remembers nothing; None for the others."""
    match layout:
        case Scalar(arrow_type="", logical=()):
            return pa.from_numpy_dtype(dtype_of(layout))
        case Span(form="str" | "bytes", arrow_type=""):
            return pa.string() if layout.form == "str" else pa.binary()
        case Span(arrow_type="") if (element := _implied_type(layout.element)) is not None:
            return pa.list_(element)
    return None


def _has_usual_item(kind: Any) -> bool:
    """Types compare equal whatever the field of a list is called."""
    return not kind.num_fields or (kind.field(0).name == "item" and not kind.field(0).metadata)


def _categories(kind: Any, arrays: list[Any]) -> Any:
    if not (pa.types.is_dictionary(kind) and arrays) or pa.types.is_nested(kind.value_type):
        return None
    dictionary = arrays[0].dictionary
    return dictionary if kind.ordered or dictionary.nbytes <= MOST_CATEGORY_BYTES else None
