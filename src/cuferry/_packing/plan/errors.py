"""Values that do not fit, and the path to them, which is worked out only after a failure."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, assert_never

import numpy as np

from cuferry._errors import CapacityError, DataError, Error
from cuferry._packing.plan.node import Kind, Node
from cuferry._schema.layouts import Layout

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
    path, target = "", None
    for _ in range(LONGEST_PATH):
        run = find(place)
        if run is None:
            break
        index, offset = divmod(place - run.start, max(run.stride, 1))
        within = _within(node or _pointer_at(run.element, offset, target), offset)
        path = (f"[{index}]" if run.indexed else "") + run.suffix + within + path
        if not run.owner:
            return path.removeprefix(".")
        node, place, target = None, run.owner, run.element
    return f"...{path.removeprefix('.')}"


def _within(node: Node, offset: int) -> str:
    lineage = []
    while node.parent:
        lineage.append((node.parent, node))
        node = node.parent
    path = ""
    for parent, child in reversed(lineage):
        match parent.kind:
            case Kind.STRUCT:
                path += f".{child.name}"
                offset -= child.offset
            case Kind.ARRAY:
                index, offset = divmod(offset, child.size)
                path += f"[{index}]"
            case Kind.OPTIONAL | Kind.VARIANT | Kind.NUMBER | Kind.POINTER | Kind.OPAQUE:
                pass
            case _:
                assert_never(parent.kind)
    return path


def _pointer_at(node: Node, offset: int, target: Node | None) -> Node:
    """Of those that a variant's alternatives have there, one that leads to `target` is taken."""
    found = list(_pointers_at(node, offset)) or [node]
    return next((pointer for pointer in found if pointer.element is target), found[0])


def _pointers_at(node: Node, offset: int) -> Iterator[Node]:
    match node.kind:
        case Kind.STRUCT | Kind.VARIANT:
            for member in node.members:
                if member.has_pointers and 0 <= offset - member.offset < member.size:
                    yield from _pointers_at(member, offset - member.offset)
        case Kind.ARRAY | Kind.OPTIONAL:
            yield from _pointers_at(node.element, offset % node.element.size)
        case Kind.POINTER:
            yield from [] if offset else [node]
        case Kind.NUMBER | Kind.OPAQUE:
            pass
        case _:
            assert_never(node.kind)


def rows_label(element: Layout) -> str:
    """What errors call an array's own elements, as opposed to those that its members lead to."""
    return f"an array of {element.name}"


def describe(value: object) -> str:
    """A value as a message shows it."""
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, np.generic) and value.dtype.kind not in "VMm":
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length()} bits"
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return reprlib.repr(value)
    return with_article(type(value).__name__)


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
