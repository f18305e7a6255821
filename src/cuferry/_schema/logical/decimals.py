"""Integers wider than NumPy's, and decimals, which a kernel sees as their scaled integers."""

from __future__ import annotations

import dataclasses
import decimal
import operator
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._schema import units
from cuferry._schema.layouts import FixedArray, Layout, Scalar
from cuferry._schema.logical.base import LogicalType
from cuferry._schema.scalars import scalar_of
from cuferry._schema.units import Unit


def wide_integer(size: int, *, signed: bool = True) -> FixedArray:
    """Of 16 or 32 bytes, stored as its 64-bit words."""
    name = "cf::int256" if size == 32 else "__int128" if signed else "unsigned __int128"
    words = scalar_of(np.uint64)
    return FixedArray(words, size // 8, "array", name, 16, logical=("integer", signed))


def decimal_layout(size: int, precision: int, scale: int) -> Scalar | FixedArray:
    integer = scalar_of(f"i{size}") if size <= 8 else wide_integer(size)
    return dataclasses.replace(integer, logical=("decimal", precision, scale))


class WideInteger(LogicalType):
    converts_uploads = converts_downloads = True
    takes_stored_numbers = False

    def __init__(self, size: int, signed: bool, name: str) -> None:
        self.size, self.signed = size, signed
        self.low = -(2 ** (8 * size - 1)) if signed else 0
        self.high = self.low + 256**size - 1
        self.unit: Unit = Unit("integer", Fraction(1), name)

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        match layout:
            case FixedArray(logical=("integer", signed)):
                return cls(layout.size, bool(signed), f"`{layout.name}`")
        return None

    def conflict(self, other: LogicalType | None) -> str:
        """Like any integer, a wide one may hold a decimal's."""
        return ""

    def to_storage(self, value: Any) -> Any:
        try:
            return self._stored(operator.index(value))
        except TypeError:
            found = type(value).__name__
            raise ConversionError(f"expected an integer, but got a {found}.") from None

    def _stored(self, integer: int) -> Any:
        if not self.low <= integer <= self.high:
            raise ConversionError(f"it is beyond the range of {self.unit.name}.")
        if self.size <= 8:
            return integer
        return np.frombuffer(integer.to_bytes(self.size, "little", signed=self.signed), np.uint64)

    def from_storage(self, stored: Any) -> Any:
        if self.size <= 8:
            return stored
        return int.from_bytes(stored.tobytes(), "little", signed=self.signed)

    def column_to_storage(self, counts: NDArray[Any], unit: Unit | None) -> NDArray[Any]:
        units.require_known_scale(unit)
        counts = units.from_words(counts)
        units.check_range(counts, self.low, self.high, self.unit.name)
        return units.to_words(counts, self.size)


class Decimals(WideInteger):
    """It takes Decimals and Python's integers by their value, and downloads as a Decimal."""

    def __init__(self, size: int, precision: int, scale: int) -> None:
        self.size, self.signed, self.scale = size, True, scale
        self.low, self.high = 1 - 10**precision, 10**precision - 1
        self.unit = units.decimal_unit(precision, scale)

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        match getattr(layout, "logical", ()):
            case ("decimal", precision, scale):
                return cls(layout.size, precision, scale)
        return None

    def conflict(self, other: LogicalType | None) -> str:
        if not isinstance(other, Decimals):
            return f"it has plain numbers, not {self.unit.name}"
        fits = (other.scale, other.size) == (self.scale, self.size) and other.high <= self.high
        return "" if fits else f"it has {other.unit.name}, not {self.unit.name}"

    def to_storage(self, value: Any) -> Any:
        if isinstance(value, np.integer) and not isinstance(value, np.timedelta64):
            return self.column_to_storage(np.array([value]), None)[0]
        if isinstance(value, int):
            value = decimal.Decimal(value)
        if not (isinstance(value, decimal.Decimal) and value.is_finite()):
            found = value if isinstance(value, decimal.Decimal) else f"a {type(value).__name__}"
            raise ConversionError(f"expected a Decimal for {self.unit.name}, but got {found}.")
        scaled = value.scaleb(self.scale, _EXACT)
        if not self.low <= scaled <= self.high:  # before an exponent becomes so many digits
            raise ConversionError(f"it is beyond the range of {self.unit.name}.")
        if scaled != scaled.to_integral_value():
            raise ConversionError(f"{value} would lose digits as {self.unit.name}. Round it first.")
        return self._stored(int(scaled))

    def from_storage(self, stored: Any) -> decimal.Decimal:
        return decimal.Decimal(super().from_storage(stored)).scaleb(-self.scale, _EXACT)

    def column_to_storage(self, counts: NDArray[Any], unit: Unit | None) -> NDArray[Any]:
        if unit == self.unit and counts[:1].nbytes == self.size:
            return counts
        if unit is not None:
            counts = units.rescaled(counts, unit, self.unit)
        elif self.scale and counts.any():
            raise ConversionError(
                f"an array of integers for {self.unit.name} may hold values or scaled integers. "
                "Give Decimals, or Arrow's decimals."
            )
        return super().column_to_storage(counts, None)


_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
