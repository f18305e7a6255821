"""A categorical column that is stored as its codes, and remembers what they stand for."""

from __future__ import annotations

import functools
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._schema.layouts import Layout, Logical, Scalar
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.units import CODE, Unit

_AMBIGUOUS = (
    "its categories are numbers, so a plain integer could be a category or a code. Give a "
    "categorical, such as pandas.Categorical(values) or pandas.Categorical.from_codes(...)."
)


class Codes(LogicalType):
    """It downloads as the code. It takes categories, and integers as codes."""

    converts_uploads = True
    spelling: Logical = ("codes",)

    def __init__(self, layout: Scalar) -> None:
        self.layout = layout

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        is_own = isinstance(layout, Scalar) and layout.logical == cls.spelling
        return cls(cast(Scalar, layout)) if is_own else None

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
        return self._code_of(value)

    def _code_of(self, value: Any) -> int:
        try:
            return self._codes[value]
        except (KeyError, TypeError):
            raise ConversionError(f"{value!r:.60} is not one of its categories.") from None


class Code(int):
    """A downloaded code, which can be uploaded again since it is known not to be a category."""

    origin: Codes

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class CodesOfNumbers(Codes):
    """An integer could be mistaken for one of its categories, so it takes no plain ones."""

    converts_downloads, takes_stored_numbers = True, False
    spelling, unit = ("codes", "of numbers"), CODE

    def to_storage(self, value: Any) -> Any:
        if isinstance(value, Code):
            if not self.conflict(value.origin):
                return int(value)
            raise ConversionError("it is a code for other categories. Use to_arrow().")
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            raise ConversionError(_AMBIGUOUS)
        return self._code_of(value)

    def column_to_storage(self, counts: NDArray[Any], unit: Unit | None) -> NDArray[Any]:
        if unit != CODE:
            raise ConversionError(_AMBIGUOUS)
        return counts

    def from_storage(self, stored: int) -> Code:
        code = Code(stored)
        code.origin = self
        return code
