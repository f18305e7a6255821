"""Enums: their integers, which download as members."""

from __future__ import annotations

import contextlib
import enum
import functools
from typing import Any, Self, cast

import numpy as np

from cuferry._errors import ConversionError
from cuferry._schema.classes import class_of
from cuferry._schema.layouts import Enum, Layout
from cuferry._schema.logical.base import LogicalType


class Enumeration(LogicalType):
    """It takes members, their values, and the stored integers."""

    converts_downloads = True

    def __init__(self, layout: Enum) -> None:
        self.cls = cast(Any, class_of(layout))
        self.converts_uploads = not issubclass(class_of(layout), int)
        named = self.cls.__members__
        if self.converts_uploads:  # by name, since the class may be newer than a pickle's layout
            pairs = [(named[name], number) for name, number in layout.members]
        else:
            pairs = [(member, int(member)) for member in named.values()]
        self.members = {number: member for member, number in pairs}
        self.numbers = {member.name: number for member, number in pairs}

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        return cls(layout) if isinstance(layout, Enum) else None

    def to_storage(self, value: Any) -> Any:
        if type(value) is not self.cls:
            if isinstance(value, int | np.integer) and not isinstance(value, enum.Enum):
                return value
            try:
                value = self.cls(value)
            except (ValueError, TypeError):
                found = repr(value)[:60] if isinstance(value, str | enum.Enum) else None
                raise ConversionError(
                    f"expected a member of {self.cls.__name__}, but got "
                    f"{found or 'a ' + type(value).__name__}."
                ) from None
        if isinstance(value, enum.Flag):
            return value.value
        if value._name_ not in self.numbers:
            raise ConversionError(f"{value!r} was not a member when this data was stored.")
        return self.numbers[value._name_]

    def from_storage(self, stored: int) -> Any:
        """A kernel may have written a value that no member has."""
        if (member := self.members.get(stored)) is not None:
            return member
        if issubclass(self.cls, enum.Flag):
            with contextlib.suppress(ValueError):
                if getattr(flags := self.cls(stored), "value", None) == stored:
                    return flags
        return stored


@functools.lru_cache(maxsize=256)
def labels_of(layout: Enum) -> dict[str, int]:
    """The text that stands for each number: members' names, and their values that are text."""
    logical = Enumeration(layout)
    values = {m.value: n for n, m in logical.members.items() if isinstance(m.value, str)}
    return logical.numbers | values
