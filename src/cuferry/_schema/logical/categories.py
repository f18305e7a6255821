"""A categorical column that is stored as its codes, and remembers what they stand for."""

from __future__ import annotations

import functools
from typing import Any, Self

import numpy as np

from cuferry._errors import ConversionError
from cuferry._schema.layouts import Layout, Scalar
from cuferry._schema.logical.base import LogicalType


class Codes(LogicalType):
    """It downloads as the code. It takes categories, and integers as codes."""

    converts_uploads = True

    def __init__(self, layout: Scalar) -> None:
        self.layout = layout

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        return cls(layout) if isinstance(layout, Scalar) and layout.logical == ("codes",) else None

    @functools.cached_property
    def categories(self) -> Any:
        """An Arrow array."""
        from cuferry._schema.arrow_types import record_of

        record = record_of(self.layout)
        assert record
        return record.categories

    @functools.cached_property
    def _codes(self) -> dict[object, int]:
        return {label: code for code, label in enumerate(self.categories.to_pylist())}

    def conflict(self, other: LogicalType | None) -> str:
        if not isinstance(other, Codes) or other.layout.arrow_type == self.layout.arrow_type:
            return ""
        is_start = self.categories[: len(other.categories)].equals(other.categories)
        return "" if is_start else "its codes stand for other categories"

    def to_storage(self, value: Any) -> Any:
        if isinstance(value, int | np.integer):
            return value
        try:
            return self._codes[value]
        except (KeyError, TypeError):
            raise ConversionError(f"{value!r:.60} is not one of its categories.") from None
