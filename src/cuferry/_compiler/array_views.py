"""Parameters that view an array: cf::ndspan, cuda::std::span and cuda::std::mdspan.

An mdspan is many levels of empty bases around a pointer, its dynamic extents and perhaps its
strides. Only those are read, since probing each level would cost a compile.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from cuferry._compiler.debug_info import RECORD_TAGS, Entry
from cuferry._compiler.model import ArrayView
from cuferry._schema.layouts import Layout, Struct
from cuferry._schema.templates import template_of

_DYNAMIC = str(2**64 - 1)
_SPAN = re.compile(r"(?:cuda::)?std::span<.*, (\d+)>")
_MDSPAN = re.compile(
    r".*?mdspan<.*, [\w:]*extents<[\w ]+(?P<extents>(?:, \d+)*)>, "
    r"[\w:]*layout_(?P<order>right|left|stride), "
    r"(?:cuda::(?:__)?(?:restrict|device)_accessor<)*cuda::std::default_accessor<.*>"
)
_ORDERS: dict[str, Literal["C", "F", "positive"]] = {
    "right": "C",
    "left": "F",
    "stride": "positive",
}
UNSUPPORTED = (
    "only an mdspan with layout_right, layout_left or layout_stride and a plain accessor can be "
    "filled in; take one of those, and convert it in the kernel"
)


def is_mdspan(record: Entry) -> bool:
    is_library = "/cuda/__mdspan/" in record.file or "/cuda/std/" in record.file
    return is_library and bool(re.match(r"(?:device_|restrict_)?mdspan<", record.name))


def mdspan_members(record: Entry, name: str) -> list[tuple[str, Entry, int]] | None:
    """The name, type and offset of each. None if it is of a kind that cannot be filled in."""
    if not (found := _MDSPAN.fullmatch(name)):
        return None
    names = ["data", *["extents"] * (_DYNAMIC in found["extents"])]
    names += ["strides"] * (found["order"] == "stride" and bool(found["extents"]))
    leaves = list(_leaves(record, 0))
    if len(leaves) != len(names):
        return None
    return [(member, *leaf) for member, leaf in zip(names, leaves, strict=True)]


def mdspan_pointer(record: Entry) -> Entry:
    return next(_leaves(record, 0))[0]


def _leaves(record: Entry, start: int) -> Iterator[tuple[Entry, int]]:
    for member in record.members:
        inner, offset = member.type.unqualified(), start + member.bit_position // 8
        if inner and inner.tag in RECORD_TAGS:
            yield from _leaves(inner, offset)
        else:
            yield member.type, offset


def short_name(name: str) -> str:
    """An mdspan's, as people write it."""
    name = name.replace(_DYNAMIC, "dynamic_extent")
    return re.sub(r"(?:, cuda::std::layout_right)?, cuda::std::default_accessor<.*>>$", ">", name)


def view_of(entry: Entry | None, layout: Layout) -> ArrayView | None:
    """None for a parameter of any other type."""
    if not (entry and isinstance(layout, Struct) and layout.fields):
        return None
    if template_of(layout) == "ndspan":
        return ArrayView((None,) * (len(layout.logical) - 1), "any")
    name = entry.facts.name if entry.facts else ""
    if found := _SPAN.fullmatch(name):
        return ArrayView(_extents(found[1]), "flat")
    if is_mdspan(entry) and (found := _MDSPAN.fullmatch(name)):
        return ArrayView(_extents(found["extents"]), _ORDERS[found["order"]])
    return None


def _extents(text: str) -> tuple[int | None, ...]:
    return tuple(None if digits == _DYNAMIC else int(digits) for digits in re.findall(r"\d+", text))
