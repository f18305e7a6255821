"""Values that do not fit, and the path to them, which is worked out only after a failure."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuferry._errors import CapacityError, DataError, Error
from cuferry._packing.plan.node import Kind, Node

LONGEST_PATH = 24  # pointers followed; a longer path loses its start


class BadValue(Exception):
    """The member at `place` cannot take or give its value. It is `node`, or else a pointer."""

    def __init__(self, reason: str, node: Node | None = None, place: int = 0, needed: int = 0):
        self.reason, self.node, self.place = reason, node, place
        self.needed = needed  # the capacity that a full vector lacked
        self.whole_column = False  # it concerns every row, so the path names none
        self.sequence = 0  # the place where the array starts that holds the value

    def __reduce__(self) -> tuple[type[BadValue], tuple[str]]:
        """Dask pickles the context of an error along with it, and a node cannot be pickled."""
        return BadValue, (self.reason,)

    def error(self, find: Callable[[int], Run | None]) -> Error:
        path = path_to(self.node, self.place, find) if self.place else ""
        message = f"{path}: {self.reason}" if path else self.reason
        return CapacityError(message, self.needed) if self.needed else DataError(message)


class Run(NamedTuple):
    """Elements that lie one after another, and the place of the pointer that leads to them."""

    start: int
    element: Node
    stride: int
    indexed: bool  # a sequence rather than one struct
    owner: int  # 0 for the rows
    suffix: str = ""  # the member that a column's elements are


def path_to(node: Node | None, place: int, find: Callable[[int], Run | None]) -> str:
    path = ""
    for _ in range(LONGEST_PATH):
        run = find(place)
        if run is None:
            break
        index, offset = divmod(place - run.start, max(run.stride, 1))
        within = _within(node or _pointer_at(run.element, offset), offset)
        path = (f"[{index}]" if run.indexed else "") + run.suffix + within + path
        if not run.owner:
            return path.removeprefix(".")
        node, place = None, run.owner
    return f"...{path.removeprefix('.')}"


def _within(node: Node, offset: int) -> str:
    lineage = []
    while node.parent:
        lineage.append((node.parent, node))
        node = node.parent
    path = ""
    for parent, child in reversed(lineage):
        if parent.kind == Kind.STRUCT:
            path += f".{child.name}"
            offset -= child.offset
        elif parent.kind == Kind.ARRAY:
            index, offset = divmod(offset, child.size)
            path += f"[{index}]"
    return path


def _pointer_at(node: Node, offset: int) -> Node:
    while node.kind != Kind.POINTER:
        if node.kind == Kind.STRUCT:
            node = next(m for m in node.members if m.has_pointers and m.offset + m.size > offset)
            offset -= node.offset
        else:
            node = node.element
            offset %= node.size
    return node


def describe(value: object) -> str:
    """A value as a message shows it."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length()} bits"
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return reprlib.repr(value)
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def bad_number(node: Node, value: object) -> str:
    """Why `value` cannot be the number that `node` is."""
    name = node.layout.name
    if node.dtype.kind in "iu":
        bits = node.bit_width or 8 * node.size
        low = -(2 ** (bits - 1)) if node.dtype.kind == "i" else 0
        expected = f"an integer from {low} to {low + 2**bits - 1} (`{name}`)"
    elif node.dtype.kind == "b":
        expected = "True, False, 0 or 1 (`bool`)"
    else:
        expected = f"a{'' if node.dtype.kind == 'c' else ' real'} number in the range of `{name}`"
    rounding = node.dtype.kind in "iu" and isinstance(value, float | np.floating)
    remedy = " Convert it to an integer first." if rounding else ""
    if isinstance(value, list | tuple):
        remedy = " To have several axes read in C order, give a NumPy array."
    return f"expected {expected}, but got {describe(value)}.{remedy}"


def bad_length(node: Node, expected: int | None, found: int | None) -> str:
    """Why a pointer with `found` elements, None if it is null, disagrees with its length."""
    text = node.layout.length.text
    if expected is None:
        return f"its length, `{text}`, is negative, too large or divides by zero."
    has = "it is null" if found is None else f"it has {found} elements"
    remedy = f" Leave `{text}` out to have it filled in; for spare room use capacities=."
    return f"`{text}` is {expected}, but {has}.{remedy if node.counter else ''}"


def uncountable(node: Node, length: int) -> str:
    assert node.counter
    width = f" : {node.counter.bit_width}" if node.counter.bit_width else ""
    return (
        f"its {length} elements cannot be counted in `{node.counter.name}`, which is "
        f"`{node.counter.layout.name}{width}`. Use a wider type."
    )
