"""Where the pointers of a layout lie, and what says how many elements each leads to.

Code that follows pointers in bulk, on the host or on a device, works from this description and
knows no types.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from cuferry._schema.layouts import (
    POINTER_SIZE,
    Enum,
    FixedArray,
    Layout,
    Opaque,
    Operand,
    Optional,
    Pointer,
    Scalar,
    Span,
    Struct,
    Variant,
    is_function_pointer,
)
from cuferry._schema.lengths import counter_of
from cuferry._schema.traversal import is_code


class Integer(NamedTuple):
    """A field `distance` bytes after the pointer. A bit-field has a width."""

    distance: int
    size: int
    is_signed: bool = False
    bit_offset: int = 0
    bit_width: int = 0


# "counted" by `length`; "single" for one struct; "bare" if only the address tells.
Extent: TypeAlias = Literal["counted", "single", "bare"]
# An offset, then the guards that say if the pointer is in use. Each is the offset of a byte, and
# above `_INDEX_SHIFT` bits either 0, for an optional's flag, or one more than a variant's index.
Place: TypeAlias = tuple[int, ...]
_INDEX_SHIFT = 48


def is_in_variant(place: Place) -> bool:
    return any(guard >> _INDEX_SHIFT for guard in place[1:])


def rows_holding(place: Place, rows: NDArray[np.uint8]) -> NDArray[np.bool_] | slice:
    """Chooses the rows where these bytes are this pointer, and not another alternative's."""
    held = None
    for guard in place[1:]:
        index, offset = divmod(guard, 1 << _INDEX_SHIFT)
        if index:
            found = rows[:, offset] == index - 1
            held = found if held is None else held & found
    return slice(None) if held is None else held


def guards_of(place: Place) -> Iterator[tuple[int, int | None]]:
    """The offset of each, with the variant's index, or None for an optional's flag."""
    for guard in place[1:]:
        index, offset = divmod(guard, 1 << _INDEX_SHIFT)
        yield offset, index - 1 if index else None


def pointers_in(layout: Layout, rows: NDArray[np.uint8]) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """The offset of each pointer, and its values in the rows that hold it."""
    for slot in slots_of(layout):
        for place in slot.places:
            words = rows[rows_holding(place, rows), place[0] : place[0] + POINTER_SIZE]
            yield place[0], words.copy().view(np.int64).reshape(-1)


@dataclass(frozen=True)
class Slot:
    """One pointer member. It has several places if it lies in a fixed array."""

    key: str  # as "Struct.member"
    path: tuple[str, ...]
    places: tuple[Place, ...]
    element: Layout | None
    extent: Extent
    length: tuple[Integer | int | str, ...] = ()  # in postfix order
    capacity: Integer | None = None
    counter: Integer | None = None  # the field that holds this pointer's length and no other's
    is_raw: bool = True  # so it may be null, and reads as text if its target was given as text
    allows_null: bool = False  # whatever its length
    is_text: bool = False  # a NUL follows its elements
    default_capacity: int = 0


class CodeSlot(NamedTuple):
    """A pointer to a function, or that to the virtual table of a class's base at `offset`."""

    key: str
    places: tuple[Place, ...]
    layout: Layout
    offset: int = 0


class _Part(NamedTuple):
    layout: Layout
    key: str
    path: tuple[str, ...]
    places: tuple[Place, ...]
    in_union: bool = False


def _parts(whole: _Part) -> Iterator[_Part]:
    """It and all that it holds by value, but for the single numbers of fixed arrays."""
    yield whole
    match layout := whole.layout:
        case Struct():
            for field in layout.fields:
                places = tuple((at + field.offset, *flags) for at, *flags in whole.places)
                key, path = f"{layout.name}.{field.name}", (*whole.path, field.name)
                yield from _parts(
                    _Part(field.layout, key, path, places, whole.in_union or field.in_union)
                )
        case FixedArray():
            if _is_numbers(layout):
                return
            steps = [index * layout.element.size for index in range(layout.count)]
            places = tuple((at + step, *flags) for at, *flags in whole.places for step in steps)
            if places:
                yield from _parts(whole._replace(layout=layout.element, places=places))
        case Optional():
            places = tuple((at, *flags, at + layout.value.size) for at, *flags in whole.places)
            yield from _parts(whole._replace(layout=layout.value, places=places))
        case Variant():
            for index, alternative in enumerate(layout.alternatives):
                guard = layout.index_offset + (index + 1 << _INDEX_SHIFT)
                places = tuple((at, *flags, at + guard) for at, *flags in whole.places)
                yield from _parts(whole._replace(layout=alternative, places=places))
        case Scalar() | Enum() | Opaque() | Pointer() | Span():
            pass
        case _:
            assert_never(layout)


