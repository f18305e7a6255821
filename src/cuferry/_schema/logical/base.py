"""What a logical type provides."""

from __future__ import annotations

import contextlib
from typing import Any, Self

from numpy.typing import NDArray

from cuferry._schema.layouts import Layout
from cuferry._schema.units import Unit


class LogicalType:
    """Converters raise a ConversionError, to which packing adds the path."""

    # Whether packing calls `to_storage` and `from_storage` for each value. Where it need not, it
    # works in bulk and on threads.
    converts_uploads = False
    converts_downloads = False
    # Whether `from_storage` gives an empty container, for `fill_in` to complete.
    fills_in = False
    # Whether plain numbers are stored as they are, so that arrays of them need no converter.
    takes_stored_numbers = True
    # What a number counts, if columns of other units go through `column_to_storage`.
    unit: Unit | None = None

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        """None unless `layout` is the storage of such a type."""
        raise NotImplementedError

    def conflict(self, other: LogicalType | None) -> str:
        """How the same bytes mean something else in `other`, or in a plain type; else empty."""
        ours, theirs = self.unit, other and other.unit
        if ours and theirs and (ours.quantity, ours.size) != (theirs.quantity, theirs.size):
            return f"it has {theirs.name}, not {ours.name}"
        return ""

    def to_storage(self, value: Any) -> Any:
        """A value that the storage layout takes. What is returned as it is gets its checks."""
        return value

    def from_storage(self, stored: Any) -> Any:
        """Lists and structs behind the value's pointers are filled in only after this."""
        return stored

    def fill_in(self, value: Any, stored: Any) -> None:
        """Completes what `from_storage` gave, once all that `stored` leads to has been read."""
        raise NotImplementedError

    def column_to_storage(self, counts: NDArray[Any], unit: Unit | None) -> NDArray[Any]:
        """For a column of integers, which count `unit` if that is known."""
        raise NotImplementedError


def arrow_type_of(layout: Layout) -> Any:
    """None if it remembers none, or without pyarrow, where stored data must still download."""
    if getattr(layout, "arrow_type", ""):
        with contextlib.suppress(ImportError):
            from cuferry._schema.arrow_types import record_of

            return (record := record_of(layout)) and record.type
    return None
