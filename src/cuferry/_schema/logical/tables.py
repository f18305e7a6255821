"""The rows of a table: a struct whose members have safe names, and remember their columns' own."""

from __future__ import annotations

from typing import Self

from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.logical.base import LogicalType, arrow_type_of


class TableRow(LogicalType):
    def __init__(self, titles: dict[str, str]) -> None:
        self.titles = titles  # by member, in their order

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        if not isinstance(layout, Struct) or (kind := arrow_type_of(layout)) is None:
            return None
        from cuferry._schema.arrow_types import stored_type

        return cls(dict(zip((f.name for f in layout.fields), stored_type(kind).names, strict=True)))

    def conflict(self, other: LogicalType) -> str:
        for member, title in other.titles.items() if isinstance(other, TableRow) else ():
            if self.titles.get(member, title) != title:
                return f"its `{member}` is the column `{title}`, not `{self.titles[member]}`"
        return ""
