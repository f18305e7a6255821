"""Checks an object whose class is not its struct's own, since its other fields would be dropped."""

from __future__ import annotations

from typing import Any

from cuferry._errors import warn
from cuferry._packing.inputs.libraries import labels_of
from cuferry._packing.plan.errors import BadValue, describe, with_article
from cuferry._packing.plan.hierarchies import refuse_slicing
from cuferry._packing.plan.node import Node
from cuferry._packing.plan.rules import spellings
from cuferry._schema.logical import other_meaning
from cuferry._schema.struct_classes import field_names


def check_class(node: Node, value: Any, *, is_row: bool, is_inferred: bool) -> None:
    """Rows whose type the user named may be any objects that have its fields."""
    if hasattr(type(value), "__cuferry_layout__") and (
        problem := other_meaning(node.layout, value.__cuferry_layout__, downloaded=True)
    ):
        raise BadValue(f"it came from other Arrow data: {problem}. Use to_arrow().")
    refuse_slicing(node, value)
    if node.python_class is tuple or not (
        is_inferred if is_row else isinstance(value, node.python_class)
    ):
        return
    members = {name for member in node.members for name in spellings(member)}
    if not (dropped := [name for name in _field_names(value) if name not in members]):
        return
    name, fields = node.layout.name, ", ".join(f"`{name}`" for name in dropped)
    if is_row:
        raise BadValue(
            f"it is {describe(value)}, but the first row is {with_article(name)}, so its {fields} "
            f"would be dropped. Give dtype={name} | {type(value).__name__} to keep both, or "
            f"dtype={name} to drop them."
        )
    warn(
        f"{describe(value)} is stored as {with_article(name)}, as its member is declared, so its "
        f"{fields} will be dropped.",
    )


def _field_names(value: Any) -> list[str]:
    if (names := field_names(type(value))) is not None:
        return names
    if (labels := labels_of(value)) is not None:
        return list(labels)
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    return [name for name in [*getattr(value, "__dict__", ()), *slots] if name[0] != "_"]
