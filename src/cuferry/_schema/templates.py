"""The storage of cf::ndspan, cf::tuple and cf::map, made of the kinds that exist.

Their structs are declared by containers.h. `logical` says which template each is an instance of.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cuferry._schema.layouts import (
    POINTER_SIZE,
    Enum,
    Field,
    FixedArray,
    Layout,
    Length,
    Operand,
    Pointer,
    Scalar,
    Span,
    Struct,
    qualified,
)
from cuferry._schema.scalars import scalar_of


def ndspan(element: Layout, extents: Sequence[int | None], const: bool = False) -> Struct:
    """`data`, `shape` and `strides`, the last in elements. An extent of None may be any."""
    rank = len(extents)
    shape = Field("shape", FixedArray(scalar_of(np.uint64), rank), POINTER_SIZE)
    strides = Field("strides", FixedArray(scalar_of(np.int64), rank), POINTER_SIZE + 8 * rank)
    # As far as the last element, which in C order is the product of the extents.
    steps: list[Operand | int | str] = [1]
    for axis in range(rank):
        extent, stride = (_item(field, axis) for field in (shape, strides))
        steps += [extent, 1, "-", stride, "*", "+"]
    data = Pointer(element, const, length=Length("its shape", tuple(steps), allows_null=True))
    return Struct(
        f"cf::ndspan<{qualified(element.name, const)}, {rank}>",
        POINTER_SIZE + 16 * rank,
        POINTER_SIZE,
        [Field("data", data, 0), shape, strides],
        logical=("ndspan", *(extent or 0 for extent in extents)),
    )


def _item(array: Field, index: int) -> Operand:
    assert isinstance(array.layout, FixedArray)
    offset = array.offset + index * array.layout.element.size
    return Operand(Field(array.name, array.layout.element, offset), offset)


def template_of(layout: Layout | None) -> str:
    """Gives "ndspan", "tuple" or "map_entry" for those structs; else empty."""
    return str(layout.logical[0]) if isinstance(layout, Struct) and layout.logical else ""


def tuple_of(items: Sequence[Layout]) -> Struct:
    """It is not arranged yet, since its items may be structs that are still being read."""
    fields = [Field(f"_{index}", item, 0) for index, item in enumerate(items)]
    names = ", ".join(item.name for item in items)
    return Struct(f"cf::tuple<{names}>", fields=fields, logical=("tuple",))


def map_entry(key: Layout, value: Layout) -> Struct:
    """Nor is this."""
    fields = [Field("key", key, 0), Field("value", value, 0)]
    return Struct(f"cf::map_entry<{key.name}, {value.name}>", fields=fields, logical=("map_entry",))


def map_of(entry: Struct, collection: str = "") -> Span:
    """`collection` names the class in `collections` that it comes back as, if not a dict."""
    return Span(entry, form="list", logical=("map", collection) if collection else ("map",))


def is_map(layout: Layout | None) -> bool:
    return isinstance(layout, Span) and layout.logical[:1] == ("map",)


def is_key(layout: Layout) -> bool:
    if isinstance(layout, Span):
        return layout.form == "str" and not layout.growable
    is_integer = isinstance(layout, Scalar) and layout.kind in ("int", "uint", "char")
    return is_integer or isinstance(layout, Enum)


def components(layout: Layout | None) -> tuple[Scalar, int] | None:
    """The type and number of the numbers in a user's own vector, such as a `vec3`.

    That is a struct of two or more numbers of one type, or one that only wraps an array of them.
    """
    if not isinstance(layout, Struct) or layout.logical or layout.refusal or not layout.fields:
        return None
    if layout.tables or any(field.bit_width or field.in_union for field in layout.fields):
        return None
    first, count = layout.fields[0].layout, len(layout.fields)
    if count == 1 and isinstance(first, FixedArray) and first.form != "str" and not first.logical:
        count, first = first.count, first.element
    elif count == 1 or any(field.layout != first for field in layout.fields):
        return None
    return (first, count) if isinstance(first, Scalar) and not first.logical else None
