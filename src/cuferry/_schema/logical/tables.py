"""The rows of a table: a struct whose members have safe names, and remember their columns' own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from cuferry._errors import ConversionError
from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.logical.base import LogicalType, arrow_type_of


class TableRow(LogicalType):
    def __init__(self, titles: dict[str, str]) -> None:
        self.titles = titles  # by member, in their order
        self.members = {title: member for member, title in reversed(titles.items())}
        self.converts_uploads = any(member != title for member, title in titles.items())

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        if not isinstance(layout, Struct) or (kind := arrow_type_of(layout)) is None:
            return None
        from cuferry._schema.arrow_types import stored_type

        return cls(dict(zip((f.name for f in layout.fields), stored_type(kind).names, strict=True)))

    def to_storage(self, value: Any) -> Any:
        return self.renamed(value) if isinstance(value, Mapping) else value

    def renamed(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """By member, where a key is a column's title."""
        found = {self.members.get(key, key): value for key, value in fields.items()}
        if len(found) < len(fields):
            raise ConversionError("a column is given both by its title and by its member's name.")
        return found

    def conflict(self, other: LogicalType | None) -> str:
        for member, title in other.titles.items() if isinstance(other, TableRow) else ():
            if self.titles.get(member, title) != title:
                return f"its `{member}` is the column `{title}`, not `{self.titles[member]}`"
        return ""
