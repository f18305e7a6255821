"""How packing reaches values that are already on a device, of which it knows nothing itself."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from cuferry._packing.plan.node import Node
from cuferry._schema.layouts import Layout


class Borrowed(NamedTuple):
    address: int
    elements: int
    is_single: bool  # one struct rather than a sequence


class DeviceHeaders(NamedTuple):
    """A column of pointers and lengths that is still to be made from offsets on the device."""

    offsets: Any
    low: int  # the first of them
    high: int
    node: Node
    place: int  # of the first row's pointer
    stride: int
    base: int  # the place of element `low`, or its address if it is borrowed
    is_borrowed: bool
    fills_counter: bool  # rather than checks it, if there is one


class DeviceValues(Protocol):
    """Methods raise a BadValue for an array that cannot be used."""

    headers: list[DeviceHeaders]

    def ends_of(self, offsets: Any) -> tuple[int, int] | None:
        """The first and the last, if this device can make rows from these offsets."""

    def recognise(self, value: object) -> Any:
        """`value` in the form that the other methods take, or None for host data."""

    def borrow(self, array: Any, element: Layout | None, const: bool) -> Borrowed:
        """The array's elements where they are; the caller keeps them alive."""

    def fetch(self, array: Any) -> Any:
        """A host copy."""

    def check_column(self, array: Any, element: Layout) -> None:
        """Raises unless each row of the array can be copied, as it is, to an `element`."""


class DeviceColumn(NamedTuple):
    """An array that is still to be copied into packed rows."""

    array: Any
    element: Layout
    place: int  # of the first row's member; its address once the arena has one
    stride: int