def _is_numbers(layout: Layout) -> bool:
    if isinstance(layout, FixedArray):
        return _is_numbers(layout.element)
    return isinstance(layout, Scalar | Enum) and not is_function_pointer(layout)


def _all_parts(layout: Layout) -> Iterator[_Part]:
    return _parts(_Part(layout, layout.name, (), ((0,),)))


@functools.lru_cache(maxsize=512)
def slots_of(layout: Layout) -> tuple[Slot, ...]:
    """Those in unions are left out, since nothing says whether they are in use."""
    return tuple(
        _slot(part, part.layout)
        for part in _all_parts(layout)
        if isinstance(part.layout, Pointer | Span) and not part.in_union
    )


@functools.lru_cache(maxsize=512)
def code_slots_of(layout: Layout) -> tuple[CodeSlot, ...]:
    return tuple(
        CodeSlot(part.key, tuple((at + i, *flags) for at, *flags in part.places), part.layout, i)
        for part in _all_parts(layout)
        if is_code(part.layout) and not part.in_union
        for i in (part.layout.tables if isinstance(part.layout, Struct) else (0,))
    )


@functools.lru_cache(maxsize=512)
def has_hidden_pointers(layout: Layout) -> bool:
    """Whether it may hold pointers that `slots_of` does not list."""
    return any(map(_hides_pointers, _all_parts(layout)))


def hidden_places(layout: Layout) -> list[slice]:
    """The bytes that may hold those pointers."""
    hidden = filter(_hides_pointers, _all_parts(layout))
    return [slice(at, at + part.layout.size) for part in hidden for at, *_ in part.places]


def _hides_pointers(part: _Part) -> bool:
    return (
        isinstance(part.layout, Opaque)
        or (isinstance(part.layout, Struct) and bool(part.layout.refusal))
        or (part.in_union and (isinstance(part.layout, Pointer | Span) or is_code(part.layout)))
    )


@functools.lru_cache(maxsize=512)
def offsets_of(struct: Layout, within: Layout) -> tuple[int, ...]:
    parts = _all_parts(within)
    found = (place[0] for part in parts if part.layout is struct for place in part.places)
    return tuple(dict.fromkeys(found))


def _slot(part: _Part, pointer: Pointer | Span) -> Slot:
    if isinstance(pointer, Span):
        size = Integer(POINTER_SIZE, POINTER_SIZE)
        return Slot(
            *(part.key, part.path, part.places, pointer.element, "counted", (size,)),
            capacity=Integer(2 * POINTER_SIZE, POINTER_SIZE) if pointer.growable else None,
            counter=size,
            is_raw=False,
            is_text=pointer.form == "str",
            default_capacity=pointer.default_capacity,
        )
    slot = Slot(part.key, part.path, part.places, pointer.target, "bare")
    if (length := pointer.length) is None:
        return replace(slot, extent="single") if pointer.single else slot
    steps = tuple(_integer(step) if isinstance(step, Operand) else step for step in length.steps)
    first, is_own = steps[0], counter_of(length) and not length.allows_null
    counter = first if is_own and isinstance(first, Integer) else None
    return replace(
        slot, extent="counted", length=steps, counter=counter, allows_null=length.allows_null
    )


def _integer(operand: Operand) -> Integer:
    field = operand.field
    is_signed = isinstance(field.layout, Scalar) and field.layout.kind != "uint"
    size = -(-(field.bit_offset + field.bit_width) // 8) or field.layout.size
    return Integer(operand.distance, size, is_signed, field.bit_offset, field.bit_width)
