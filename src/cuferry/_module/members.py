"""Parts of a global, by paths such as `params.dt` and `table[3].weights`."""

from __future__ import annotations

import functools
import re
from typing import Any

from cuferry._data.download import download
from cuferry._data.following import held_by, leads_on, pointee
from cuferry._data.selection import Selection
from cuferry._errors import ArgumentError, DataError
from cuferry._schema.layouts import Field, FixedArray, Operand, Optional, Pointer, Struct, Variant
from cuferry._schema.lengths import counter_of
from cuferry._schema.names import attribute_name

_STEP = re.compile(r"(?:\.|->)(\w+)|\[(-?[0-9]{1,30})\]")
_PATH = re.compile(rf"(.+?)((?:{_STEP.pattern})+)")


def split(path: object) -> tuple[str, list[str | int]] | None:
    """The variable's name, and the members and indices that follow it."""
    if not isinstance(path, str) or not (match := _PATH.fullmatch(path)):
        return None
    return match[1], [name or int(index) for name, index in _STEP.findall(match[2])]


def holder_of(whole: Selection, step: str | int) -> Selection:
    """What the step is taken from: the selection, or what it points to."""
    if isinstance(whole.layout, Optional) and not whole.shape:
        if download(whole) is None:
            raise DataError(f"{whole.label} is empty. Assign the whole of it first.")
        return holder_of(whole.derive(layout=whole.layout.value), step)
    if isinstance(whole.layout, Variant) and not whole.shape:
        return holder_of(held_by(whole), step)
    if whole.shape or not (isinstance(whole.layout, Pointer) or leads_on(whole.layout)):
        return whole
    target = pointee(whole)
    if not target.address and isinstance(whole.layout, Pointer):
        raise DataError(f"{whole.label} is null.")
    if isinstance(step, str):  # as C's arrow
        return target.index((0,)) if target.shape == (1,) else target
    return target if target.shape else target.derive(shape=(1,), strides=(target.layout.size,))


def part_of(holder: Selection, step: str | int) -> Selection:
    if isinstance(step, int):
        return holder.index((step,)).derive(label=f"{holder.label}[{step}]")
    if holder.shape:
        raise ArgumentError(f"{holder.label} has {len(holder)} elements. Choose one, as in [0].")
    if step in (components := _components(holder)):
        return holder.index((components.index(step),)).derive(label=f"{holder.label}.{step}")
    return holder.column(step)


def _components(holder: Selection) -> list[str]:
    """Those of a vector type such as `float3`."""
    layout = holder.layout
    if isinstance(layout, FixedArray) and layout.vector_name:
        return list("xyzw"[: layout.count])
    return []


def bit_field(holder: Selection, step: str | int) -> Field | None:
    if isinstance(step, int) or holder.shape or step in _components(holder):
        return None
    return field if (field := holder.field_named(step)).bit_width else None


@functools.lru_cache(maxsize=256)
def _with_only(struct: Struct, names: frozenset[str]) -> Struct:
    fields = [field for field in struct.fields if field.name in names]
    return Struct(struct.name, struct.size, struct.alignment, fields)


def alone(holder: Selection, *fields: Field) -> Selection:
    """The struct as if it had only these members."""
    assert isinstance(holder.layout, Struct)
    return holder.derive(layout=_with_only(holder.layout, frozenset(f.name for f in fields)))


def read_field(holder: Selection, field: Field) -> Any:
    return getattr(download(alone(holder, field)), attribute_name(field.name))


def assignment(holder: Selection, field: Field, value: Any) -> tuple[list[Field], dict[str, Any]]:
    """The members that change with this one, and the value of a struct that has just enough.

    A pointer's own counter is set, and any other field in its length must agree.
    """
    length = field.layout.length if isinstance(field.layout, Pointer) else None
    values = {field.name: value}
    if length is None:
        return [field], values
    if (counter := counter_of(length)) and not length.allows_null:
        return [field, counter], values
    assert isinstance(holder.layout, Struct)
    offsets = [field.offset + step.distance for step in length.steps if isinstance(step, Operand)]
    for other in holder.layout.fields:
        if any(0 <= offset - other.offset < other.layout.size for offset in offsets):
            values.setdefault(other.name, read_field(holder, other) if other != field else value)
    return [field], values
