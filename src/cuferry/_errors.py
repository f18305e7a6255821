"""Every error that cuferry raises."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from typing import Self


class Error(Exception):
    """The base of all cuferry errors."""

    __module__ = "cuferry"


class CompileError(Error, RuntimeError):
    """The source does not compile. The message holds the compiler's own."""

    __module__ = "cuferry"


class DataError(Error, ValueError):
    """A value does not fit its C type. The message starts with its path."""

    __module__ = "cuferry"


class ArgumentError(Error, TypeError):
    """A call or a launch was given something that it cannot take."""

    __module__ = "cuferry"


class KernelError(Error, RuntimeError):
    """A kernel failed while it ran."""

    __module__ = "cuferry"


class CapacityError(Error, OverflowError):
    """A kernel appended past a vector's capacity; `needed` would have sufficed."""

    __module__ = "cuferry"

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


class OutOfMemoryError(Error, MemoryError):
    """An allocation does not fit. The library stays usable."""

    __module__ = "cuferry"

    def __new__(cls, *args: object) -> Self:
        # Dask unpickles errors through __new__, and MemoryError's refuses a class with two bases.
        return Exception.__new__(cls, *args)


class DeviceError(Error, RuntimeError):
    """The device or its driver is missing, unusable or refused a call."""

    __module__ = "cuferry"


class UnknownNameError(ArgumentError, KeyError, AttributeError):
    """No kernel, type, global or field has that name."""

    __module__ = "cuferry"
    __str__ = Exception.__str__  # KeyError would quote the whole message


class OutOfRangeError(Error, IndexError):
    """An index lies outside an array."""

    __module__ = "cuferry"


class ConversionError(Exception):
    """A logical type cannot convert a value, which is number `row` if it is one of a column.

    Packing adds the path, and raises a DataError in its place.
    """

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.row = reason, row


class KernelWarning(RuntimeWarning):
    """A kernel made a mistake after which it can go on. Under `check="strict"` it is an error."""

    __module__ = "cuferry"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the line of the user's own call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cuferry."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the `known` names, or lists them."""
    from difflib import get_close_matches

    names = list(known)
    qualified = [known for known in names if f"::{known}".endswith(f"::{name}")]
    if nearest := qualified or get_close_matches(str(name), names, n=1):
        return f"Did you mean `{nearest[0]}`?"
    if not names:
        return "There are none."
    return f"There are: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."
