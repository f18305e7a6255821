"""Arrow's time stamps, dates, times and durations: integers in a unit that the type remembers."""

from __future__ import annotations

import datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cuferry._errors import ConversionError
from cuferry._schema import units
from cuferry._schema.layouts import Layout, Scalar
from cuferry._schema.logical.base import LogicalType, arrow_type_of
from cuferry._schema.units import Unit

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class Time(LogicalType):
    """It downloads as the integer, and takes integers as they are."""

    converts_uploads = True
    unit: Unit

    def __init__(self, unit: Unit, size: int) -> None:
        self.unit, self.limit = unit, 2 ** (8 * size - 1)

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        kind = arrow_type_of(layout) if isinstance(layout, Scalar) else None
        if kind is None:
            return None
        from cuferry._schema.arrow_types import unit_of

        return cls(unit, layout.size) if (unit := unit_of(kind)) else None

    def to_storage(self, value: Any) -> Any:
        counted = _counted(value)
        return value if counted is None else int(self.column_to_storage(*counted)[0])

    def column_to_storage(self, counts: NDArray[Any], unit: Unit | None) -> NDArray[Any]:
        if unit is None or unit == self.unit:
            return counts
        counts = units.rescaled(counts, unit, self.unit)
        units.check_range(counts, -self.limit, self.limit - 1, self.unit.name)
        return counts.astype(np.int64, copy=False)


def _counted(value: Any) -> tuple[NDArray[Any], Unit] | None:
    """A time as a column of one, with its unit."""
    if isinstance(value, datetime.date | datetime.timedelta):
        value = getattr(value, "asm8", value)  # pandas' own have nanoseconds
    match value:
        case np.datetime64() | np.timedelta64():
            if np.isnat(value):
                raise ConversionError("it is NaT. Give None, to a type that is optional.")
            return units.numpy_times(np.array([value]))
        case datetime.datetime():
            since = value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or 0 * _MICROSECOND)
            quantity = units.TIME_STAMP
        case datetime.date():
            since, quantity = value - _EPOCH.date(), units.TIME_STAMP
        case datetime.time(tzinfo=None):
            since, quantity = datetime.datetime.combine(_EPOCH, value) - _EPOCH, units.TIME_OF_DAY
        case datetime.timedelta():
            since, quantity = value, units.DURATION
        case _:
            return None
    return np.array([since // _MICROSECOND], object), units.time_unit(quantity, "us")
