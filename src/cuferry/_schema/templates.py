"""The storage of cf::ndspan, cf::tuple and cf::map, made of the kinds that exist.

Their structs are declared by containers.h. `logical` says which template each is an instance of.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cuferry._schema.layouts import (
    POINTER_SIZE,
    Field,
    FixedArray,
    Layout,
    Length,
    Operand,
    Pointer,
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
