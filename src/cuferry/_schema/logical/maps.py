"""Maps, ours and Arrow's: a span of structs, each a key and a value."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Mapping
from typing import Any, Self

from cuferry._errors import ConversionError
from cuferry._schema.layouts import Enum, Layout, Span, Struct
from cuferry._schema.logical.base import LogicalType, arrow_type_of
from cuferry._schema.logical.enums import Enumeration
from cuferry._schema.templates import is_map

_KEY = operator.itemgetter(0)


class SortedMap(LogicalType):
    """`cf::map`. Python orders text by code point, which is also the order of its UTF-8."""

    converts_uploads = converts_downloads = fills_in = True

    def __init__(self, key: Layout, collection: object = "") -> None:
        self.cls = getattr(collections, str(collection), dict)
        self.key_name = "str" if isinstance(key, Span) else key.name
        self.enum = Enumeration(key) if isinstance(key, Enum) else None

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        match layout:
            case Span(element=Struct(fields=[key, _])) if is_map(layout):
                return cls(key.layout, *layout.logical[1:2])
        return None

    def to_storage(self, value: Any) -> Any:
        pairs: Any
        if type(value) is dict or isinstance(value, Mapping):
            pairs, may_repeat = value.items(), False
        elif isinstance(value, list | tuple) and all(map(_is_pair, value)):
            pairs, may_repeat = value, True
        elif hasattr(
            value, "_select"
        ):  # on the device, where only a whole map is sure of its order
            entries = value._select()
            if not is_map((entries.origin or entries).layout):
                raise ConversionError(f"expected a whole map, but got {entries.describe()}.")
            return value
        else:
            found = "None" if value is None else f"a {type(value).__name__}"
            raise ConversionError(f"expected a mapping or a list of pairs, but got {found}.")
        if self.enum and self.enum.converts_uploads:
            pairs, may_repeat = [(self.enum.to_storage(key), item) for key, item in pairs], True
        try:
            entries = sorted(pairs, key=_KEY)
        except (TypeError, ValueError):
            found = ", ".join(sorted({type(key).__name__ for key, _ in pairs}))
            raise ConversionError(f"expected keys of `{self.key_name}`, but got {found}.") from None
        if may_repeat:
            _refuse_repeats(entries)
        return entries

    def from_storage(self, stored: Any) -> Any:
        return self.cls()

    def fill_in(self, value: Any, stored: Any) -> None:
        keys = list(map(_KEY, stored))
        ranks = list(map(self.enum.to_storage, keys)) if self.enum else keys
        if not all(ascends := list(map(operator.lt, ranks, ranks[1:]))):
            first, second = keys[(at := ascends.index(False)) : at + 2]
            found = f"{first!r} twice" if first == second else f"{first!r} before {second!r}"
            raise ConversionError(
                f"it has the key {found}, so `find` may miss. A kernel that writes keys must leave "
                "them distinct and in order. to_arrow() gives the entries as they are."
            )
        value.update(stored if self.cls is dict else dict(stored))  # a Counter would count pairs


def _refuse_repeats(ordered: list[Any]) -> None:
    for (first, _), (second, _) in itertools.pairwise(ordered):
        if first == second:
            raise ConversionError(f"it has the key {first!r} twice.")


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
