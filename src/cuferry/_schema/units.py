"""Integers that count a unit, as time stamps and decimals do, and exact changes of that unit.

A column of integers wider than 64 bits has a row of little-endian 64-bit words for each.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError

TIME_STAMP, DURATION, TIME_OF_DAY, DECIMAL = "time stamp", "duration", "time of day", "decimal"

SECONDS = {"W": Fraction(604800), "D": Fraction(86400), "h": Fraction(3600), "m": Fraction(60)} | {
    name: Fraction(1, 1000**power)
    for power, name in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}


class Unit(NamedTuple):
    quantity: str  # only units of one quantity convert into each other
    size: Fraction
    name: str
    is_guessed: bool = False  # from the values, so the same value may get another count next time


CODE = Unit("code", Fraction(1), "the codes of categories")


def time_unit(quantity: str, step: str, multiple: int = 1) -> Unit:
    name = f"{quantity} [{multiple if multiple > 1 else ''}{step}]"
    return Unit(quantity, multiple * SECONDS[step], name)


def decimal_unit(precision: int, scale: int) -> Unit:
    return Unit(DECIMAL, Fraction(10) ** -scale, f"decimal({precision}, {scale})")


def numpy_times(times: NDArray[Any]) -> tuple[NDArray[np.int64], Unit]:
    """The counts in an array of datetime64 or timedelta64."""
    step, multiple = np.datetime_data(times.dtype)
    if times.dtype.kind == "M" and step not in SECONDS:  # months and years start on a day
        times, step, multiple = times.astype("M8[D]"), "D", 1
    if step not in SECONDS:
        raise ConversionError(f"a {times.dtype} has no fixed length. Convert it to days.")
    quantity = TIME_STAMP if times.dtype.kind == "M" else DURATION
    return times.astype(np.int64), time_unit(quantity, step, multiple)


def rescaled(counts: NDArray[Any], unit: Unit, to: Unit) -> NDArray[Any]:
    """As int64, or as Python's integers where those would overflow."""
    if unit.quantity != to.quantity:
        raise ConversionError(f"expected {to.name}, but got {unit.name}.")
    counts, ratio = from_words(counts), unit.size / to.size
    if ratio == 1:
        return counts
    largest = max(-int(counts.min(initial=-1)), int(counts.max(initial=1)))
    is_narrow = max(largest * ratio.numerator, ratio.denominator) < 2**63
    product = counts.astype(np.int64 if is_narrow else object) * ratio.numerator
    if ratio.denominator > 1 and (inexact := product % ratio.denominator != 0).any():
        reason = f"this {unit.name} would lose digits as {to.name}. Round it first."
        raise ConversionError(reason, int(inexact.argmax()))
    result: NDArray[Any] = product // ratio.denominator
    return result


def check_range(counts: NDArray[Any], low: int, high: int, name: str) -> None:
    if (outside := (counts < low) | (counts > high)).any():
        raise ConversionError(f"it is beyond the range of {name}.", int(outside.argmax()))


def from_words(counts: NDArray[Any]) -> NDArray[Any]:
    """One signed integer for each row."""
    if counts.ndim == 1:
        return counts
    words = counts.view(np.int64)
    if (words[:, 1:] == words[:, :1] >> 63).all():
        return words[:, 0]
    return np.array([int.from_bytes(row.tobytes(), "little", signed=True) for row in words], object)


def to_words(counts: NDArray[Any], size: int) -> NDArray[Any]:
    """For integers that fit in `size` bytes."""
    if size <= 8:
        return counts.astype(np.int64, copy=False)
    if counts.dtype == object:
        data = b"".join((count % 256**size).to_bytes(size, "little") for count in counts)
        return np.frombuffer(data, np.uint64).reshape(-1, size // 8)
    words = np.empty((len(counts), size // 8), np.int64)
    words[:, 0], words[:, 1:] = counts, -(counts < 0).astype(np.int64)[:, None]
    return words.view(np.uint64)


def require_known_scale(unit: Unit | None) -> None:
    if unit and unit.is_guessed:
        raise ConversionError(
            "Decimal objects have no fixed scale, so they have no scaled integers. Give the column "
            "an Arrow decimal type, or make the member a float."
        )


def as_plain_numbers(counts: NDArray[Any], unit: Unit, *, real: bool) -> NDArray[Any]:
    """For a member that has no unit: the counts, but a float gets a decimal's value."""
    counts = from_words(counts)
    if real and unit.quantity == DECIMAL:  # Python's division rounds once, whatever the digits
        values = counts.astype(object) * unit.size.numerator / unit.size.denominator
        return np.asarray(values, np.float64)
    require_known_scale(unit)
    if counts.dtype == object:
        check_range(counts, -(2**63), 2**63 - 1, "64 bits. Declare the member as `__int128`")
        return counts.astype(np.int64)
    return counts
