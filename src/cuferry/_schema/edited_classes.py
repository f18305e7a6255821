"""Whether a user's class still describes the data that was pickled with it.

Data stays readable when its class has been edited: it then downloads as a generated class.
"""

from __future__ import annotations

import dataclasses
import enum
import typing
import warnings
from collections.abc import Sequence
from typing import Any

from cuferry._errors import ArgumentError
from cuferry._schema.annotations import layout_of
from cuferry._schema.layouts import Enum, Layout, Struct
from cuferry._schema.struct_classes import field_names
from cuferry._schema.templates import template_of

# These have no bearing on the values that a class is given.
_IGNORED = ("arrow_type", "default_capacity")


def without_edited_enum(layout: Enum) -> Enum:
    cls: Any = layout.python_class
    if cls is None:
        return layout
    members: Any = cls.__members__ if isinstance(cls, enum.EnumType) else {}
    is_numbered = all(isinstance(member.value, int) for member in members.values())
    for name, value in layout.members:
        stated = getattr(members.get(name), "value", None)
        # Members that are numbered in order are found by name, so their order may change.
        if name not in members or (is_numbered and stated != value):
            _warn(layout, f"`{name}` was {value}")
            return dataclasses.replace(layout, python_class=None)
    return layout


def drop_edited_classes(structs: Sequence[Struct], classes: Sequence[type]) -> None:
    changes = {s: _change(s, s.python_class, classes) for s in structs if s.python_class}
    for struct, change in changes.items():
        if change:
            _warn(struct, change)
            struct.python_class = None


def _change(stored: Struct, cls: Any, classes: Sequence[type]) -> str:
    """How `cls` differs from what was stored; empty if it does not."""
    names = [field.name for field in stored.fields]
    current_names = field_names(cls) or []
    if current_names != names:
        return f"its fields were ({', '.join(names)}), and are ({', '.join(current_names)})"
    try:
        current = typing.cast(Struct, layout_of(cls, classes))
    except ArgumentError as error:
        return str(error).rstrip(".") if _has_known_annotations(cls, classes) else ""
    return "; ".join(
        f"`{old.name}` was {_spelling(old.layout)}, and is {_spelling(new.layout)}"
        for old, new in zip(stored.fields, current.fields, strict=True)
        if not _same(old.layout, new.layout)
    )


def _has_known_annotations(cls: type, classes: Sequence[type]) -> bool:
    """Those of a class that was made in a function may name its locals, which are gone."""
    try:
        typing.get_type_hints(cls, localns={each.__name__: each for each in classes})
    except (NameError, AttributeError, SyntaxError, TypeError):
        return False
    return True


def _same(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple | list):
        return len(old) == len(new) and all(map(_same, old, new))
    if template_of(old):
        return _same(old.fields, new.fields)
    if isinstance(old, Struct | Enum):  # whose own changes are reported for them
        return bool(old.name == new.name or (old.python_class or old) is new.python_class)
    if not dataclasses.is_dataclass(old):
        return bool(old == new)
    names = (field.name for field in dataclasses.fields(old) if field.name not in _IGNORED)
    return all(_same(getattr(old, name), getattr(new, name)) for name in names)


def _spelling(layout: Layout) -> str:
    form = getattr(layout, "form", "")
    return f"`{layout.name}` (as {form})" if form else f"`{layout.name}`"


def _warn(layout: Struct | Enum, change: str) -> None:
    warnings.warn(
        f"the class {layout.name} has changed since this data was pickled: {change}. The data "
        "downloads as a generated class with the members that it had then.",
        stacklevel=2,
    )
