"""A template kernel's arguments, from the element types of a launch's arrays.

It matches the text of each parameter's declaration against the name of its argument's type. The
compiler has the last word: the instance's parameters are checked as any kernel's are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cuferry._backends.protocol import Backend
from cuferry._compiler.model import TemplateInfo
from cuferry._compiler.names import split_list
from cuferry._data.foreign import selection_of
from cuferry._data.selection import OnDevice
from cuferry._data.vector import Vector
from cuferry._errors import ArgumentError
from cuferry._schema.annotations import layout_of
from cuferry._schema.layouts import FixedArray, Layout, Pointer, Span
from cuferry._schema.scalars import scalar_of
from cuferry._schema.struct_classes import is_struct_class

_QUALIFIERS = re.compile(r"\b(?:const|volatile|typename|struct|__restrict_*|__grid_constant__)\b")
_HOLDER = re.compile(r"(?:\w*::)*(span|vector|ndspan|mdspan) ?<")
# As C++ types a literal. They count only where no array decides.
_LITERALS = {bool: "bool", int: "int", float: "double"}


class _Type(NamedTuple):
    """Of an argument."""

    layout: Layout
    rank: int = 0  # of an array
    is_array: bool = False


def _declared(declaration: str) -> tuple[str, str]:
    """A parameter's type without qualifiers, and its name."""
    text = _QUALIFIERS.sub("", declaration.partition("=")[0]).strip()
    found = re.fullmatch(r"(.*[ *&>])(\w+) ?(\[.*\])?", text)
    return (found[1].strip() + "*" * bool(found[3]), found[2]) if found else (text, "")


