"""Layouts, and records that hold them, as plain data: for pickles and for the compiler's cache.

Everything is written by name, and a field that has its default is left out, so a field that is
added to a layout changes nothing in the data that does not use it. The names of the classes in
`layouts` and of their fields are therefore part of the stored format.

Structs go in a table and are referred to by number, so cycles survive and a long chain of them
needs no deep stack.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from cuferry._errors import DataError
from cuferry._schema import layouts
from cuferry._schema.edited_classes import drop_edited_classes, without_edited_enum
from cuferry._schema.layouts import Enum, Struct


def describe_types(roots: Iterable[object]) -> tuple[dict[str, Any], tuple[type, ...]]:
    """The description, and the user's own classes, to which it refers by number."""
    structs: list[Struct] = []
    numbers: dict[Struct, int] = {}
    classes: dict[type, int] = {}

    def record(value: Any) -> dict[str, Any]:
        found = {"is": type(value).__name__}
        for name, default in _defaults(value.__class__).items():
            item = getattr(value, name)
            is_generated = isinstance(item, type) and "__cuferry_layout__" in vars(item)
            if item != default and not is_generated:
                found[name] = encode(item)
        return found

    def encode(value: Any) -> Any:
        if isinstance(value, type):
            return {"class": classes.setdefault(value, len(classes))}
        if isinstance(value, Struct):
            if numbers.setdefault(value, len(structs)) == len(structs):
                structs.append(value)
            return {"struct": numbers[value]}
        if dataclasses.is_dataclass(value):
            return record(value)
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        if isinstance(value, dict):
            return {"items": encode(list(value.items()))}
        return {"bytes": value.hex()} if isinstance(value, bytes) else value

    encoded = [encode(root) for root in roots]
    table = [record(struct) for struct in structs]  # `structs` grows as this runs
    return {"roots": encoded, "structs": table}, tuple(classes)


def rebuild_types(
    description: dict[str, Any], classes: Sequence[type] = (), home: ModuleType = layouts
) -> list[Any]:
    """The roots. Records other than layouts are looked for in the module `home`."""
    known = _records(home)
    structs = [Struct("") for _ in description["structs"]]

    def record(entry: dict[str, Any]) -> Any:
        given = {name: decode(item) for name, item in entry.items() if name != "is"}
        cls = known.get(entry["is"])
        unknown = given.keys() - _defaults(cls).keys() if cls else {entry["is"]}
        if cls is None or unknown:
            raise DataError(
                f"this pickle's types use `{min(unknown)}`, so a newer cuferry wrote it. Upgrade "
                "with `pip install --upgrade cuferry`."
            )
        made = cls(**given)
        return without_edited_enum(made) if isinstance(made, Enum) else made

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"is": _}:
                return record(value)
            case {"struct": number}:
                return structs[number]
            case {"class": number}:
                return classes[number]
            case {"items": pairs}:
                return dict(decode(pairs))
            case {"bytes": digits}:
                return bytes.fromhex(digits)
        return value

    for struct, entry in zip(structs, description["structs"], strict=True):
        vars(struct).update(vars(record(entry)))
        struct.fields = list(struct.fields)
    drop_edited_classes(structs, classes)
    return list(decode(description["roots"]))


@functools.cache
def _records(home: ModuleType) -> dict[str, type]:
    found = vars(layouts) | vars(home)
    return {n: v for n, v in found.items() if isinstance(v, type) and dataclasses.is_dataclass(v)}


@functools.cache
def _defaults(cls: type) -> dict[str, object]:
    return {field.name: field.default for field in dataclasses.fields(cls) if field.init}
