"""`str` and the notebook's table of an array. Only what is shown is fetched."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterable, Mapping
from html import escape
from itertools import islice
from typing import Any

import numpy as np

from cuferry._data import copies
from cuferry._data.download import download
from cuferry._data.following import held_by, pointee
from cuferry._data.selection import OnDevice, Selection
from cuferry._errors import DataError
from cuferry._packing.plan.builder import plan_for
from cuferry._packing.plan.node import Form, Kind, Node
from cuferry._packing.reading.unpack import decode_member
from cuferry._schema.layouts import Optional, Pointer
from cuferry._schema.templates import is_map, template_of

ROWS = 5  # at each end of the array
ITEMS = 3  # at each end of a sequence within a row
DEPTH = 3  # of sequences and pointers within a row
CHARACTERS = 60
_GAP = "..."


def text(array: OnDevice) -> str:
    try:
        selection = array._select()
    except DataError as error:  # a vector that overflowed
        return f"{array!r}\n{_failure(error)}"
    if _is_one_value(selection):
        return _shown(selection, DEPTH)
    rows = [
        (i, _shown(selection.index((i,)), DEPTH)) for i in _ends(len(selection), ROWS) if i >= 0
    ]
    width = len(str(len(selection) - 1))
    lines = [f"{i:>{width}}  {row}" for i, row in rows]
    if len(rows) < len(selection):
        lines.insert(ROWS, _GAP)
    return "\n".join([repr(array), *lines])


def html(array: OnDevice) -> str:
    try:
        selection = array._select()
    except DataError:
        return f"<pre>{escape(text(array))}</pre>"
    node = plan_for(selection.layout).root
    has_columns = _is_plain_struct(node) and len(selection.shape) < 2
    names = [member.name for member in node.members] if has_columns else [""]

    def cells(row: Selection) -> list[str]:
        return _members(row, node, DEPTH) if has_columns else [_shown(row, DEPTH)]

    rows = (
        [("", cells(selection))]
        if _is_one_value(selection)
        else [
            (_GAP, [_GAP] * len(names)) if i < 0 else (str(i), cells(selection.index((i,))))
            for i in _ends(len(selection), ROWS)
        ]
    )
    head = f"<thead><tr>{_tagged('th', ['', *names])}</tr></thead>" if has_columns else ""
    body = "".join(f"<tr>{_tagged('th', [i])}{_tagged('td', row)}</tr>" for i, row in rows)
    return f"<div><p>{escape(repr(array))}</p><table>{head}<tbody>{body}</tbody></table></div>"


def _tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(each)}</{tag}>" for each in texts)


def _ends(count: int, each: int) -> list[int]:
    """The positions to show, with -1 for the gap."""
    if count <= 2 * each:
        return list(range(count))
    return [*range(each), -1, *range(count - each, count)]


def _listed(count: int, show: Callable[[int], str], brackets: str = "[]") -> str:
    items = (_GAP if i < 0 else show(i) for i in _ends(count, ITEMS))
    return f"{brackets[0]}{', '.join(items)}{brackets[1]}"


def _failure(error: DataError) -> str:
    return f"<{error}>"


def _is_one_value(selection: Selection) -> bool:
    """Text, maps and null pointers are selected as their elements."""
    return (
        not selection.shape
        or (selection.origin is not None and _is_text(selection))
        or (selection.origin is not None and not selection.address)
        or (selection.origin is not None and is_map(selection.origin.layout))
    )


def _is_text(selection: Selection) -> bool:
    form = getattr(selection.origin and selection.origin.layout, "form", "str")
    return selection.layout.size == 1 and form in ("str", "bytes")


def _is_plain_struct(node: Node) -> bool:
    return node.kind == Kind.STRUCT and not (
        node.refusal or node.converts_downloads or node.is_tuple
    )


def _shown(selection: Selection, depth: int) -> str:
    try:
        return _on_device(selection, depth)
    except DataError as error:
        return _failure(error)


def _on_device(selection: Selection, depth: int) -> str:
    node = plan_for(selection.layout).root
    if selection.origin is not None and is_map(selection.origin.layout):
        return _entries(selection, depth)
    if selection.origin is not None and _is_one_value(selection):
        if not selection.address:
            return "None" if isinstance(selection.origin.layout, Pointer) else _empty(selection)
        return _text(selection)
    if selection.shape:
        if not depth and len(selection):
            return f"[{_GAP}]"
        if node.numeric and not node.shape and len(selection.shape) == 1:
            return _numbers(selection)
        return _listed(len(selection), lambda i: _shown(selection.index((i,)), depth - 1))
    if node.kind == Kind.VARIANT:
        return _shown(held_by(selection), depth)
    if is_map(node.layout) or template_of(node.layout) == "ndspan":
        return _shown(pointee(selection), depth)
    if template_of(node.layout):
        items = _members(selection, node, depth)
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    if node.kind == Kind.POINTER and node.element and not node.converts_downloads:
        target = pointee(selection)
        if not target.shape and target.origin is None:  # one struct
            return _shown(target, depth - 1) if depth else f"{target.layout.name}({_GAP})"
        return _shown(target, depth)
    if node.kind == Kind.ARRAY and node.form != Form.AS_STR and not node.converts_downloads:
        return _shown(selection.with_inner_axis(), max(depth, node.numeric))
    if _is_plain_struct(node):
        pairs = zip(node.members, _members(selection, node, depth), strict=True)
        return f"{node.layout.name}({', '.join(f'{m.name}={shown}' for m, shown in pairs)})"
    if isinstance(layout := selection.layout, Optional):
        selection.arena.wait(through_pointers=False)
        is_there = copies.gather(selection).reshape(-1)[layout.value.size]
        return _shown(selection.derive(layout=layout.value), depth) if is_there else "None"
    value = download(selection)
    return _on_host(node.dtype.type(value) if node.numeric else value, depth)


def _entries(entries: Selection, depth: int) -> str:
    def show(index: int) -> str:
        key, value = (entries.index((index,)).column(name) for name in ("key", "value"))
        return f"{_shown(key, 1)}: {_shown(value, depth - 1)}"

    return _listed(len(entries), show, "{}") if depth or not len(entries) else f"{{{_GAP}}}"


def _empty(selection: Selection) -> str:
    return "''" if _is_text(selection) else "[]"


def _text(selection: Selection) -> str:
    data = download(selection.index((slice(CHARACTERS),))).tobytes()
    is_bytes = getattr(selection.origin and selection.origin.layout, "form", "") == "bytes"
    shown = repr(data if is_bytes else data.decode(errors="replace"))
    return shown + _GAP * (len(selection) > CHARACTERS)


def _numbers(row: Selection) -> str:
    count = len(row)
    parts = [slice(None)] if count <= 2 * ITEMS else [slice(ITEMS), slice(-ITEMS, None)]
    texts = (", ".join(map(str, download(row.index((part,))))) for part in parts)
    return f"[{f', {_GAP}, '.join(texts)}]"


def _members(struct: Selection, node: Node, depth: int) -> list[str]:
    def show(member: Node) -> str:
        if member.in_union and member.kind == Kind.OPAQUE:
            return "None"
        if not member.bit_width:
            return _shown(struct.column(member.c_name), depth)
        struct.arena.wait(through_pointers=False)
        data = copies.gather(struct)
        return _on_host(decode_member(member, copies.address_of(data) + member.offset), depth)

    return list(map(show, node.members))


def _on_host(value: Any, depth: int) -> str:
    """A value that only a whole download could give."""
    if isinstance(value, str | bytes):
        return repr(value[:CHARACTERS]) + _GAP * (len(value) > CHARACTERS)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if not (
        dataclasses.is_dataclass(value) or isinstance(value, list | tuple | Mapping | np.ndarray)
    ):
        return str(value)
    if depth < 0:
        return _GAP
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        members = (f"{name}={_on_host(getattr(value, name), depth - 1)}" for name in names)
        return f"{type(value).__name__}({', '.join(members)})"
    if isinstance(value, Mapping):
        first = islice(value.items(), 2 * ITEMS)
        items = [f"{_on_host(key, 0)}: {_on_host(item, depth - 1)}" for key, item in first]
        return f"{{{', '.join([*items, *[_GAP] * (len(value) > len(items))])}}}"
    brackets = "()" if isinstance(value, tuple) else "[]"
    return _listed(len(value), lambda i: _on_host(value[i], depth - 1), brackets)