class Deduction:
    def __init__(self, info: TemplateInfo, backend: Backend) -> None:
        self.info, self._backend = info, backend
        self.signature = f"{info.name}({', '.join(info.parameters)})"
        declared = [_declared(text) for text in info.parameters]
        self._types, self._names = [text for text, _ in declared], [name for _, name in declared]
        heads = (text.partition("=")[0] for text in info.template_parameters)
        self._unknowns = [re.findall(r"\w+", head)[-1] for head in heads]
        self._unknown = re.compile(rf"(?<!::)\b({'|'.join(self._unknowns)})\b(?!::)")
        self._deciding = [i for i, text in enumerate(self._types) if self._unknown.search(text)]

    def deciding(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any] | None:
        """The arguments whose types matter. None if the launch does not fit the template."""
        rest = self._names[len(arguments) :]
        if len(arguments) > len(self._names) or set(rest) != set(named) or len(rest) != len(named):
            return None
        ordered = [*arguments, *(named[name] for name in rest)]
        return [ordered[i] for i in self._deciding]

    def instance_for(self, values: Sequence[Any]) -> str:
        """Such as "scale<float>"."""
        given = [
            (self._types[i], self._names[i], v) for i, v in zip(self._deciding, values, strict=True)
        ]
        found: dict[str, tuple[str, str]] = {}
        for pattern, name, value in given:
            kind = self._type_of(value)
            for unknown, text in self._match(pattern, kind) if kind and kind.is_array else ():
                first, source = found.setdefault(unknown, (text, name))
                if first != text:
                    raise ArgumentError(
                        f"{self.signature}: `{source}` makes {unknown} `{first}`, but `{name}` "
                        f"makes it `{text}`. Device arrays are never converted."
                    )
        for pattern, name, value in given:
            if kind := self._type_of(value):
                for unknown, text in self._match(pattern, kind):
                    found.setdefault(unknown, (text, name))
        for pattern, name, value in given:
            if pattern in self._unknowns and type(value) in _LITERALS:
                found.setdefault(pattern, (_LITERALS[type(value)], name))
        return f"{self.info.name}<{', '.join(self._arguments(found))}>"

    def _arguments(self, found: Mapping[str, tuple[str, str]]) -> list[str]:
        """Defaults after the last that was found are left to the compiler."""
        last = max(map(self._unknowns.index, found), default=-1)
        chosen = {unknown: text for unknown, (text, _) in found.items()}
        for position, (unknown, text) in enumerate(
            zip(self._unknowns, self.info.template_parameters, strict=True)
        ):
            default = text.partition("=")[2].strip()
            if unknown not in chosen and not default:
                example = (
                    f"{self.info.name}<{', '.join(chosen.get(u, '...') for u in self._unknowns)}>"
                )
                raise ArgumentError(
                    f"{self.signature}: no device array in the arguments says what {unknown} is. "
                    f'Pass one, or give the module instantiate=["{example}"] and launch '
                    f'module["{example}"].'
                )
            if unknown not in chosen and position < last:
                chosen[unknown] = self._unknown.sub(lambda m: chosen.get(m[1], m[1]), default)
        return [chosen[unknown] for unknown in self._unknowns[: last + 1]]

    def _type_of(self, value: Any) -> _Type | None:
        if isinstance(value, list | tuple) and type(value) in (list, tuple):  # for a `T**`
            item = next(filter(None, map(self._type_of, value)), None)
            return item and _Type(Pointer(item.layout), 1, item.is_array)
        if isinstance(value, Vector):
            return _Type(value._layout, 1, True)
        if (array := selection_of(value, self._backend, self._backend.default_queue)) is not None:
            layout, rank = array.layout, len(array.shape)
            while isinstance(layout, FixedArray) and not layout.vector_name:
                layout, rank = layout.element, rank + 1
            return _Type(layout, rank, True)
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufc":
            return _Type(scalar_of(value.dtype), value.ndim)
        is_typed = is_struct_class(type(value)) or hasattr(type(value), "__cuferry_layout__")
        return _Type(layout_of(type(value))) if is_typed else None

    def _match(self, pattern: str, kind: _Type) -> Iterator[tuple[str, str]]:
        """`kind` is that of the elements, if the pattern is something that holds them."""
        element, rank = _element_of(pattern)
        if rank in self._unknowns:
            yield rank, str(kind.rank)
        layout: Layout | None = kind.layout
        while isinstance(layout, Pointer | Span) and (inner := _element_of(element)[0]) != element:
            element, layout = (
                inner,
                layout.target if isinstance(layout, Pointer) else layout.element,
            )
        parts = self._unknown.split(element)
        texts = [r"\s*".join(map(re.escape, re.findall(r"\w+|\S", part))) for part in parts[::2]]
        scope = r"(?:\w+::)*" if parts[0].strip() else ""
        if layout and (found := re.fullmatch(scope + r"\s*(.+?)\s*".join(texts), layout.name)):
            yield from zip(parts[1::2], found.groups(), strict=True)


def _element_of(pattern: str) -> tuple[str, str]:
    """What a pointer or a container holds, and the text of its rank if it has one."""
    text = pattern.removesuffix("&").strip()
    if text.endswith("*"):
        return text[:-1].strip(), ""
    if not (found := _HOLDER.match(text)):
        return text, ""
    element, *others = split_list(text[found.end() :])[0]
    rank = (
        re.fullmatch(r"(\w+)|.*\b(?:dextents<.*,|dims<) ?(\w+) ?>", others[0]) if others else None
    )
    return element, (rank[1] or rank[2]) if rank and found[1] != "span" else ""


def type_key(value: Any) -> tuple[Any, ...]:
    """Equal for arguments that give the same instance. It asks no other library for its data."""
    if isinstance(value, Vector):
        return value._layout, 1
    if isinstance(value, OnDevice):
        array = value._select()
        return array.layout, len(array.shape)
    if type(value) in (list, tuple):
        return list, next((type_key(item) for item in value if item is not None), None)
    interface = (
        None if hasattr(value, "dtype") else getattr(value, "__cuda_array_interface__", None)
    )
    if interface:
        return interface["typestr"], len(interface["shape"])
    return type(value), getattr(value, "dtype", None), getattr(value, "ndim", None)
