"""Arrow's maps: a span of structs, each a key and a value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from cuferry._schema.layouts import Layout, Span, Struct
from cuferry._schema.logical.base import LogicalType, arrow_type_of


class ArrowMap(LogicalType):
    """It downloads as the structs, and also takes a mapping, or pairs as pyarrow gives them."""

    converts_uploads = True

    def __init__(self, entry: Struct) -> None:
        self.names = [field.name for field in entry.fields]

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        if not (isinstance(layout, Span) and isinstance(layout.element, Struct)):
            return None
        return cls(layout.element) if hasattr(arrow_type_of(layout), "key_field") else None

    def to_storage(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            value = list(value.items())
        if type(value) is not list or not value or not all(map(_is_pair, value)):
            return value
        return [dict(zip(self.names, pair, strict=True)) for pair in value]


def _is_pair(entry: object) -> bool:
    return type(entry) is tuple and len(entry) == 2
