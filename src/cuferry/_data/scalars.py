"""An array of shape () as the number that it holds: `if flag:`, `count == 0`, `float(total)`."""

from __future__ import annotations

import enum
import numbers
import operator
from collections.abc import Callable
from typing import Any

from cuferry._data import display
from cuferry._data.download import download
from cuferry._data.selection import OnDevice, Selection
from cuferry._errors import ArgumentError, DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._schema.layouts import Enum, Layout, Optional, Scalar


class _TooLargeError(DataError, OverflowError):
    """What Python raises for `int` of an infinity."""


def _is_number(layout: Layout) -> bool:
    if isinstance(layout, Optional):
        return _is_number(layout.value)
    logical = plan_for(layout).root.logical
    is_wide = (
        logical is not None and logical.converts_downloads and not logical.takes_stored_numbers
    )
    return isinstance(layout, Scalar | Enum) or is_wide


def is_one_number(selection: Selection) -> bool:
    return not selection.shape and _is_number(selection.layout)


def _is_text(selection: Selection) -> bool:
    return selection.origin is not None and selection.layout.size == 1


def _is_one(array: OnDevice, test: Callable[[Selection], bool]) -> bool:
    """A vector is neither, and selecting its elements would wait."""
    return array._select_header() is None and test(array._select())


def _refusal(selection: Selection, action: str) -> ArgumentError:
    remedy = "Take its element with [0]" if selection.shape == (1,) else "Call .download() first"
    described = (selection.origin or selection).describe()
    return ArgumentError(f"only one number can be {action}, and this is {described}. {remedy}.")


def _as_index(value: Any) -> int:
    if isinstance(value, bool):  # as in NumPy, where it would be a mask
        raise TypeError
    return operator.index(value)


def _holds_numbers(other: object) -> bool:
    """A number, or any library's array."""
    if isinstance(other, OnDevice | str | bytes) and not isinstance(other, enum.Enum):
        return False
    is_array = hasattr(type(other), "__array__") or hasattr(type(other), "__dlpack__")
    return is_array or isinstance(other, numbers.Number | list | enum.Enum)


def _compared(compare: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    try:
        return compare(left, right)
    except TypeError as error:
        raise ArgumentError(f"{left!r} cannot be compared in this way: {error}.") from None


class Comparable(OnDevice):
    """Each of these waits for pending work and downloads. The hash remains the object's own."""

    __slots__ = ()

    def _value(self, convert: Callable[[Any], Any], name: str) -> Any:
        if not is_one_number(selection := self._select()):
            raise _refusal(selection, f"converted to {name}")
        value = download(selection)
        try:
            return convert(value)
        except TypeError:
            raise ArgumentError(f"{value!r} cannot be converted to {name}.") from None
        except (ValueError, OverflowError) as error:
            kind = DataError if isinstance(error, ValueError) else _TooLargeError
            raise kind(f"{value!r} cannot be converted to {name}: {error}.") from None

    def __int__(self) -> int:
        return int(self._value(int, "an int"))

    def __index__(self) -> int:
        layout = self._select().layout
        logical = plan_for(layout.value if isinstance(layout, Optional) else layout).root.logical
        if logical and logical.unit:
            raise ArgumentError(f"a count of {logical.unit.name} cannot be converted to an index.")
        return int(self._value(_as_index, "an index"))

    def __float__(self) -> float:
        return float(self._value(float, "a float"))

    def __complex__(self) -> complex:
        return complex(self._value(complex, "a complex"))

    def __str__(self) -> str:
        """The first and last rows, and no others, are fetched."""
        return display.text(self)

    def _repr_html_(self) -> str:
        return display.html(self)

    def __format__(self, spec: str) -> str:
        return str(self._value(lambda value: format(value, spec), "text") if spec else self)

    def _compare(self, other: object, compare: Callable[[Any, Any], Any]) -> Any:
        if _holds_numbers(other):
            if not is_one_number(selection := self._select()):
                raise _refusal(selection, "compared")
            return _compared(compare, download(selection), other)
        if isinstance(other, str | bytes) and _is_one(self, _is_text):
            return _compared(compare, download(self._select()), other)
        if isinstance(other, OnDevice) and all(_is_one(a, is_one_number) for a in (self, other)):
            return _compared(compare, download(self._select()), download(other._select()))
        return NotImplemented

    def __eq__(self, other: object) -> Any:
        return other is self or self._compare(other, operator.eq)

    def __ne__(self, other: object) -> Any:
        return other is not self and self._compare(other, operator.ne)

    def __lt__(self, other: object) -> Any:
        return self._compare(other, operator.lt)

    def __le__(self, other: object) -> Any:
        return self._compare(other, operator.le)

    def __gt__(self, other: object) -> Any:
        return self._compare(other, operator.gt)

    def __ge__(self, other: object) -> Any:
        return self._compare(other, operator.ge)

    __hash__ = object.__hash__
    __array_priority__ = 100  # so that a NumPy number on the left leaves the comparison to these
