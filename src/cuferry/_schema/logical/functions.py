"""Pointers to device functions, which are given and come back by name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from cuferry._errors import ConversionError, suggest
from cuferry._schema.layouts import Layout, Scalar, is_function_pointer
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.symbols import Function, symbol_at, tag_of


class FunctionPointer(LogicalType):
    """It uploads as a tag, which becomes an address when a module's kernel is given it."""

    converts_uploads = converts_downloads = True
    takes_stored_numbers = False

    def __init__(self, layout: Scalar) -> None:
        self._type = layout.name
        self._tags = {name: tag_of(Function(str(name), layout.name)) for name in layout.logical[1:]}

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        return cls(layout) if isinstance(layout, Scalar) and is_function_pointer(layout) else None

    def to_storage(self, value: Any) -> int:
        if value is None:
            return 0
        if not isinstance(value, str):
            raise ConversionError(
                "expected the name of a `__device__` function, or None, but got a "
                f"{type(value).__name__}."
            )
        if value not in self._tags:
            raise ConversionError(
                f"the module has no `__device__` function `{value}` that a `{self._type}` can "
                f"point to. {suggest(value, map(str, self._tags))}"
            )
        return self._tags[value]

    def from_storage(self, stored: int, hints: Iterable[str] = ()) -> str | None:
        if not stored:
            return None
        found = symbol_at(stored, hints)
        if not isinstance(found, Function) or found.pointer != self._type:
            raise ConversionError(
                f"{stored:#x} is not the address of a named function that a `{self._type}` can "
                "point to. A kernel has overwritten it, or set it to a lambda."
            )
        return found.name
