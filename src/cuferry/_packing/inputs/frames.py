"""The columns of a pandas frame that are read as Python objects, and not through Arrow.

Arrow would take a dict for a struct and `[1, 2.5]` for floats, and refuses a matrix or an instance.
"""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from cuferry._packing.inputs.libraries import is_a
from cuferry._schema.layouts import Layout, Struct, Variant
from cuferry._schema.names import member_names
from cuferry._schema.struct_classes import is_struct_class
from cuferry._schema.templates import template_of
from cuferry._schema.traversal import reachable


def without_objects(value: Any, layout: Layout | None) -> tuple[Any, dict[str, list[Any]]]:
    """`value` with placeholders for such columns, and their objects by the member's name."""
    if not (isinstance(layout, Struct) and is_a(value, "pandas", "DataFrame")):
        return value, {}
    members = {field.name: field.layout for field in layout.fields}
    names = member_names(tuple(map(str, value.columns)))
    frame, objects = value, {}
    for position, (name, dtype) in enumerate(zip(names, value.dtypes, strict=True)):
        if dtype != np.dtype(object) or name not in members:
            continue
        column = value.iloc[:, position]
        if _needs_objects(members[name], column):
            objects[name] = column.where(column.notna(), None).tolist()
            frame = value.copy(deep=False) if frame is value else frame
            frame.isetitem(position, np.zeros(len(value), np.int8))
    return frame, objects


def _needs_objects(member: Layout, column: Any) -> bool:
    if any(isinstance(each, Variant) or template_of(each) for each in reachable([member])):
        return True
    first = next((item for item in column if item is not None), None)
    is_instance = is_struct_class(type(first)) and not isinstance(first, tuple)
    return is_instance or isinstance(first, enum.Enum)
