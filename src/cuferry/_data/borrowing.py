"""The rule for using a device array as a pointer's elements, in a launch or in an upload."""

from __future__ import annotations

import math
from typing import Any

from cuferry._backends.protocol import Backend, Queue
from cuferry._data.arena import Arena
from cuferry._data.download import download
from cuferry._data.following import passed_as
from cuferry._data.foreign import selection_of
from cuferry._data.selection import Selection
from cuferry._packing.inputs.device import Borrowed
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.rules import require_same_meaning
from cuferry._schema.layouts import FixedArray, Layout, Scalar, Struct
from cuferry._schema.templates import components
from cuferry._schema.traversal import difference


def elements_of(array: Selection, element: Layout) -> tuple[int, ...]:
    """The shape of `array` when it is read as elements of that type. It is never converted."""
    found, wanted, shape = array.layout, element, array.shape
    problem = difference(wanted, found)
    if not problem:
        return shape
    # A vector type or a fixed array takes a last axis of its size, and the other way round.
    if isinstance(found, FixedArray) and not isinstance(wanted, FixedArray):
        return elements_of(array.with_inner_axis(), element)
    if (vector := components(wanted)) and isinstance(found, Scalar):
        same_bytes = FixedArray(*vector)
        wanted = same_bytes if same_bytes.size == wanted.size else wanted
    if isinstance(wanted, FixedArray):
        inner = elements_of(array, wanted.element)
        if inner[-1:] == (wanted.count,):
            return inner[:-1]
        problem = f"its last axis must have {wanted.count} elements"
    remedy = (
        f"Upload it with dtype= set to this {wanted.name}."
        if isinstance(wanted, Struct)
        else "Device arrays are never converted."
    )
    detail = "" if problem.startswith("it is") else f": {problem}"
    raise BadValue(
        f"expected `{element.name}` elements, but got {array.describe()}{detail}. {remedy}"
    )


def check_device(array: Selection, backend: Backend) -> None:
    if array.arena.backend is not backend:
        raise BadValue(
            f"expected memory on {backend.name}, but got {array.describe()}. Move it with "
            f'.to("{backend.name}").'
        )


def pointer_to(array: Selection, element: Layout | None, const: bool, backend: Backend) -> Borrowed:
    check_device(array, backend)
    if isinstance(element, Struct) and element.tables:
        array = _as_base(array, element)
    shape = elements_of(array, element) if element else array.shape
    if not array.is_contiguous:
        raise BadValue(
            f"expected contiguous elements, but the array has shape {array.shape} and strides of "
            f"{array.strides} bytes. Pass a contiguous copy, such as cuferry.upload(array) makes."
        )
    if element and array.count and array.address % element.alignment:
        raise BadValue(
            f"`{element.name}` must be aligned to {element.alignment} bytes, but the array starts "
            f"at {array.address:#x}. Pass a copy."
        )
    if array.arena.read_only and not const:
        raise BadValue(
            "the array is read-only, and the pointer is not to const. Declare it const, or pass "
            "the copy that cuferry.upload(array) makes."
        )
    return Borrowed(array.address, math.prod(shape), not shape and isinstance(element, Struct))


def _as_base(array: Selection, base: Struct) -> Selection:
    """The part of one derived object that a pointer to `base` leads to. Else `array` itself."""
    ancestors = array.layout.ancestors if isinstance(array.layout, Struct) else ()
    found = [each for each in ancestors if each.struct.name == base.name]
    if len(found) != 1 or found[0].offset is None:
        return array
    if array.count != 1:
        raise BadValue(
            f"a `{base.name}*` cannot step through {array.describe()}. Pass one of them, or upload "
            f"them as cuferry.Ref[{base.name}] for a `{base.name}**`."
        )
    address = array.address + found[0].offset
    return array.derive(layout=found[0].struct, address=address, shape=(), strides=())


class Borrower:
    """The `DeviceValues` of one upload. `kept` collects what its pointers lead to."""

    def __init__(self, backend: Backend, queue: Queue) -> None:
        self.backend, self.queue = backend, queue
        self.kept: set[Arena] = set()
        self.vectors: list[Selection] = []  # the headers of those whose elements were borrowed

    def recognise(self, value: object) -> Selection | None:
        return selection_of(value, self.backend, self.queue)

    def borrow(self, array: Selection, element: Layout | None, const: bool) -> Borrowed:
        array = passed_as(array, element)
        borrowed = pointer_to(array, element, const, self.backend)
        require_same_meaning(element or array.layout, array.layout)
        self.kept.add(array.arena)
        if array.header is not None:
            self.vectors.append(array.header)
        return borrowed

    def fetch(self, array: Selection) -> Any:
        return download(array, exact=True)

    def check_column(self, array: Selection, element: Layout) -> None:
        check_device(array, self.backend)
        if len(elements_of(array, element)) != 1:
            raise BadValue(
                f"expected one `{element.name}` for each row, but got {array.describe()}."
            )
