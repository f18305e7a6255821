"""The rows of a table: a struct whose members have safe names, and remember their columns' own."""

from __future__ import annotations

from typing import Self

from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.logical.base import LogicalType, arrow_type_of


class TableRow(LogicalType):
    def __init__(self, titles: list[str]) -> None:
        self.titles = titles  # in the order of the members

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        kind = arrow_type_of(layout) if isinstance(layout, Struct) else None
        if kind is None:
            return None
        from cuferry._schema.arrow_types import stored_type

        return cls(list(stored_type(kind).names))

    @property
    def meaning(self) -> str:
        return f"the columns {self.titles}"
