"""Variants: which alternative a value goes to."""

from __future__ import annotations

import functools
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cuferry._errors import ConversionError
from cuferry._schema.fitting import EXACT, fit, is_live_struct, is_wide_int
from cuferry._schema.layouts import Layout, Scalar, Variant
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.scalars import dtype_of
from cuferry._schema.traversal import difference

_ZEROS = {"bool": False, "float": 0.0, "bfloat": 0.0, "complex": 0j}
_differ = functools.lru_cache(maxsize=256)(difference)


@dataclass(slots=True)
class Alternative:
    """A value with its index, which the value alone may not show, as an empty list does not."""

    variant: Variant
    index: int
    value: Any


class Choice(LogicalType):
    """The alternative that fits best is chosen, and of several that fit as well, the first."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.by_class: dict[type, int] = {}  # where the class decides, but for ints beyond 64 bits
        self._by_width: dict[object, int] = {}
        # A number comes back as NumPy's where Python's would stand for another alternative.
        self.number_classes = list(map(self._number_class, range(len(variant.alternatives))))

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        return cls(layout) if isinstance(layout, Variant) else None

    def choose(self, value: Any) -> tuple[int, Any]:
        """The index, and the value to store."""
        if type(value) is Alternative:
            if value.variant is self.variant or not _differ(self.variant, value.variant):
                return value.index, value.value
            value = value.value
        if type(value) is np.ndarray and not value.ndim:
            value = value[()]
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64)
        # Whether an integer fits depends only on its sign and its number of bits.
        width = is_integer and (type(value), value < 0, max(int(value), ~int(value)).bit_length())
        if (known := self._by_width.get(width)) is not None:
            return known, value
        fits = [fit(each, value, depth=0) for each in self.variant.alternatives]
        if (max(fits) == EXACT and not is_wide_int(value)) or sum(map(bool, fits)) == 1:
            index = self.by_class[type(value)] = fits.index(max(fits))
            return index, value
        index = self.best_for(value)
        if is_integer:
            self._by_width[width] = index
        elif not (isinstance(value, Sized) or is_live_struct(value)):
            self.by_class[type(value)] = index
        return index, value

    def best_for(self, value: Any, *more: Any, preferred: int = 0) -> int:
        """The alternative for all of these values."""
        fits = [min(fit(each, v) for v in (value, *more)) for each in self.variant.alternatives]
        if not any(fits):
            found = "None" if value is None else f"this {type(value).__name__}"
            remedy = " Make the type optional." if value is None else ""
            raise ConversionError(f"no alternative of `{self.variant.name}` takes {found}.{remedy}")
        return preferred if fits[preferred:][:1] == [max(fits)] else fits.index(max(fits))

    def _number_class(self, index: int) -> type | None:
        number = self.variant.alternatives[index]
        if not isinstance(number, Scalar) or number.logical:
            return None
        return None if self.best_for(_ZEROS.get(number.kind, 0)) == index else dtype_of(number).type
