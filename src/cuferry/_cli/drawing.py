"""Draws a struct: a line for each member and each gap, with a bar where its bytes lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cuferry._schema.layouts import (
    Enum,
    Field,
    Layout,
    Pointer,
    Struct,
    is_function_pointer,
    round_up,
    split_extents,
)
from cuferry._schema.traversal import refusal

WIDEST = 48  # columns of a bar
RULER_STEP = 8


class _Stretch(NamedTuple):
    """Bits that a member takes, or that none does."""

    start: int
    stop: int
    field: Field | None


_TABLE = Pointer(None, const=True)


def quantity(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}"


def declaration(layout: Layout, name: str) -> str:
    base, extents = split_extents(layout)
    if is_function_pointer(base):
        return base.name.replace("(*)", f"(*{name}{extents})", 1)
    return f"{base.name} {name}{extents}"


def draw(layout: Struct | Enum) -> str:
    if isinstance(layout, Enum):
        members = (f"{name} = {value}" for name, value in layout.members)
        return "\n  ".join([f"enum {layout.name} : {layout.base.name}", *members])
    if not layout.size:
        return f"struct {layout.name}: declared, but not defined"
    stretches = list(_stretches(layout))
    scale = 1 << max(0, -(-layout.size // WIDEST) - 1).bit_length()  # bytes a column
    width = -(-layout.size // scale)
    ruler = "".join(f"{at * scale:<{RULER_STEP}}" for at in range(0, width, RULER_STEP))
    rows = [("offset", "size", ruler.rstrip(), f"({scale} bytes a column)" if scale > 1 else "")]
    for start, stop, field in stretches:
        first, last = start // 8 // scale, max(start, stop - 1) // 8 // scale
        bar = " " * first + ("#" if field else ".") * (last - first + 1)
        in_bits = start % 8 or stop % 8 or (field and field.bit_width)
        offset = f"{start // 8}:{start % 8}" if in_bits else str(start // 8)
        size = quantity(stop - start, "bit") if in_bits else str((stop - start) // 8)
        rows.append((offset, size, bar, _label(field, layout)))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lines = [
        f"{offset:>{widths[0]}}  {size:>{widths[1]}}  {bar:<{widths[2]}}  {label}".rstrip()
        for offset, size, bar, label in rows
    ]
    return "\n  ".join([_headline(layout, stretches), *lines, *_notes(layout)])


def _stretches(struct: Struct) -> Iterator[_Stretch]:
    end = 0
    tables = [Field("", _TABLE, offset) for offset in struct.tables]
    for field in sorted(
        [*tables, *struct.fields], key=lambda field: (field.offset, field.bit_offset)
    ):
        start = 8 * field.offset + field.bit_offset
        yield from _gap(end, start)
        stop = start + (field.bit_width or 8 * field.layout.size)
        yield _Stretch(start, stop, field)
        end = max(end, stop)
    yield from _gap(end, 8 * struct.size)


def _gap(start: int, stop: int) -> Iterator[_Stretch]:
    """The rest of a bit-field's last byte is told apart from whole bytes."""
    middle = min(round_up(start, 8), stop)
    yield from (_Stretch(a, b, None) for a, b in [(start, middle), (middle, stop)] if a < b)


def _label(field: Field | None, struct: Struct) -> str:
    if field is None:
        return "padding, or hidden members" if _has_hidden_members(struct) else "padding"
    if field.layout is _TABLE:
        bases = [a.struct.name for a in struct.ancestors if a.offset == field.offset]
        return "virtual table" + (f", as a {bases[0]}" if field.offset else "")
    bits = f" : {field.bit_width}" if field.bit_width else ""
    return declaration(field.layout, field.name) + bits + " (in a union)" * field.in_union


def _has_hidden_members(struct: Struct) -> bool:
    is_unplaced = any(ancestor.offset is None for ancestor in struct.ancestors)
    return is_unplaced or (bool(struct.refusal) and not struct.abstract)


def _headline(struct: Struct, stretches: list[_Stretch]) -> str:
    headline = (
        f"struct {struct.name}: {quantity(struct.size, 'byte')}, aligned to {struct.alignment}"
    )
    padding = sum((stop - start) // 8 for start, stop, field in stretches if field is None)
    if _has_hidden_members(struct):
        return headline
    share = f"{quantity(padding, 'byte')} of padding ({padding / struct.size:.0%})"
    return f"{headline}, {share if padding else 'no padding'}"


def _notes(struct: Struct) -> Iterator[str]:
    if struct.ancestors:
        bases = dict.fromkeys(ancestor.struct.name for ancestor in struct.ancestors)
        yield f"It derives from {', '.join(bases)}."
    if struct.derived:
        yield f"Derived from it: {', '.join(sorted(each.name for each in struct.derived))}."
    if struct.abstract:
        yield "It is abstract."
    elif reason := refusal(struct):
        yield reason
    elif struct.fields and not struct.bases and not struct.tables:
        # A gap that a member's type does not explain comes from an alignas, which reordering keeps.
        end = 0
        for field in struct.fields:
            if field.bit_width or field.offset != round_up(end, field.layout.alignment):
                return
            end = field.offset + field.layout.size
        tight = round_up(sum(field.layout.size for field in struct.fields), struct.alignment)
        if tight < struct.size:
            ordered = sorted(struct.fields, key=lambda field: -field.layout.alignment)
            names = ", ".join(field.name for field in ordered)
            yield f"In the order {names}, it would take {quantity(tight, 'byte')}."
