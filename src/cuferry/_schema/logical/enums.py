"""Enums: their integers, which download as members."""

from __future__ import annotations

from typing import Any, Self

from cuferry._schema.classes import class_of
from cuferry._schema.layouts import Enum, Layout
from cuferry._schema.logical.base import LogicalType


class Enumeration(LogicalType):
    converts_downloads = True

    def __init__(self, cls: Any) -> None:
        self.members = {int(member): member for member in cls.__members__.values()}

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        return cls(class_of(layout)) if isinstance(layout, Enum) else None

    def from_storage(self, stored: int) -> Any:
        """A kernel may have written a value that no member has."""
        return self.members.get(stored, stored)
